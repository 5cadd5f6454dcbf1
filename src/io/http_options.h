/* Private to http.c: an HttpRequest as a configured curl handle. */
#pragma once

#include <curl/curl.h>

#include "io/http.h"

/* Valid when zeroed. curl borrows the lists for as long as the handle lives. */
typedef struct {
    CURL *curl;
    struct curl_slist *headers, *connect_to;
} HttpHandle;

/* Drop the handle whatever the result. */
MUST_USE Error *http_handle_init(HttpHandle *handle, const HttpRequest *request);
void http_handle_drop(HttpHandle *handle);
/* Where the finished request was redirected to, or NULL. Released with free(). */
char *http_handle_redirect(const HttpHandle *handle);
/* Whether the URLs have one origin, or differ only in that the second is HTTPS. */
bool http_redirect_keeps_login(const char *from, const char *to);
