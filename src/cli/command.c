/* From argv to a running command, and from its result to an exit status. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/version.h"
#include "cli/flag_parse.h"
#include "cli/help.h"
#include "io/loop.h"
#include "io/pool.h"

/* How many of the leading arguments spell the command's name; 0 if they do not. */
static int words_matched(const Command *command, char **arguments)
{
    int count = 0;
    Str name = str_of(command->name);
    for (Str word; str_next(&name, ' ', &word); count++)
        if (!arguments[count] || !str_is(word, arguments[count]))
            return 0;
    return count;
}

/* A command's name wins over the program's, so that a role can start helpers of its own under any name. */
static const Command *choose(const Command *const *commands, const char *program, char ***arguments)
{
    for (const Command *const *command = commands; *command; command++) {
        int count = words_matched(*command, *arguments);
        *arguments += count;
        if (count > 0)
            return *command;
    }
    const char *role = getenv("ARGOCD_BINARY_NAME");
    role = text_empty(role) ? path_base(program) : role;
    for (; *commands; commands++)
        if ((*commands)->argocd_name && text_is((*commands)->argocd_name, role))
            return *commands;
    return NULL;
}

static bool is_help(const char *argument)
{
    return text_is(argument, "--help") || text_is(argument, "-h");
}

static bool asks_for_help(char **arguments)
{
    for (; *arguments && !text_is(*arguments, "--"); arguments++)
        if (is_help(*arguments))
            return true;
    return false;
}

static bool is_builtin(const char *word)
{
    return is_help(word) || (word && text_list_has("help,version,--version,completion,man", word));
}

static Error *unknown_command(const Command *const *commands, const char *typed)
{
    const char *best = NULL;
    for (; *commands; commands++)
        if ((*commands)->summary)
            suggest_nearest(typed, (*commands)->name, &best);
    suggest_nearest(typed, "completion", &best);
    suggest_nearest(typed, "version", &best);
    if (best)
        return error_new(ERR_USAGE, "unknown command \"%s\": did you mean `flotilla %s`?", typed, best);
    return error_new(ERR_USAGE, "unknown command \"%s\": see `flotilla --help`", typed);
}

static Error *run_builtin(const Command *const *commands, char **arguments, Buf *out)
{
    const char *word = arguments[0];
    if (!word) {
        AUTO(buf_drop) Buf overview = {0};
        help_overview(&overview, commands);
        fputs(buf_text(&overview), stderr);
        return error_new(ERR_USAGE, "%s", "");
    }
    char **rest = arguments + 1;
    const Command *topic = choose(commands, "", &rest);
    if (!is_builtin(word) && !asks_for_help(arguments))
        return unknown_command(commands, word);
    if (text_is(word, "completion"))
        return help_completion(out, commands, arguments[1]);
    if (text_is(word, "man"))
        help_man_page(out, commands);
    else if (text_list_has("version,--version", word))
        buf_add(out, "flotilla " FLOTILLA_VERSION " (works with Argo CD " ARGOCD_VERSION ")\n");
    else if (topic)
        help_command(out, topic);
    else
        help_overview(out, commands);
    return NULL;
}

typedef struct {
    const Command *command;
    void *options;
    StrList operands;
} Invocation;

static Error *invoke(void *user)
{
    Invocation *call = user;
    return call->command->run(call->options, &call->operands);
}

static void tune_process(void)
{
    /* An arena for each thread, and a threshold that grows with every large free, would each hold megabytes. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    mallopt(M_TRIM_THRESHOLD, MIB);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, 65536));
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static Error *run_command(const Command *command, char **arguments)
{
    AUTO(arena_drop) Arena arena = {0};
    Invocation call = {.command = command};
    Error *err = flags_parse(&arena, command, arguments, &call.options, &call.operands);
    if (!err) {
        tune_process();
        err = loop_main(invoke, &call);
        pool_stop();
    }
    strlist_drop(&call.operands);
    return err;
}

int command_main(const Command *const *commands, const Command *implied, int argc, char **argv)
{
    if (argc < 1)
        return 2;
    char **arguments = argv + 1;
    const Command *command = choose(commands, argv[0], &arguments);
    if (!command && !is_builtin(arguments[0]))
        command = implied;
    if (command && command->raw)
        return command->raw(argc - (int)(arguments - 1 - argv), arguments - 1);

    AUTO(buf_drop) Buf out = {0};
    AUTO(error_drop) Error *err = NULL;
    if (!command)
        err = run_builtin(commands, arguments, &out);
    else if (asks_for_help(arguments))
        help_command(&out, command);
    else
        err = run_command(command, arguments);

    fputs(buf_text(&out), stdout);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !err)
        err = error_new(ERR_FAILED, "could not write to standard output");
    if (err && *err->message)
        fprintf(stderr, "flotilla: %s\n", err->message);
    return !err ? 0 : err->kind == ERR_USAGE ? 2 : 1;
}
