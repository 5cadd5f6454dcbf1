#include "plugin/last_runs.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/map.h"
#include "io/pool.h"
#include "plugin/order.h"
#include "plugin/output.h"

#define MAX_DISK_BYTES ((int64_t)GIB)
/* In an order's directory, the last run's files have this before their names. */
#define LAST "last-"

enum { MAX_INSTANCES = 20000, CALLS_REMEMBERED = 32, EQUAL_RUNS_FOR_ADVICE = 3 };

static const char *const kept_files[] = {ORDER_LISTING, ORDER_READS, ORDER_MANIFESTS};

typedef struct {
    Digest key, settings;
    SourceDigests source;
    uint64_t output;
    int equal_runs; /* in a row, each for another commit */
    int64_t started_ms;
    int64_t not_before_ms; /* of the last hard refresh: what started earlier is not to be kept */

    char *dir; /* holds the kept files; NULL if the result is not to be reused */
    int64_t bytes;
    Digest files;
    bool listed_git;
    char *untraced;
    uint64_t answered[CALLS_REMEMBERED]; /* hashes of keys */
    size_t answers;
} LastRun;

struct LastRuns {
    char *dir;
    Map by_instance; /* the longest unused first */
    int64_t bytes;
};

LastRuns *last_runs_new(const char *dir)
{
    LastRuns *runs = NEW(LastRuns);
    runs->dir = text_dup(dir);
    return runs;
}

static void discard_result(LastRuns *runs, LastRun *last)
{
    temp_dir_drop(&last->dir);
    mem_drop(&last->untraced);
    runs->bytes -= last->bytes;
    last->bytes = 0;
    last->answers = 0;
}

static void forget_oldest(LastRuns *runs)
{
    MapIter oldest = map_iter(&runs->by_instance);
    map_next(&oldest);
    discard_result(runs, oldest.value);
    free(map_remove(&runs->by_instance, oldest.key));
}

void last_runs_drop(LastRuns **runs)
{
    if (!*runs)
        return;
    while (map_count(&(*runs)->by_instance) > 0)
        forget_oldest(*runs);
    free((*runs)->dir);
    mem_drop((void *)runs);
}

/* The instance's entry, made if need be. Valid until the next wait. */
static LastRun *touch(LastRuns *runs, const PluginRequest *request)
{
    LastRun *last = map_remove(&runs->by_instance, request->instance.hex);
    while (map_count(&runs->by_instance) >= (runs->bytes > MAX_DISK_BYTES ? 1 : MAX_INSTANCES))
        forget_oldest(runs);
    last = last ? last : NEW(LastRun);
    map_put(&runs->by_instance, request->instance.hex, last);
    return last;
}

bool last_runs_directory_changed(const LastRuns *runs, const PluginRequest *request)
{
    const LastRun *last = map_get(&runs->by_instance, request->instance.hex);
    return last && last->source.directory.hex[0] && request->source.directory.hex[0] &&
           !text_is(last->source.directory.hex, request->source.directory.hex);
}

static void note_answer(LastRun *last, const PluginRequest *request)
{
    last->answered[last->answers++ % CALLS_REMEMBERED] = hash_fast(str_of(request->key.hex), 0);
}

/* A stock repo-server does not say that a refresh is hard. But it caches every answer, so it asks twice only then. */
static bool is_hard_refresh(const LastRun *last, const PluginRequest *request)
{
    for (size_t i = 0; request->is_from_stock && i < MIN(last->answers, CALLS_REMEMBERED); i++) {
        if (last->answered[i] == hash_fast(str_of(request->key.hex), 0))
            return true;
    }
    return request->fresh;
}

/* Why the last result cannot answer, as far as that shows without a look at the files. */
static char *find_obstacle(LastRuns *runs, LastRun *last, const PluginRequest *request)
{
    if (is_hard_refresh(last, request)) {
        discard_result(runs, last);
        last->not_before_ms = clock_ms();
        return text_dup("hard refresh");
    }
    if (last->untraced)
        return text_printf("the plugin's last run %s, so every commit runs it", last->untraced);
    if (!last->dir)
        return text_dup("no run with these parameters has been traced yet");
    if (!text_is(last->settings.hex, request->settings.hex))
        return text_dup("the cluster's version or APIs changed");
    if (request->max_age_ms > 0 && clock_ms() - last->started_ms >= request->max_age_ms)
        return text_dup("the last result is older than --repo-cache-expiration");
    return NULL;
}

static Error *link_file(const char *from_dir, const char *name, const char *to_dir, const char *prefix)
{
    AUTO_FREE char *from = path_join(from_dir, name), *to = text_printf("%s/%s%s", to_dir, prefix, name);
    unlink(to);
    return link(from, to) == 0 ? NULL : error_errno("linking %s", name);
}

typedef struct {
    const char *dir;
    bool listed_git;
    char *cause;
} Comparing;

static Error *compare(void *user)
{
    Comparing *comparing = user;
    AUTO_FREE char *earlier = path_join(comparing->dir, LAST ORDER_LISTING);
    AUTO_FREE char *reads = path_join(comparing->dir, LAST ORDER_READS);
    AUTO_FREE char *present = path_join(comparing->dir, ORDER_LISTING);
    TRY(listing_compare(&(ListingComparison){earlier, reads, present, comparing->listed_git}, &comparing->cause));
    return NULL;
}

/* The files are linked first, as another run may replace them during the wait. */
static Error *find_change(const LastRun *last, const char *dir, char **cause)
{
    for (size_t i = 0; i < COUNT(kept_files); i++)
        TRY(link_file(last->dir, kept_files[i], dir, LAST));
    Comparing comparing = {dir, last->listed_git};
    Error *err = pool_run(compare, &comparing);
    *cause = comparing.cause;
    return err;
}

Error *last_runs_reuse(LastRuns *runs, const PluginRequest *request, const char *dir, PluginOutcome *outcome)
{
    if (request->is_trial)
        return NULL;
    LastRun *last = touch(runs, request);
    int64_t started_ms = last->started_ms;
    Digest files = last->files;
    AUTO_FREE char *cause = find_obstacle(runs, last, request);
    AUTO(error_drop) Error *err = cause ? NULL : find_change(last, dir, &cause);
    if (error_is(err, ERR_CANCELLED))
        return MOVE(err);
    if (err || cause) {
        text_set(&outcome->reason, err ? "the last result could not be read" : cause);
        return NULL;
    }
    AUTO_FREE char *from = path_join(dir, LAST ORDER_MANIFESTS), *to = path_join(dir, ORDER_MANIFESTS);
    if (rename(from, to) != 0)
        return error_errno("%s", to);
    last = touch(runs, request);
    note_answer(last, request);
    last->source.directory = request->source.directory;
    text_set(&outcome->reason, "nothing that the plugin read has changed");
    outcome->reused = true;
    outcome->files = files;
    outcome->age_ms = clock_ms() - started_ms;
    return NULL;
}

/* The Applications of one repository have equal listings, which may be far larger than their results. */
static const char *dir_with_listing(const LastRuns *runs, const FinishedRun *run)
{
    for (MapIter it = map_iter(&runs->by_instance); map_next(&it);) {
        const LastRun *other = it.value;
        if (other->dir && text_is(other->source.listing.hex, run->request->source.listing.hex))
            return other->dir;
    }
    return run->dir;
}

static Error *keep_result(LastRuns *runs, LastRun *last, const FinishedRun *run)
{
    AUTO(temp_dir_drop) char *dir = NULL;
    TRY(fs_make_dirs(runs->dir, 0700));
    TRY(temp_dir_new(runs->dir, "result-", &dir));
    int64_t bytes = 0;
    for (size_t i = 0; i < COUNT(kept_files); i++) {
        const char *from = text_is(kept_files[i], ORDER_LISTING) ? dir_with_listing(runs, run) : run->dir;
        TRY(link_file(from, kept_files[i], dir, ""));
        AUTO_FREE char *path = path_join(dir, kept_files[i]);
        struct stat info;
        bytes += from == run->dir && stat(path, &info) == 0 ? info.st_size : 0;
    }
    last->dir = MOVE(dir);
    last->bytes = bytes;
    runs->bytes += bytes;
    last->listed_git = doc_bool(run->trace, "listedGit");
    note_answer(last, run->request);
    return NULL;
}

static char *why_untraced(const FinishedRun *run, const OutputFacts *output)
{
    if (!json_is_boolean(doc_get(run->trace, "listedGit")))
        return text_printf("%.300s", doc_get(run->trace, "untraced") ? doc_str(run->trace, "untraced")
                                                                     : "was not traced by its Job's agent");
    return output->holds_revision ? text_dup("printed the revision") : NULL;
}

typedef struct {
    const char *dir;
    bool holds_secret;
    Digest *files;
} Digesting;

/* The controller takes other output from other files as meant, and else runs the plugin again to tell generated values
 * from real changes. A path that came or went is seldom the cause, so where a password is at stake it does not count.
 */
static Error *digest_reads(void *user)
{
    const Digesting *digesting = user;
    AUTO_FREE char *listing = path_join(digesting->dir, ORDER_LISTING), *reads = path_join(digesting->dir, ORDER_READS);
    return listing_digest_reads(listing, reads, !digesting->holds_secret, digesting->files);
}

void last_runs_record(LastRuns *runs, const FinishedRun *run, PluginOutcome *outcome)
{
    const PluginRequest *request = run->request;
    AUTO_FREE char *path = path_join(run->dir, ORDER_MANIFESTS);
    OutputFacts output;
    if (error_discard(plugin_output_examine(path, request->revision, &output)))
        return;
    AUTO_FREE char *untraced = run->plugin->is_traced ? why_untraced(run, &output) : NULL;
    if (run->plugin->is_traced && !untraced)
        error_discard(pool_run(digest_reads, &(Digesting){run->dir, output.holds_secret, &outcome->files}));
    if (request->is_trial)
        return;
    LastRun *last = touch(runs, request);
    if (run->started_ms < MAX(last->started_ms, last->not_before_ms))
        return;
    bool is_new_call = !text_is(last->key.hex, request->key.hex);
    last->equal_runs = output.hash == last->output ? last->equal_runs + is_new_call : 1;
    last->output = output.hash;
    last->key = request->key;
    last->settings = request->settings;
    last->started_ms = run->started_ms;
    discard_result(runs, last);
    last->source = request->source;
    if (run->plugin->is_traced) {
        last->untraced = MOVE(untraced);
        last->files = outcome->files;
        if (!last->untraced && error_discard(keep_result(runs, last, run)))
            last->untraced = text_dup("left a result that could not be kept");
    } else if (last->equal_runs >= EQUAL_RUNS_FOR_ADVICE && is_new_call && !request->fresh) {
        free(outcome->reason);
        outcome->reason =
            text_printf("new revision, yet the last %d runs gave the same output: with `inputs: traced` in "
                        "the plugin's file, it would run only when a file that it reads has changed",
                        last->equal_runs);
    }
}
