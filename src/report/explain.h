/* A shard's answer to `flotilla explain`. Pure.
 *
 * {"problem", "owned": bool, "wait": see model/wait.h, "queued": its place, "render": see render_note_describe,
 *  "generated": [the fields that differ between two renders], "plugin": a run of plugin_host_snapshot with its plugin's
 *  "name", "syncWindows": those of its Project, inherited ones too, "selfHeal": the backoff,
 *  "drift": [see drift_describe]}, each where it applies. */
#pragma once

#include "report/app_report.h"
#include "sync/auto.h"

typedef struct {
    const char *problem;     /* of the shard, or NULL */
    const AppReport *report; /* NULL if the shard does not own it */
    size_t place_in_queue;   /* 0 if it is not queued */
    const StrList *generated;
    const json_t *project;
    SelfHealBackoff self_heal;
    int64_t now_s;
} ExplainFacts;

json_t *explain_new(const ExplainFacts *facts);
/* Adds the Application's run, if queues (of PluginProvider.queues) has one. */
void explain_add_plugin_run(json_t *answer, const json_t *queues, const char *instance);
