/* A plugin's definition (Argo CD's ConfigManagementPlugin, with `resources`, `job` and `inputs`), and the limits of one
 * run. Pure. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/str.h"
#include "model/plugin_limits.h"

/* Read-only once parsed. Commands are JSON arrays of strings; whatever the file leaves out is NULL or zero. */
typedef struct {
    char *name;    /* as an Application names it: with "-VERSION" if there is one */
    Digest digest; /* of the file */
    json_t *init, *generate;
    char *discover_file_name, *discover_glob; /* at most one of the three discovery rules is set */
    json_t *discover_command;
    json_t *static_parameters; /* an array of announcements */
    json_t *dynamic_parameters;
    bool preserve_file_mode, provide_git_creds;
    bool is_traced;     /* inputs: traced */
    bool has_resources; /* `resources` or `job` is present, so the limit parameters are reserved */
    PluginBounds bounds;
    int parallelism;
    int64_t timeout_ms; /* always set */
    json_t *job;        /* its keys and their types are checked */
    int64_t scheduling_timeout_ms;
    StrList ignored; /* fields that mean nothing, which Argo CD passes over too */
} Plugin;

/* Parses YAML or JSON. An error names the field, its value and what would be right. */
MUST_USE Error *plugin_parse(Str text, Plugin **out);
void plugin_drop(Plugin **plugin);

bool plugin_has_discovery(const Plugin *plugin);
/* Whether a run can be limited in that resource, which reserves its parameter. */
bool plugin_offers(const Plugin *plugin, PluginResource resource);

/* The limits in force for an instance. parameters is its `plugin.parameters` array, and may be NULL. */
MUST_USE Error *plugin_limits_resolve(const Plugin *plugin, const json_t *parameters, PluginLimits *out);

/* Appends the static announcements, and those of the limits that an instance may set, to an array. */
void plugin_announce(const Plugin *plugin, json_t *announcements);

/* Checks one announcement, and returns it with Argo CD's key spelling and nothing else. */
MUST_USE Error *plugin_announcement_parse(const json_t *entry, json_t **out);
