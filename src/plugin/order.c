#include "plugin/order.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/archive.h"
#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"
#include "base/redact.h"
#include "base/yaml.h"
#include "budget/processes.h"
#include "plugin/git_credentials.h"
#include "plugin/mapped_file.h"
#include "plugin/source.h"

#define REVISION_FILE "revision"

enum { COMMAND_SHOWN = 120 };

static Error *open_in(const char *dir, const char *name, int flags, int *fd)
{
    AUTO_FREE char *path = path_join(dir, name);
    *fd = open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
    return *fd < 0 ? error_errno("%s", path) : NULL;
}

static void remove_in(const char *dir, const char *name)
{
    AUTO_FREE char *path = path_join(dir, name);
    error_discard(fs_remove_tree(path));
}

static Error *attach_history(const char *dir, const char *root)
{
    AUTO_FREE char *history = path_join(dir, ORDER_HISTORY), *line = text_printf("%s\n", history);
    AUTO_FREE char *alternates = path_join(root, ".git/objects/info/alternates");
    return fs_is_dir(history) ? fs_write(alternates, str_of(line), 0644) : NULL;
}

static Error *unpack(const json_t *order, const char *dir, const char *root)
{
    AUTO(fd_drop) int fd = -1;
    TRY(open_in(dir, ORDER_SOURCE, O_RDONLY, &fd));
    if (doc_bool(order, "isOnlyTry"))
        remove_in(dir, ORDER_SOURCE);
    /* An earlier try may have been killed before it could clear up. */
    remove_in(dir, "source");
    remove_in(dir, "tmp");
    TRY(fs_make_dirs(root, 0700));
    TRY(archive_unpack(fd, root, &(UnpackOptions){PLUGIN_MAX_SOURCE, doc_bool(order, "keepModes")}));
    return attach_history(dir, root);
}

static Error *command_environment(const json_t *order, const char *dir, const char *scratch, const char *app_dir,
                                  StrList *env)
{
    json_auto_t *variables = json_object();
    for (char **entry = environ; doc_bool(order, "inheritEnv") && *entry; entry++) {
        Str name, value;
        if (str_cut(str_of(*entry), '=', &name, &value))
            json_object_setn_new_nocheck(variables, name.ptr, name.len, json_stringn_nocheck(value.ptr, value.len));
    }
    /* A container runtime says "/" for a user that the image does not know. */
    if (!doc_get(variables, "HOME") || doc_is(variables, "HOME", "/"))
        doc_set_str(variables, "HOME", scratch);
    doc_set_str(variables, "TMPDIR", scratch);
    doc_set_str(variables, "PWD", app_dir);
    json_object_update(variables, doc_get(order, "env"));
    doc_set_str(variables, RUN_DIR_VARIABLE, dir);
    AUTO_FREE char *programs = path_join(scratch, ".flotilla");
    TRY(git_credentials_unpack(variables, programs));
    const char *name;
    json_t *value;
    json_object_foreach(variables, name, value)
        strlist_addf(env, "%s=%s", name, json_string_value(value));
    return NULL;
}

static Error *run_commands(const json_t *order, const char *dir, const char *root, const Lifeline *lifeline,
                           json_t *report)
{
    AUTO_FREE char *app_dir = NULL, *scratch = path_join(dir, "tmp");
    TRY(plugin_source_app_dir(root, doc_str(order, "appPath"), &app_dir));
    TRY(fs_make_dirs(scratch, 0700));
    AUTO(fd_drop) int output = -1;
    TRY(open_in(dir, ORDER_OUTPUT, O_WRONLY | O_CREAT | O_TRUNC, &output));
    AUTO(strlist_drop) StrList env = {0};
    TRY(command_environment(order, dir, scratch, app_dir, &env));
    AUTO_FREE char *revision_file = path_join(dir, REVISION_FILE), *reads = path_join(dir, ORDER_READS);
    TRY(fs_write(revision_file, str_of(doc_str(order, "env.ARGOCD_APP_REVISION")), 0600));
    strlist_addf(&env, "FLOTILLA_REVISION_FILE=%s", revision_file);
    AUTO(tracer_drop) Tracer *tracer = doc_bool(order, "isTraced") ? tracer_start(root, revision_file) : NULL;
    Supervision supervision = {
        .commands = doc_get(order, "commands"),
        .dir = app_dir,
        .env = &env,
        .output_fd = output,
        .timeout_ms = doc_int(order, "timeoutMs"),
        .limits.of = {[PLUGIN_MEMORY] = doc_int(order, "memory"), [PLUGIN_CPU] = doc_int(order, "cpu")},
        .cgroup = json_string_value(doc_get(order, "cgroup")),
        .lifeline = *lifeline,
        .tracer = tracer,
    };
    supervision.lifeline.leash_ms = doc_int(order, "leashMs");
    AUTO(verdict_drop) Verdict verdict = {0};
    TRY(supervise(&supervision, &verdict));
    if (tracer && !verdict.killed_for && verdict.status == 0)
        doc_set_take(report, "trace", tracer_finish(tracer, reads));
    doc_set_take(report, "peak", json_integer(verdict.peak_memory));
    doc_set_take(report, "status", json_integer(verdict.status));
    doc_set_take(report, "command", json_integer((json_int_t)verdict.command));
    doc_set_nonempty(report, "killedFor", verdict.killed_for);
    for (size_t i = 0; i < verdict.errors.len; i++) {
        if (verdict.errors.data[i] == '\0')
            verdict.errors.data[i] = ' ';
    }
    doc_set_take(report, "stderr", doc_string(str_trim(buf_view(&verdict.errors))));
    return NULL;
}

typedef struct {
    int fd;
    size_t size;
} ManifestSink;

static Error *write_manifest(void *user, json_t *document, size_t line)
{
    ManifestSink *sink = user;
    if (!json_is_object(document)) {
        AUTO_FREE char *text = doc_dump(document);
        return error_new(ERR_INVALID, "line %zu: %.60s is not a Kubernetes object", line, text);
    }
    if (text_empty(doc_str(document, "kind")))
        return error_new(ERR_INVALID, "line %zu: the object has no kind", line);
    AUTO(buf_drop) Buf text = {0};
    doc_write(&text, document);
    buf_add_char(&text, '\n');
    sink->size += text.len;
    if (sink->size > PLUGIN_MAX_OUTPUT)
        return error_new(ERR_TOO_LARGE, "it is more than 100Mi as JSON");
    return fd_write_all(sink->fd, buf_view(&text));
}

static Error *convert_output(const char *dir, json_t *report)
{
    /* Parsing takes memory too, so it must be possible to stop it. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    AUTO_FREE char *path = path_join(dir, ORDER_OUTPUT);
    AUTO(mapped_file_drop) Str text = {0};
    AUTO(fd_drop) int output = -1;
    TRY(mapped_file_open(path, &text));
    TRY(open_in(dir, ORDER_MANIFESTS, O_WRONLY | O_CREAT | O_TRUNC, &output));
    AUTO(error_drop) Error *err = text.len ? yamldoc_each(text, write_manifest, &(ManifestSink){output}) : NULL;
    if (err)
        doc_set_str(report, "badOutput", err->message);
    return NULL;
}

static Error *carry_out(const json_t *order, const char *dir, const Lifeline *lifeline, json_t *report)
{
    AUTO_FREE char *root = path_join(dir, "source");
    if (doc_get(order, "pattern")) {
        bool found = false;
        TRY(unpack(order, dir, root));
        TRY(plugin_source_has(root, doc_str(order, "appPath"), doc_str(order, "pattern"),
                              doc_bool(order, "deep") ? GLOB_DOUBLESTAR : GLOB_FILEPATH, &found));
        doc_set_take(report, "found", json_boolean(found));
    } else if (doc_get(order, "commands")) {
        TRY(unpack(order, dir, root));
        TRY(run_commands(order, dir, root, lifeline, report));
    }
    if (doc_bool(order, "manifests") && !doc_get(report, "killedFor") && doc_int(report, "status") == 0)
        return convert_output(dir, report);
    return NULL;
}

json_t *order_carry_out(const json_t *order, const char *dir, const Lifeline *lifeline)
{
    json_t *report = json_object();
    AUTO(error_drop) Error *err = carry_out(order, dir, lifeline, report);
    if (err)
        doc_set_str(report, "error", err->message);
    remove_in(dir, "source");
    remove_in(dir, "tmp");
    return report;
}

/* The command on one line, without the bulk of an inline script. */
static char *command_label(const json_t *command)
{
    AUTO(strlist_drop) StrList argv = doc_to_strlist(command);
    AUTO_FREE char *joined = strlist_join(&argv, " ");
    size_t length = strcspn(joined, "\n");
    Buf label = {0};
    buf_add_utf8(&label, (Str){joined, MIN(length, COMMAND_SHOWN)});
    if (joined[length] || length > COMMAND_SHOWN)
        buf_add(&label, " ...");
    return buf_take(&label);
}

static Error *find_failure(const json_t *order, const json_t *report, const char *command, const char *memory_advice)
{
    int status = (int)doc_int(report, "status");
    if (doc_is(report, "killedFor", "memory"))
        return error_new(ERR_FAILED, "`%s` was killed at a peak of %s, over its memory limit of %s: %s", command,
                         plugin_memory_text(doc_int(report, "peak")).text,
                         plugin_amount_text(PLUGIN_MEMORY, doc_int(order, "memory")).text, memory_advice);
    if (doc_is(report, "killedFor", "timeout"))
        return error_new(ERR_FAILED, "`%s` timed out after running for %s%s", command,
                         duration_format(doc_int(order, "timeoutMs")).text,
                         doc_bool(order, "isRender") ? ": raise the plugin's resources.timeout if it needs longer"
                                                     : "");
    if (doc_is(report, "killedFor", "output"))
        return error_new(ERR_FAILED, "`%s` was killed for printing more than 100Mi of output", command);
    if (doc_get(report, "killedFor"))
        return error_new(ERR_UNAVAILABLE, "`%s` was stopped from outside before it finished", command);
    if (status > 128 && status < 128 + 32)
        return error_new(ERR_FAILED, "`%s` failed exit status %d (signal %d, %s)", command, status, status - 128,
                         strsignal(status - 128));
    if (status != 0)
        return error_new(ERR_FAILED, "`%s` failed exit status %d", command, status);
    if (doc_get(report, "badOutput"))
        return error_new(ERR_FAILED, "the output of `%s` is not manifests: %s", command, doc_str(report, "badOutput"));
    return NULL;
}

Error *order_report_error(const json_t *order, const json_t *report, const char *memory_advice)
{
    if (doc_get(report, "error"))
        return error_new(ERR_FAILED, "%.1000s", doc_str(report, "error"));
    AUTO_FREE char *command =
        command_label(json_array_get(doc_get(order, "commands"), (size_t)doc_int(report, "command")));
    Error *err = find_failure(order, report, command, memory_advice);
    if (!err || text_empty(doc_str(report, "stderr")))
        return err;
    AUTO(error_drop) Error *bare = err;
    AUTO_FREE char *safe = redact_quoted_input(str_of(doc_str(report, "stderr")));
    return error_new(bare->kind, "%s%s %s", bare->message,
                     doc_int(report, "status") && !doc_get(report, "killedFor") ? ":" : "; stderr:", safe);
}
