#include "repo/url.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/fs.h"

enum { MAX_URL_LENGTH = 8192 };

void url_drop(Url *url)
{
    char *parts[] = {url->scheme, url->user, url->password, url->host, url->port, url->path, url->origin, url->bare};
    for (size_t i = 0; i < COUNT(parts); i++)
        free(parts[i]);
    *url = (Url){0};
}

static char *decode(Str text)
{
    Buf out = {0};
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '%' && i + 2 < text.len && isxdigit((unsigned char)text.ptr[i + 1]) &&
            isxdigit((unsigned char)text.ptr[i + 2])) {
            c = (char)strtoul((char[]){text.ptr[i + 1], text.ptr[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buf_add_char(&out, c);
    }
    return buf_take(&out);
}

static bool is_plain(const char *text, const char *punctuation)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr(punctuation, *c))
            return false;
    return text[0] != '-';
}

static void split_authority(Str authority, Url *url)
{
    const char *at = memrchr(authority.ptr, '@', authority.len), *end = authority.ptr + authority.len;
    const char *host = at ? at + 1 : authority.ptr, *colon = memrchr(host, ':', (size_t)(end - host));
    if (colon && memchr(colon, ']', (size_t)(end - colon)))
        colon = NULL;
    Str user, password;
    str_cut((Str){authority.ptr, at ? (size_t)(at - authority.ptr) : 0}, ':', &user, &password);
    url->user = decode(user);
    url->password = decode(password);
    url->host = str_dup((Str){host, (size_t)((colon ? colon : end) - host)});
    url->port = colon ? str_dup((Str){colon + 1, (size_t)(end - colon - 1)}) : text_dup("");
}

static bool split(const char *text, Url *url)
{
    size_t head = strcspn(text, ":/");
    if (text[0] == '/') {
        url->scheme = text_dup("file");
        split_authority(STR(""), url);
        url->path = text_dup(text);
    } else if (text_starts(text + head, "://")) {
        const char *authority = text + head + strlen("://");
        size_t length = strcspn(authority, "/?#");
        url->scheme = str_dup((Str){text, head});
        split_authority((Str){authority, length}, url);
        url->path = text_dup(authority + length);
    } else if (text[head] == ':' && text[head + 1] != ':' && text[head + 1] != '-' && !strchr(text + head, '@')) {
        url->scheme = text_dup("ssh");
        split_authority((Str){text, head}, url);
        url->path = text_dup(text + head + 1);
        url->bare = text_dup(text);
    } else {
        return false;
    }
    return true;
}

Error *url_parse(const char *text, Url *out)
{
    AUTO_FREE char *trimmed = str_dup(str_trim(str_of(text)));
    if (strlen(trimmed) > MAX_URL_LENGTH)
        return error_new(ERR_INVALID, "the URL is longer than %d bytes", MAX_URL_LENGTH);
    for (const char *c = trimmed; *c; c++)
        if (iscntrl((unsigned char)*c))
            return error_new(ERR_INVALID, "the URL holds a control character");

    AUTO(url_drop) Url url = {0};
    if (!split(trimmed, &url))
        return error_new(ERR_INVALID, "not a URL: expected scheme://host/path or user@host:path");
    for (char *c = url.scheme; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    bool is_ssh = text_is(url.scheme, "ssh");
    if (!is_plain(url.scheme, "+.-"))
        return error_new(ERR_INVALID, "the URL's scheme is malformed");
    if (!is_plain(url.host, url.host[0] == '[' ? "[]:." : "._-") || (!*url.host && !text_is(url.scheme, "file")))
        return error_new(ERR_INVALID, "the URL's host name is missing or malformed");
    if (url.port[strspn(url.port, "0123456789")])
        return error_new(ERR_INVALID, "the URL's port is not a number");
    if (is_ssh && !is_plain(url.user, "._-+@"))
        return error_new(ERR_INVALID, "the URL's user name is malformed");

    const char *colon = *url.port ? ":" : "";
    bool keeps_user = is_ssh && *url.user;
    url.origin = text_printf("%s://%s%s%s", url.scheme, url.host, colon, url.port);
    if (!url.bare)
        url.bare = keeps_user ? text_printf("ssh://%s@%s%s%s%s", url.user, url.host, colon, url.port, url.path)
                              : text_printf("%s%s", url.origin, url.path);
    *out = url;
    url = (Url){0};
    return NULL;
}

bool url_is_http(const Url *url)
{
    return text_is(url->scheme, "https") || text_is(url->scheme, "http");
}

const char *url_port(const Url *url)
{
    return *url->port                                ? url->port
           : text_list_has("https,oci", url->scheme) ? "443"
           : text_is(url->scheme, "http")            ? "80"
                                                     : "";
}

bool url_same_host(const Url *a, const Url *b)
{
    return strcasecmp(a->host, b->host) == 0 && text_is(url_port(a), url_port(b));
}

bool url_same_origin(const Url *a, const Url *b)
{
    return text_is(a->scheme, b->scheme) && url_same_host(a, b);
}

char *url_escape(const char *url)
{
    Buf out = {0};
    for (const unsigned char *c = (const unsigned char *)url; *c; c++)
        if (isgraph(*c) && !strchr("\"<>\\^`{|}", *c))
            buf_add_char(&out, (char)*c);
        else
            buf_printf(&out, "%%%02X", *c);
    return buf_take(&out);
}

char *url_resolve(const Url *base, const char *reference)
{
    if (text_starts(reference + strcspn(reference, ":/?"), "://"))
        return text_dup(reference);
    if (text_starts(reference, "//"))
        return text_printf("%s:%s", base->scheme, reference);
    if (reference[0] == '/')
        return text_printf("%s%s", base->origin, reference);
    /* The base's query may be a signature that every file below it needs. */
    int dir_length = (int)strcspn(base->path, "?"), name_length = (int)strcspn(reference, "?");
    AUTO_FREE char *joined = text_printf("/%.*s/%.*s", dir_length, base->path, name_length, reference);
    AUTO_FREE char *path = path_clean(joined);
    return text_printf("%s%s%s", base->origin, path,
                       reference[name_length] ? reference + name_length : base->path + dir_length);
}

char *url_address(const char *text)
{
    AUTO_FREE char *lower = str_dup(str_trim(str_of(text)));
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    AUTO(url_drop) Url url = {0};
    AUTO(error_drop) Error *err = url_parse(lower, &url);
    if (err)
        return MOVE(lower);
    /* The large hosts serve SSH under a name of its own. */
    size_t alias = text_starts(url.host, "ssh.")      ? strlen("ssh.")
                   : text_starts(url.host, "altssh.") ? strlen("altssh.")
                                                      : 0;
    AUTO(buf_drop) Buf address = {0};
    buf_printf(&address, "%s", url.host + alias);
    Str rest = str_of(url.path);
    for (Str part; str_next(&rest, '/', &part);) {
        bool is_azure_marker =
            str_is(part, "_git") || (str_is(part, "v3") && text_is(buf_text(&address), "dev.azure.com"));
        if (part.len > 0 && !is_azure_marker)
            buf_printf(&address, "/%.*s", (int)part.len, part.ptr);
    }
    return str_dup(
        (Str){buf_text(&address), address.len - (text_ends(buf_text(&address), ".git") ? strlen(".git") : 0)});
}
