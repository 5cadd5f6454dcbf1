#include "io/proxy.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>

#include "base/str.h"
#include "io/url_parts.h"

/* An IPv4 address is mapped into IPv6, so that both spellings of it are equal. */
static bool parse_address(Str text, struct in6_addr *out)
{
    if (str_starts(text, "[") && str_ends(text, "]"))
        text = (Str){text.ptr + 1, text.len - 2};
    AUTO_FREE char *whole = text_printf("%s" STR_FMT, str_contains(text, ":") ? "" : "::ffff:", STR_ARG(text));
    return (str_contains(text, ":") || str_contains(text, ".")) && inet_pton(AF_INET6, whole, out) == 1;
}

/* network is "10.0.0.0/8" or "fd00::/8". */
static bool network_has(Str network, const struct in6_addr *address)
{
    Str first, length;
    struct in6_addr base;
    int64_t bits = 0;
    if (!str_cut(network, '/', &first, &length) || !parse_address(first, &base) || !str_to_int(length, &bits) ||
        bits < 0 || bits > 128 || IN6_IS_ADDR_V4MAPPED(&base) != IN6_IS_ADDR_V4MAPPED(address))
        return false;
    bits += str_contains(first, ":") ? 0 : 96;
    for (int64_t i = 0; i < MIN(bits, 128); i++)
        if ((base.s6_addr[i / 8] ^ address->s6_addr[i / 8]) & (0x80 >> i % 8))
            return false;
    return bits <= 128;
}

bool host_is_loopback(const char *host)
{
    struct in6_addr address;
    if (!parse_address(str_of(host), &address))
        return strcasecmp(host, "localhost") == 0;
    return IN6_IS_ADDR_LOOPBACK(&address) || network_has(STR("127.0.0.0/8"), &address);
}

/* "example.com" covers itself and its subdomains, and ".example.com" or "*.example.com" the subdomains alone. */
static bool domain_has(Str domain, const char *host)
{
    if (str_starts(domain, "*."))
        domain = (Str){domain.ptr + 1, domain.len - 1};
    size_t length = strlen(host);
    if (domain.len == 0 || domain.len > length)
        return false;
    const char *tail = host + length - domain.len;
    return strncasecmp(tail, domain.ptr, domain.len) == 0 && (domain.ptr[0] == '.' || tail == host || tail[-1] == '.');
}

static bool entry_has(const char *text, const char *host, const char *port)
{
    Str entry = {text, strlen(text)};
    struct in6_addr address, listed;
    bool is_address = parse_address(str_of(host), &address);
    if (str_is(entry, "*") || (is_address && network_has(entry, &address)))
        return true;
    const char *colon = parse_address(entry, &listed) ? NULL : strrchr(text, ':');
    if (colon) {
        Str listed_port = {colon + 1, (size_t)(entry.ptr + entry.len - colon - 1)};
        if (listed_port.len > 0 && !str_is(listed_port, port))
            return false;
        entry.len = (size_t)(colon - entry.ptr);
    }
    return is_address ? parse_address(entry, &listed) && IN6_ARE_ADDR_EQUAL(&listed, &address)
                      : domain_has(entry, host);
}

static const char *variable(const char *upper, const char *lower)
{
    return text_empty(getenv(upper)) ? getenv(lower) : getenv(upper);
}

/* Go lets a SOCKS proxy resolve names, and takes an HTTP proxy's port for 80 where libcurl takes 1080. */
static char *respell(const char *proxy)
{
    if (text_starts(proxy, "socks5://"))
        return text_printf("socks5h%s", strchr(proxy, ':'));
    char *whole = text_printf("%s%s", strstr(proxy, "://") ? "" : "http://", proxy);
    AUTO(parsed_url_drop) CURLU *url = curl_url();
    if (!text_starts(whole, "http://") || curl_url_set(url, CURLUPART_URL, whole, 0) != CURLUE_OK)
        return whole;
    free(whole);
    return parsed_url_part(url, CURLUPART_URL, CURLU_DEFAULT_PORT);
}

char *proxy_for_url(const char *url, const char *proxy, const char *no_proxy)
{
    bool is_secure = strncasecmp(url, "https:", strlen("https:")) == 0, is_inherited = !proxy;
    if (is_inherited)
        proxy = is_secure ? variable("HTTPS_PROXY", "https_proxy") : variable("HTTP_PROXY", "http_proxy");
    if (text_empty(proxy))
        return text_dup("");
    AUTO(parsed_url_drop) CURLU *parsed = curl_url();
    curl_url_set(parsed, CURLUPART_URL, url, 0);
    AUTO_FREE char *host = parsed_url_part(parsed, CURLUPART_HOST, 0);
    AUTO_FREE char *port = parsed_url_part(parsed, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    AUTO(strlist_drop)
    StrList entries = strlist_split(str_of(no_proxy ? no_proxy : variable("NO_PROXY", "no_proxy")), ',');
    bool is_direct = is_inherited && host_is_loopback(host);
    for (size_t i = 0; !is_direct && i < entries.len; i++)
        is_direct = entry_has(entries.items[i], host, port);
    return is_direct ? text_dup("") : respell(proxy);
}
