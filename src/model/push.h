/* What a Git host sends when somebody pushes: how it proves who it is, and which repository it means. Pure. */
#pragma once

#include "base/doc.h"

typedef struct {
    const char *(*header)(void *user, const char *name); /* "" if there is none */
    void *user;
    Str body;
} PushRequest;

/* secrets has the decoded keys of argocd-secret. An empty one proves nothing. */
bool push_is_signed(const PushRequest *request, const json_t *secrets);
/* Every spelling of the repository's URL that the payload has. */
StrList push_urls(const json_t *payload);
