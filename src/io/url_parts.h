/* Reading a URL that libcurl has parsed. */
#pragma once

#include <curl/curl.h>

void parsed_url_drop(CURLU **url);
/* A copy of that part, or NULL if the URL has none. Released with free(). */
char *parsed_url_part(CURLU *url, CURLUPart which, unsigned flags);
