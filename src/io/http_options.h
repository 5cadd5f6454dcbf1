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
