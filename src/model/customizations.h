/* The resource.customizations keys of argocd-cm, and the readers that settings.c shares with them. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Gathers the older map and the split keys into {"group/Kind": {"health", "useOpenLibs", "ignoreDifferences",
 * "ignoreResourceUpdates", "knownTypeFields"}}, with the embedded YAML parsed and checked. */
MUST_USE Error *customizations_parse(const json_t *data, json_t **out);

/* Parses YAML that must be a map (JSON_OBJECT) or a list of maps (JSON_ARRAY). Empty text gives an empty one. */
MUST_USE Error *setting_parse_yaml(const char *text, json_type type, json_t **out);

/* Fails unless each of the NULL-terminated fields of map is absent or a list of strings. */
MUST_USE Error *setting_check_lists(const json_t *map, const char *const *fields);
