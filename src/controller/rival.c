#include "controller/rival.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "controller/queue.h"
#include "kube/skim.h"

#define RIVAL_MANAGER "argocd-application-controller"
#define DEFAULT_POLL_MS (2 * MINUTE_MS)

/* A hash of the time of its last write, or 0. Times are only ever compared for equality: they are the API server's. */
static uint64_t last_write(Str text)
{
    Skim managers = skim_open(skim_get(skim_get(text, "metadata"), "managedFields"));
    for (Str entry; skim_next(&managers, NULL, &entry);)
        if (str_is(skim_plain(skim_get(entry, "manager")), RIVAL_MANAGER))
            return hash_fast(skim_get(entry, "time"), 0) | 1;
    return 0;
}

void rival_note(AppEntry *entry, Str text, bool knew)
{
    Controller *controller = entry->controller;
    if (controller->options->shadow)
        return;
    uint64_t before = entry->rival_write;
    entry->rival_write = last_write(text);
    if (!knew || entry->rival_write == 0 || entry->rival_write == before)
        return;
    int64_t quiet_ms = 2 * (controller->options->resync_ms > 0 ? controller->options->resync_ms : DEFAULT_POLL_MS);
    timer_start(controller->rival_timer, quiet_ms);
    if (controller->rival)
        return;
    controller->rival =
        text_printf("standing still because Argo CD's application controller wrote the status of %s: "
                    "stop that controller, or run Flotilla with --shadow; work resumes %s after its last write",
                    entry->key, duration_format(quiet_ms).text);
    log_error("%s", controller->rival);
}

void rival_on_quiet(void *user)
{
    Controller *controller = user;
    free(MOVE(controller->rival));
    log_warn("resuming: Argo CD's application controller has stopped writing");
    for (MapIter it = map_iter(&controller->instances); map_next(&it);) {
        AppEntry *entry = it.value;
        /* It may have synced commits that we have not seen. */
        entry->work->fresh_since_ms = entry->work->resolved_since_ms = clock_ms();
        queue_wake(entry, WANT_COMPARE, LANE_NORMAL);
    }
}
