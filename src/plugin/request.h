/* What a call to a plugin asks for, read from Argo CD's variables. Pure. */
#pragma once

#include "base/hash.h"
#include "model/plugin.h"
#include "plugin/listing.h"
#include "plugin/provider.h"

typedef struct {
    Digest key;                             /* equal for calls that one run can answer */
    Digest settings;                        /* equal for calls that differ only in the commit */
    Digest instance;                        /* equal for calls that differ only in the commit or the cluster's APIs */
    Digest owner;                           /* equal for one source of one Application, whatever its parameters */
    char *application, *project, *revision; /* "" if the call does not say */
    bool fresh, is_trial, has_credentials, is_from_stock;
    int64_t max_age_ms;   /* as the call has it */
    SourceDigests source; /* zeroed, unless the caller has read the source */
    PluginLimits limits;
} PluginRequest;

/* Fails for a limit that the instance may not have. content stands for the source: an id, or a digest. */
MUST_USE Error *plugin_request_read(const Plugin *plugin, const PluginCall *call, const char *content,
                                    PluginRequest *out);
void plugin_request_drop(PluginRequest *request);

Digest plugin_call_owner(const Plugin *plugin, const PluginCall *call);
/* Only the check of the limits. */
MUST_USE Error *plugin_call_limits(const Plugin *plugin, const PluginCall *call, PluginLimits *out);

/* The order (plugin/order.h) that runs one command of discovery or announcement, or none if command is NULL. */
json_t *plugin_probe_order(const Plugin *plugin, const PluginCall *call, const json_t *command);
/* The order that renders. It leaves enforcement to the caller, as that depends on where it runs. */
json_t *plugin_render_order(const Plugin *plugin, const PluginCall *call, const PluginLimits *limits);
