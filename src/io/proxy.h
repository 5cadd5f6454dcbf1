/* Which proxy a request takes, by Go's rules, which differ from libcurl's. Thread: any. */
#pragma once

#include <stdbool.h>

/* The proxy for an http or https URL as libcurl and git want it written, or "" for none. Released with free().
 * A NULL proxy stands for HTTPS_PROXY or HTTP_PROXY, which never apply to loopback, and a NULL no_proxy for NO_PROXY.
 * Each variable is also read in lower case. */
char *proxy_for_url(const char *url, const char *proxy, const char *no_proxy);

/* Whether a host, as a URL has it, is "localhost" or a loopback address. */
bool host_is_loopback(const char *host);
