/* A directory of YAML, JSON and Jsonnet files. */
#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/glob.h"
#include "base/log.h"
#include "base/yaml.h"
#include "budget/parse_cost.h"
#include "io/pool.h"
#include "render/jsonnet.h"
#include "render/planners.h"

#define SKIP_MARKER "+argocd:skip-file-rendering"

static bool has_manifest_extension(const char *path, int (*compare)(const char *, const char *))
{
    static const char *const extensions[] = {".yaml", ".yml", ".json", ".jsonnet"};
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < COUNT(extensions); i++)
        if (compare(extension, extensions[i]) == 0)
            return true;
    return false;
}

static bool is_selected(const Plan *plan, const char *path)
{
    const char *include = doc_str(plan->source, "directory.include");
    const char *exclude = doc_str(plan->source, "directory.exclude");
    Str relative = str_of(text_is(plan->dir, ".") ? path : path + strlen(plan->dir) + 1);
    if (text_ends(path, ".jsonnet") && !source_type_enabled(plan->request, SOURCE_DIRECTORY))
        return false;
    return !(*exclude && glob_match(GLOB_TEXT, str_of(exclude), relative)) &&
           (!*include || glob_match(GLOB_TEXT, str_of(include), relative));
}

typedef struct {
    const Plan *plan;
    StrList *out;
} Walk;

static Error *walk_directory(void *user)
{
    const Walk *walk = user;
    return snapshot_walk(walk->plan->snapshot, walk->plan->dir, 1U << ENTRY_FILE | 1U << ENTRY_LINK, walk->out);
}

static Error *list_candidates(const Plan *plan, StrList *out)
{
    if (doc_bool(plan->source, "directory.recurse"))
        return pool_run(walk_directory, &(Walk){plan, out});
    AUTO(snapshot_listing_drop) SnapshotListing listing = {0};
    TRY(snapshot_list(plan->snapshot, plan->dir, &listing));
    for (size_t i = 0; i < listing.len; i++)
        if (listing.items[i].kind != ENTRY_DIRECTORY)
            strlist_add_take(out, path_join(plan->dir, listing.items[i].name));
    return NULL;
}

static Error *select_files(Plan *plan, json_t *files)
{
    AUTO(strlist_drop) StrList candidates = {0};
    TRY(list_candidates(plan, &candidates));
    for (size_t i = 0; i < candidates.len; i++) {
        const char *path = candidates.items[i];
        TRY(task_share_loop());
        if (!has_manifest_extension(path, strcmp)) {
            if (plan_is_for_a_person(plan) && has_manifest_extension(path, strcasecmp))
                log_warn("%s is not read: its extension must be in lower case", path);
            continue;
        }
        EntryKind kind = ENTRY_ABSENT;
        if (is_selected(plan, path))
            TRY(error_wrap(snapshot_stat(plan->snapshot, path, &kind), "invalid manifest file %s", path));
        if (kind != ENTRY_FILE)
            continue;
        /* A name need not be UTF-8, and must reach the snapshot as it is. */
        json_array_append_new(files, json_string_nocheck(path));
        plan_add_input(plan, path);
    }
    return NULL;
}

static Error *add_json(Manifests *out, Str text)
{
    json_auto_t *document = NULL;
    TRY(error_wrap(doc_parse(text, &document),
                   "expected one object in strict JSON, without comments or trailing commas"));
    if (!json_is_object(document))
        return manifests_add(out, document);
    json_decref(MOVE(document));
    /* The stream reader applies the limits, and Kubernetes' view of numbers. */
    return manifests_add_stream(out, text);
}

/* A directory may hold other YAML, such as Helm values. A file is passed over if nothing in it looks like a manifest.
 */
static Error *add_yaml(Manifests *out, Str text)
{
    size_t before = out->documents;
    Error *err = manifests_add_stream(out, text);
    if (!error_is(err, ERR_INVALID) || out->rejected || out->documents > before)
        return err;
    if (str_contains(text, "apiVersion:") && str_contains(text, "kind:") && str_contains(text, "metadata:"))
        return err;
    error_drop(&err);
    if (memchr(text.ptr, '\0', text.len))
        return error_new(ERR_INVALID, "it holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8");
    return NULL;
}

typedef struct {
    const Plan *plan;
    Manifests *out;
    size_t next;  /* of the recipe's files */
    size_t bytes; /* read so far, Jsonnet aside */
    int64_t deadline_ms;
    int64_t held, needed; /* of the memory budget: what it has, and what the next file takes */
} Reading;

/* *is_program says that the file is Jsonnet, which the caller must evaluate. Nor is a file parsed that
 * needs more memory than is held. */
static Error *read_file(Reading *reading, const char *path, bool *is_program)
{
    size_t limit = (size_t)doc_int(reading->plan->recipe, "maxBytes");
    bool jsonnet = text_ends(path, ".jsonnet");
    AUTO(buf_drop) Buf raw = {0};
    AUTO(buf_drop) Buf decoded = {0};
    /* A file may be larger than the limit if it turns out to have the marker. */
    TRY(snapshot_read(reading->plan->snapshot, path, MAX(limit, RENDER_MAX_BYTES), &raw));
    Str text;
    TRY(text_to_utf8(buf_view(&raw), &decoded, &text));
    if (str_contains(text, SKIP_MARKER))
        return NULL;
    *is_program = jsonnet;
    if (jsonnet)
        return NULL;
    if (limit > 0 && reading->bytes + raw.len > limit)
        return error_new(ERR_TOO_LARGE, "exceeded max combined manifest file size of %zu bytes", limit);
    reading->needed = copy_cost(reading->out->text.len + text.len) + largest_document_cost(text);
    if (reading->needed > reading->held)
        return NULL;
    reading->bytes += raw.len;
    return text_ends(path, ".json") ? add_json(reading->out, text) : add_yaml(reading->out, text);
}

/* Reads up to the next Jsonnet program, a file that needs more memory, or the end. */
static Error *read_files(void *user)
{
    Reading *reading = user;
    const json_t *files = doc_get(reading->plan->recipe, "files");
    for (; reading->next < json_array_size(files); reading->next++) {
        const char *path = json_string_value(json_array_get(files, reading->next));
        if (clock_ms() > reading->deadline_ms)
            return error_new(ERR_TIMEOUT, "%s: reading the directory took longer than %s", path,
                             duration_format(reading->plan->options->exec_timeout_ms).text);
        bool is_program = false;
        TRY(error_wrap(read_file(reading, path, &is_program), "%s", path));
        if (is_program || reading->needed > reading->held)
            break;
    }
    return NULL;
}

static Error *run_directory(Plan *plan, Manifests *out, json_t *commands)
{
    const json_t *files = doc_get(plan->recipe, "files");
    int64_t timeout_ms = plan->options->exec_timeout_ms;
    Reading reading = {plan, out, .deadline_ms = timeout_ms > 0 ? clock_ms() + timeout_ms : INT64_MAX};
    AUTO(tool_end) ToolRun run = {0};
    for (;;) {
        /* A little more than is needed spares a directory of many small files a round for each. */
        reading.held = reading.needed + TRIAGE_SMALL_BYTES;
        TRY(claim_hold(plan->claim, reading.needed ? reading.held : 0));
        TRY(pool_run(read_files, &reading));
        if (reading.needed > reading.held)
            continue;
        if (reading.next >= json_array_size(files))
            return NULL;
        if (!run.scratch)
            TRY(tool_begin(&run, plan, commands));
        run.held = copy_cost(out->text.len);
        TRY(jsonnet_source_evaluate(&run, json_string_value(json_array_get(files, reading.next++)), out));
        reading.needed = copy_cost(out->text.len);
    }
}

Error *directory_plan(Plan *plan)
{
    /* A malformed pattern would select nothing, or exclude nothing, and the result would pass for a good render. */
    static const char *const patterns[] = {"directory.include", "directory.exclude"};
    for (size_t i = 0; i < COUNT(patterns); i++)
        if (!glob_is_valid(GLOB_TEXT, str_of(doc_str(plan->source, patterns[i]))))
            return error_new(ERR_INVALID, "%s: %s is not a valid glob", patterns[i],
                             doc_str(plan->source, patterns[i]));
    json_t *files = json_array();
    doc_set_take(plan->recipe, "files", files);
    doc_set_take(plan->recipe, "maxBytes", json_integer(plan->options->max_directory_size));
    TRY(select_files(plan, files));
    plan->run = run_directory;
    plan->work = WORK_PARSE;
    DOC_EACH(file, files)
        if (text_ends(json_string_value(file), ".jsonnet"))
            return jsonnet_source_plan(plan, files);
    return NULL;
}
