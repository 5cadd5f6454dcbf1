/* What a shard tells people about the Applications that it owns, beyond their status. The controller fills these in;
 * metrics, `flotilla explain` and the dashboard are made from them. */
#pragma once

#include "fleet/apps.h"
#include "fleet/clusters.h"
#include "model/wait.h"
#include "render/source.h"

/* The last render that ran or, if this shard has seen none, the last that came from the cache. */
typedef struct {
    char *reason; /* NULL if there was neither */
    int64_t at_s, took_ms;
    SourceType type;
    bool cached;
} RenderNote;

/* Shadow mode: how our verdict differs from Argo CD's. */
typedef struct {
    char *verdicts; /* NULL if it does not */
    bool confirmed; /* it has lasted */
    /* The objects that Argo CD's repo-server renders otherwise, or NULL; and the same with fields, for the log. */
    char *renders, *render_details;
    uint64_t renders_compared; /* hash of the render that these are about */
} ShadowDifference;

/* controller/drift_watch.c keeps these. */
typedef struct {
    json_t *objects;    /* NULL, or an array of drifts (report/drift.h); one without "at" was only looked at */
    uint64_t operation; /* tells the last operation that was taken into account from any other */
} DriftNotes;

typedef struct {
    const App *app;
    KeptWait wait;
    RenderNote render;
    ShadowDifference difference;
    DriftNotes drift;
    int64_t orphans;
} AppReport;
void app_report_drop(AppReport *report);

/* Renders whose source said whether they ran or came from its cache. */
typedef struct {
    int64_t run, cached;
} RenderCounts;

/* Notes the renders of an Application's sources. why_asked serves where the source gives no reason. */
void app_report_render(AppReport *report, RenderResult *const *results, size_t count, int64_t took_ms,
                       const char *why_asked, RenderCounts *counts);
/* {"at", "seconds", "type", "cached", "reason"}, or NULL if there has been no render. */
json_t *render_note_describe(const RenderNote *note);

/* One shard at one moment. Everything is borrowed. */
typedef struct {
    const char *name, *ns;
    bool shadow;
    bool standing_still; /* for Argo CD's controller */
    const char *problem; /* why it is doing no work, or NULL */
    const Apps *apps;
    const Map *owned; /* AppReport by instance name */
    const Clusters *clusters;
    Config *config;
    size_t queued_urgent, queued_other;
    RenderCounts renders;
} ShardReport;
