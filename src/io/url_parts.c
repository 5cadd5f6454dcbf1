#include "io/url_parts.h"

#include "base/memory.h"
#include "base/str.h"

void parsed_url_drop(CURLU **url)
{
    curl_url_cleanup(MOVE(*url));
}

char *parsed_url_part(CURLU *url, CURLUPart which, unsigned flags)
{
    char *part = NULL;
    curl_url_get(url, which, &part, flags);
    char *copy = text_dup(part);
    curl_free(part);
    return copy;
}
