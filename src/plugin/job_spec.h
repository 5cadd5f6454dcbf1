/* The Job that runs one plugin instance. Pure. */
#pragma once

#include "base/clock.h"
#include "base/version.h"
#include "model/plugin.h"

#define JOB_DEFAULT_AGENT_IMAGE "flotilla:" FLOTILLA_VERSION
#define JOB_RUN_LABEL "flotilla.io/run"
#define JOB_OWNER_LABEL "flotilla.io/owner"
#define JOB_WORK_DIR_ANNOTATION "flotilla.io/work-dir"
#define JOB_AGENT_CONTAINER "agent"
#define JOB_PLUGIN_CONTAINER "plugin"

/* On top of the plugin's timeout: for a Pod to be admitted and placed, and then to pull images and fetch the source. */
#define JOB_PENDING_MS HOUR_MS
#define JOB_STARTING_MS (10 * MINUTE_MS)

/* Any of the texts but name and agent_image may be NULL, as in a dry run. */
typedef struct {
    const Plugin *plugin;
    PluginLimits limits;
    const char *name, *namespace; /* of the Job, and of the Secret with its token */
    const char *application;
    const char *agent_image;
    const char *callback_address, *callback_fingerprint;
    const char *owner, *work_dir; /* by which a successor tells that the Job's maker has died */
} JobSpec;

json_t *job_spec_job(const JobSpec *spec);
/* The Secret belongs to the Job, as the API server returned it, and so goes when it does. */
json_t *job_spec_secret(const json_t *job, const char *token);

/* "flotilla-KIND-PLUGIN-SUFFIX", with the plugin's name cut down to what a DNS label allows. */
char *plugin_object_name(const char *kind, const Plugin *plugin, const char *suffix);
