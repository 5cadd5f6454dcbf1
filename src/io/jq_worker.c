/* The child's side of io/jq.h. */
#include <jq.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"
#include "base/map.h"
#include "io/jq.h"

/* Compiling takes tens of milliseconds, and running takes far less. */
enum { MAX_KEPT_PROGRAMS = 64 };

static void on_out_of_memory(void *unused)
{
    (void)unused;
    _exit(FILTER_OUT_OF_MEMORY_STATUS);
}

static void limit_cpu(long ms)
{
    struct itimerval timer = {.it_value = {ms / 1000, ms % 1000 * 1000}};
    setitimer(ITIMER_PROF, &timer, NULL);
}

static bool limit_process(void)
{
    struct rlimit none = {0, 0};
    sigset_t no_signals;
    sigemptyset(&no_signals);
    sigprocmask(SIG_SETMASK, &no_signals, NULL);
    signal(SIGPROF, SIG_DFL);
    unsetenv("ASAN_OPTIONS");
    unsetenv("TSAN_OPTIONS");
    /* Counted from what is mapped already, which under a sanitizer is terabytes. */
    AUTO(buf_drop) Buf sizes = {0};
    if (error_discard(fs_read("/proc/self/statm", KIB, &sizes)))
        return false;
    rlim_t bytes = strtoull(buf_text(&sizes), NULL, 10) * (rlim_t)getpagesize() + FILTER_MEMORY_MIB * MIB;
    struct rlimit memory = {bytes, bytes};
    return setrlimit(RLIMIT_AS, &memory) == 0 && setrlimit(RLIMIT_CORE, &none) == 0;
}

static void note_first_error(void *user, jv message)
{
    Buf *note = user;
    if (note->len == 0 && jv_get_kind(message) == JV_KIND_STRING) {
        const char *text = jv_string_value(message);
        buf_append(note, (Str){text, strcspn(text, "\n")});
    }
    jv_free(message);
}

static void release_program(void *program)
{
    jq_state *state = program;
    jq_teardown(&state);
}

static jq_state *compiled(Map *programs, const char *text, Buf *problem)
{
    jq_state *state = map_get(programs, text);
    if (state)
        return state;
    state = jq_init();
    jq_set_nomem_handler(state, on_out_of_memory, NULL);
    jq_set_error_cb(state, note_first_error, problem);
    /* With no search path, modulemeta finds no file; without these attributes, libjq asserts. */
    jq_set_attr(state, jv_string("JQ_LIBRARY_PATH"), jv_array());
    jq_set_attr(state, jv_string("JQ_ORIGIN"), jv_string("/nonexistent"));
    jq_set_attr(state, jv_string("PROGRAM_ORIGIN"), jv_string("/nonexistent"));
    if (!jq_compile(state, text)) {
        jq_teardown(&state);
        return NULL;
    }
    if (map_count(programs) == MAX_KEPT_PROGRAMS)
        map_clear(programs, release_program);
    map_put(programs, text, state);
    return state;
}

/* jq's own message is not passed on: it quotes the input, which may be a Secret. */
static void evaluate(jq_state *state, const char *input)
{
    jq_start(state, jv_parse(input), 0);
    jv output = jq_next(state);
    jv next = jv_is_valid(output) ? jq_next(state) : jv_invalid();
    bool has_more = jv_is_valid(next) || jv_invalid_has_msg(jv_copy(next));
    if (jv_is_valid(output) && !has_more) {
        putchar(FILTER_OUTPUT);
        jv_dumpf(jv_copy(output), stdout, 0);
    } else {
        printf("%cthe jq program failed, or did not give exactly one output", FILTER_FAILED);
    }
    jv_free(output);
    jv_free(next);
}

int filter_serve(void)
{
    if (!limit_process())
        return 1;
    Map programs = {0};
    AUTO(buf_drop) Buf problem = {0};
    AUTO_FREE char *program_line = NULL;
    AUTO_FREE char *input_line = NULL;
    size_t program_room = 0, input_room = 0;
    while (getline(&program_line, &program_room, stdin) > 0 && getline(&input_line, &input_room, stdin) > 0) {
        json_auto_t *program = doc_load(str_of(program_line));
        buf_drop(&problem);
        limit_cpu(FILTER_CPU_MS);
        jq_state *state = compiled(&programs, doc_str(program, ""), &problem);
        limit_cpu(FILTER_CPU_MS);
        if (state)
            evaluate(state, input_line);
        else
            printf("%c%.500s", FILTER_UNCOMPILABLE, buf_text(&problem));
        limit_cpu(0);
        putchar('\n');
        fflush(stdout);
    }
    map_clear(&programs, release_program);
    return 0;
}
