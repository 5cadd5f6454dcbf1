#include "render/jsonnet.h"

#include <ctype.h>
#include <limits.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/map.h"
#include "base/redact.h"
#include "base/yaml.h"
#include "io/child.h"
#include "io/pool.h"

/* An import names a literal, so all of them can be found without evaluating anything. One in a comment or a string
 * is found too, which at worst costs a render. */
bool jsonnet_source_imports(const char *program, StrList *out)
{
    for (const char *at = program; (at = strstr(at, "import"));) {
        bool starts_word = at == program || !(isalpha((unsigned char)at[-1]) || at[-1] == '_');
        at += strlen("import");
        if (text_starts(at, "str") || text_starts(at, "bin"))
            at += strlen("str");
        const char *next = at + strspn(at, " \t\r\n(");
        if (!starts_word)
            continue;
        if (*next == '#' || text_starts(next, "//") || text_starts(next, "/*") || text_starts(next, "|||"))
            return false;
        bool verbatim = *next == '@';
        next += verbatim;
        const char *close = *next == '"' || *next == '\'' ? strchr(next + 1, *next) : NULL;
        if (!close)
            continue;
        Str path = {next + 1, (size_t)(close - next) - 1};
        if (verbatim ? close[1] == *next : memchr(path.ptr, '\\', path.len) != NULL)
            return false;
        if (path.len > 0 && !memchr(path.ptr, '\n', path.len))
            strlist_add_take(out, str_dup(path));
    }
    return true;
}

typedef struct {
    Plan *plan;
    const json_t *libs;
    Map seen;
    StrList pending;
} Search;

static void consider(Search *search, const char *dir, const char *import)
{
    AUTO_FREE char *path = path_join(dir, import);
    if (import[0] != '/' && !path_escapes(path) && !map_put(&search->seen, path, search))
        strlist_add(&search->pending, path);
}

/* Every place where an import may be found is an input: a file that appears in one would hide another. */
static void follow_imports(Search *search, const char *dir, const char *program)
{
    AUTO(strlist_drop) StrList imports = {0};
    if (!jsonnet_source_imports(program, &imports))
        search->plan->reads_anything = true;
    for (size_t i = 0; i < imports.len; i++) {
        consider(search, dir, imports.items[i]);
        DOC_EACH(lib, search->libs)
            consider(search, json_string_value(lib), imports.items[i]);
    }
}

static Error *search_pending(void *user)
{
    Search *search = user;
    Plan *plan = search->plan;
    for (size_t i = 0; i < search->pending.len; i++) {
        const char *path = search->pending.items[i];
        EntryKind kind = ENTRY_ABSENT;
        AUTO(buf_drop) Buf program = {0};
        Error *err = snapshot_stat(plan->snapshot, path, &kind);
        if (!err && kind == ENTRY_FILE)
            err = snapshot_read(plan->snapshot, path, RENDER_MAX_BYTES, &program);
        if (error_discard(err) || i > JSONNET_MAX_IMPORTS) {
            plan->reads_anything = true;
            break;
        }
        if (kind == ENTRY_DIRECTORY)
            continue;
        plan_add_input(plan, path);
        AUTO_FREE char *dir = path_dir(path);
        AUTO(buf_drop) Buf decoded = {0};
        Str text;
        /* As the evaluator reads a program. What cannot be decoded is data, and imports nothing. */
        if (!error_discard(text_to_utf8(buf_view(&program), &decoded, &text)))
            follow_imports(search, dir, text.ptr);
    }
    return NULL;
}

static void add_variables(Search *search, const char *field)
{
    Plan *plan = search->plan;
    json_t *variables = json_array();
    json_object_set_new(doc_get(plan->recipe, "jsonnet"), field, variables);
    DOC_EACH(variable, json_object_get(doc_get(plan->source, "directory.jsonnet"), field)) {
        const char *value = plan_expand(plan, doc_str(variable, "value"));
        bool code = doc_bool(variable, "code");
        json_array_append_new(
            variables, json_pack("{s:s,s:s,s:b}", "name", doc_str(variable, "name"), "value", value, "code", code));
        if (code)
            follow_imports(search, ".", value);
    }
}

/* Beside this program as it was built, or where `make install` puts it. */
static Error *add_library(Plan *plan)
{
    static const char *const places[] = {"../libgojsonnet.so", "../../lib/flotilla/libgojsonnet.so"};
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
        return error_errno("finding this program");
    const char *path = NULL;
    for (size_t i = 0; i < COUNT(places); i++) {
        AUTO_FREE char *candidate = path_join(program, places[i]);
        if (fs_exists(candidate))
            return plan_add_tool(plan, "jsonnet.library", candidate);
        path = arena_text(&plan->arena, candidate);
    }
    return error_new(ERR_FAILED,
                     "Jsonnet needs %s, which is missing: in Flotilla's source, run `make jsonnet` and `make install`",
                     path);
}

Error *jsonnet_source_plan(Plan *plan, const json_t *files)
{
    plan->work = WORK_TOOL;
    TRY(add_library(plan));
    json_t *libs = json_array();
    doc_set_take(plan->recipe, "jsonnet.libs", libs);
    json_array_append_new(libs, doc_string(str_of(plan->dir)));
    DOC_EACH(lib, doc_get(plan->source, "directory.jsonnet.libs")) {
        const char *written = json_is_string(lib) ? json_string_value(lib) : "", *path = NULL;
        TRY(error_wrap(plan_join(plan, ".", written + strspn(written, "/"), &path), "directory.jsonnet.libs"));
        json_array_append_new(libs, doc_string(str_of(path)));
    }
    Search search = {plan, libs};
    add_variables(&search, "extVars");
    add_variables(&search, "tlas");
    DOC_EACH(file, files)
        if (text_ends(json_string_value(file), ".jsonnet"))
            consider(&search, ".", json_string_value(file));
    Error *err = pool_run(search_pending, &search);
    map_drop(&search.seen);
    strlist_drop(&search.pending);
    return err;
}

typedef struct {
    Str text;
    Manifests *out;
} Evaluated;

static Error *add_evaluated(void *user)
{
    const Evaluated *evaluated = user;
    json_auto_t *value = NULL;
    TRY(doc_parse(evaluated->text, &value));
    if (!json_is_array(value))
        return manifests_add(evaluated->out, value);
    DOC_EACH(item, value)
        if (!json_is_null(item))
            TRY(error_wrap(manifests_add(evaluated->out, item), "item %zu", item_index));
    return NULL;
}

static Error *evaluate(ToolRun *run, const char *path, Manifests *out)
{
    AUTO_FREE char *settings = doc_dump(doc_get(run->plan->recipe, "jsonnet"));
    AUTO(strlist_drop) StrList argv = strlist_of("flotilla", JSONNET_WORKER_COMMAND, path);
    /* A program lives for a moment, so its garbage is collected late, until it comes near its limit. */
    AUTO(strlist_drop) StrList env = strlist_of("GOGC=200");
    strlist_addf(&env, "GOMEMLIMIT=%d", JSONNET_MAX_MEMORY / 4 * 3);
    ChildSpec spec = {.argv = &argv,
                      .program = "/proc/self/exe",
                      .env = &env,
                      .dir = run->root,
                      .input = str_of(settings),
                      .timeout_ms = run->plan->options->exec_timeout_ms,
                      .max_output = RENDER_MAX_BYTES};
    AUTO(child_result_drop) ChildResult result = {0};
    TRY(tool_run_child(run, &spec, &result));
    if (result.status == JSONNET_PROGRAM_FAILED) {
        AUTO_FREE char *safe = redact_quoted_input(str_trim(buf_view(&result.errors)));
        return error_new(ERR_INVALID, "%s", safe);
    }
    if (result.status != 0)
        return error_new(ERR_FAILED, "the evaluator ended with status %d; a program may use at most %d MiB of memory",
                         result.status, JSONNET_MAX_MEMORY >> 20);
    Evaluated evaluated = {buf_view(&result.output), out};
    return pool_run(add_evaluated, &evaluated);
}

Error *jsonnet_source_evaluate(ToolRun *run, const char *path, Manifests *out)
{
    return error_wrap(evaluate(run, path, out), "Failed to evaluate jsonnet %s", path);
}
