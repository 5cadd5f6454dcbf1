/* What the state of a Job, its Pod and its Events means for the run, in words that say what to do. Pure. */
#pragma once

#include "plugin/job_spec.h"

typedef enum {
    JOB_GOING,
    JOB_HELD,          /* wait: the text is what for */
    JOB_UNSCHEDULABLE, /* wait for a while, then fail with the text */
    JOB_DISRUPTED,     /* run it again */
    JOB_OUT_OF_MEMORY,
    JOB_FAILED,
} JobState;

typedef struct {
    JobState state;
    char *text;
} JobFinding;

/* Each object is the latest seen, or NULL. */
typedef struct {
    const json_t *job, *pod;
    const json_t *refusal; /* the Job's FailedCreate Event */
    bool job_deleted, pod_deleted;
} JobFacts;

JobFinding job_diagnose(const JobSpec *spec, const JobFacts *facts);
void job_finding_drop(JobFinding *finding);

/* Whether an API server's refusal is a ResourceQuota that is used up for now. */
bool job_quota_is_full(const char *message);
bool job_plugin_is_running(const json_t *pod);
