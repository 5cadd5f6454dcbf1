#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/yaml.h"
#include "render/jsonnet.h"

typedef void Bind(void *vm, const char *name, const char *value);

typedef struct {
    void *library, *vm;
    const json_t *libs;
    char *(*allocate)(void *vm, char *block, size_t size);
} Evaluator;

/* Exit handlers would only spend time on memory that is about to go. */
__attribute__((noreturn)) static void fail(const char *reason)
{
    (void)fputs(reason, stderr);
    _exit(JSONNET_PROGRAM_FAILED);
}

static void *symbol(const Evaluator *evaluator, const char *name)
{
    void *address = dlsym(evaluator->library, name);
    if (!address)
        fail(dlerror());
    return address;
}

/* On top of what is mapped already, which under a sanitizer is terabytes. */
static void limit_resources(void)
{
    AUTO(buf_drop) Buf status = {0};
    const char *line =
        error_discard(fs_read("/proc/self/status", MIB, &status)) ? NULL : strstr(buf_text(&status), "VmData:");
    rlim_t bytes = (line ? strtoull(line + strlen("VmData:"), NULL, 10) * KIB : 0) + JSONNET_MAX_MEMORY;
    struct rlimit inherited;
    if (getrlimit(RLIMIT_DATA, &inherited) == 0)
        bytes = MIN(bytes, inherited.rlim_cur);
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}) != 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) != 0)
        fail("cannot limit the memory of the Jsonnet evaluator");
}

static char *hand_over(const Evaluator *evaluator, Str text)
{
    char *copy = evaluator->allocate(evaluator->vm, NULL, text.len + 1);
    if (text.len > 0)
        memcpy(copy, text.ptr, text.len);
    copy[text.len] = '\0';
    return copy;
}

/* Beside the importer, then in the libraries from the last to the first, as go-jsonnet searches. */
static bool find_import(const Evaluator *evaluator, const char *base, const char *name, char **found_at, Buf *contents)
{
    size_t count = json_array_size(evaluator->libs);
    for (size_t i = 0; name[0] != '/' && i <= count; i++) {
        const char *dir = i == 0 ? base : json_string_value(json_array_get(evaluator->libs, count - i));
        AUTO_FREE char *path = path_join(text_empty(dir) ? "." : dir, name);
        if (!path_escapes(path) && !error_discard(fs_read(path, RENDER_MAX_BYTES, contents))) {
            *found_at = hand_over(evaluator, str_of(path));
            return true;
        }
    }
    buf_drop(contents);
    buf_add(contents, "no match in the repository, locally or in the Jsonnet library paths");
    return false;
}

static int import_file(void *user, const char *base, const char *name, char **found_at, char **data, size_t *size)
{
    AUTO(buf_drop) Buf contents = {0};
    bool found = find_import(user, base, name, found_at, &contents);
    *data = hand_over(user, buf_view(&contents));
    *size = contents.len;
    return !found;
}

static void bind_variables(const Evaluator *evaluator, const json_t *variables, const char *as_text,
                           const char *as_code)
{
    DOC_EACH(variable, variables) {
        Bind *bind = symbol(evaluator, doc_bool(variable, "code") ? as_code : as_text);
        bind(evaluator->vm, doc_str(variable, "name"), doc_str(variable, "value"));
    }
}

static void start_evaluator(Evaluator *evaluator, const json_t *settings)
{
    evaluator->library = dlopen(doc_str(settings, "library.path"), RTLD_NOW);
    if (!evaluator->library)
        fail(dlerror());
    void *(*make)(void) = symbol(evaluator, "jsonnet_make");
    void (*on_import)(void *vm, void *callback, void *user) = symbol(evaluator, "jsonnet_import_callback");
    evaluator->allocate = symbol(evaluator, "jsonnet_realloc");
    evaluator->vm = make();
    evaluator->libs = doc_get(settings, "libs");
    on_import(evaluator->vm, (void *)import_file, evaluator);
    bind_variables(evaluator, doc_get(settings, "extVars"), "jsonnet_ext_var", "jsonnet_ext_code");
    bind_variables(evaluator, doc_get(settings, "tlas"), "jsonnet_tla_var", "jsonnet_tla_code");
}

int jsonnet_worker_main(int argc, char **argv)
{
    json_t *settings = argc == 2 ? json_loadf(stdin, 0, NULL) : NULL;
    if (!settings)
        fail("this command is for Flotilla's own use\n");
    Evaluator evaluator = {0};
    start_evaluator(&evaluator, settings);
    limit_resources();

    Buf raw = {0}, decoded = {0};
    Str program = {0};
    Error *err = fs_read(argv[1], RENDER_MAX_BYTES, &raw);
    if (err || (err = text_to_utf8(buf_view(&raw), &decoded, &program)))
        fail(err->message);
    /* The library would take it for the end of the program. */
    if (memchr(program.ptr, '\0', program.len))
        fail("it holds a NUL byte; save it as UTF-8 text");
    char *(*evaluate)(void *vm, const char *name, const char *text, int *failed) =
        symbol(&evaluator, "jsonnet_evaluate_snippet");
    int failed = 0;
    const char *output = evaluate(evaluator.vm, argv[1], str_dup(program), &failed);
    if (failed)
        fail(output);
    _exit(error_discard(fd_write_all(STDOUT_FILENO, str_of(output))));
}
