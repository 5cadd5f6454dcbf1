/* HTTP and HTTPS client: libcurl on the event loop, with HTTP/2 where the server has it.
 * Thread: the loop thread only. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/str.h"

enum { HTTP_DEFAULT_MAX_BYTES = 64 << 20, HTTP_DEFAULT_TIMEOUT_MS = 60000 };

/* A pool of connections. Requests share one only if their TLS material and proxy are equal. */
typedef struct HttpClient HttpClient;
HttpClient *http_client_new(void);
/* Once it has read all that has come, the client reads no more for that long. Waking up costs far more than reading a
 * short message, so this makes a steady stream of them cheap. */
void http_client_set_rest(HttpClient *client, int64_t rest_ms);
/* Closes every connection; requests under way fail with ERR_UNAVAILABLE and `reason`. The client stays usable. */
void http_client_reset(HttpClient *client, const char *reason);
/* Requests under way fail with ERR_UNAVAILABLE. */
void http_client_drop(HttpClient **client);

typedef struct {
    Str ca;                  /* PEM; when set, it replaces the system's roots */
    Str cert, key;           /* PEM */
    const char *server_name; /* sent and verified in place of the URL's host */
    bool insecure;
} HttpTls;

typedef struct {
    int status;
    Buf headers; /* of the last response; read with http_header */
    Buf body;
    bool sent; /* also set on failure: false means that the server cannot have seen the request */
} HttpResponse;
void http_response_drop(HttpResponse *response);
/* The first header of that name, in any case, or an empty string. Borrowed from response. */
Str http_header(const HttpResponse *response, const char *name);

/* Hooks run outside the calling task, so they must not wait; they may drop it. An error ends the request and is what it
 * returns. */
typedef Error *HttpSink(void *user, Str chunk);
typedef Error *HttpGuard(void *user);

/* Zero is a valid value for all but url. Unless redirects are followed, everything is copied before the first wait. */
typedef struct {
    const char *method;         /* default GET */
    const char *url;            /* http or https */
    const char *const *headers; /* "Name: value", ended by NULL; a line break in one is ERR_INVALID */
    Str body;
    const char *username, *password; /* basic authentication */
    HttpTls tls;
    const char *proxy;     /* NULL: the environment, as io/proxy.h reads it; "": none */
    const char *no_proxy;  /* comma list of hosts; NULL: the environment */
    bool follow_redirects; /* at most 10, never from https to http; Authorization stays with the first host */
    bool compress;         /* accept and undo a Content-Encoding */
    int64_t timeout_ms;    /* for the whole exchange; 0: HTTP_DEFAULT_TIMEOUT_MS */
    size_t max_bytes;      /* of the body; 0: HTTP_DEFAULT_MAX_BYTES; SIZE_MAX: no limit */
    HttpGuard *guard;      /* asked once connected, just before each time that the request is put on the wire */
    void *guard_user;
} HttpRequest;

/* Any HTTP status is a success here. Errors: ERR_UNAVAILABLE (network, TLS), ERR_TIMEOUT, ERR_INVALID (bad URL or
 * TLS material), ERR_TOO_LARGE, ERR_CANCELLED. Messages hold no URL, so add what is safe to show.
 * A NULL client is a process-wide one. Pass a zeroed *out, and drop it whatever the result. Waits. */
MUST_USE Error *http_send(HttpClient *client, const HttpRequest *request, HttpResponse *out);

/* As http_send, but a 2xx body goes to sink as it arrives, after one empty chunk that marks the end of the headers.
 * Any other body goes to out->body. Waits. */
MUST_USE Error *http_stream(HttpClient *client, const HttpRequest *request, HttpSink *sink, void *user,
                            HttpResponse *out);

/* As http_stream, into the file at path (mode 0600), which is left in place only for a complete 2xx body. Waits. */
MUST_USE Error *http_download(HttpClient *client, const HttpRequest *request, const char *path, HttpResponse *out);
