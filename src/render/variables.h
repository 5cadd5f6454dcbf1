/* Argo CD's build variables, as a JSON object of strings. Pure. */
#pragma once

#include "render/source.h"

/* All ARGOCD_APP_ variables but those of the revision, which would make every commit a different render. */
json_t *variables_of_request(const RenderRequest *request);
void variables_add_revision(json_t *variables, const char *revision);

/* Replaces $NAME and ${NAME}, an unknown one with nothing, and $$ with $. Released with free(). */
char *variables_expand(const json_t *variables, const char *text);

/* Adds ARGOCD_ENV_, ARGOCD_APP_PARAMETERS and PARAM_ for a source's plugin block, which may be NULL. */
void variables_add_plugin(json_t *variables, const json_t *plugin, const char *revision);

/* Appends "1.33.1" for "v1.33.1-eks+abc", and nothing for "". */
MUST_USE Error *kube_version_numbers(const char *version, Buf *out);
