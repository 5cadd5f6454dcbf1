/* The real command table, with nothing behind it.
 *   flags --describe   prints every command's flags as JSON
 *   flags ARGUMENTS    parses them as flotilla would, and runs nothing */
#include <stdio.h>

#include "base/doc.h"
#include "cli/flag_parse.h"

enum { MAX_COMMANDS = 64 };

static json_t *describe(const Command *command)
{
    static const char *const types[] = {
        [FLAG_BOOL] = "",     [FLAG_INT] = "N",           [FLAG_TEXT] = "TEXT",       [FLAG_LIST] = "LIST",
        [FLAG_SIZE] = "SIZE", [FLAG_IGNORED] = "ignored", [FLAG_REFUSED] = "refused", [FLAG_DURATION] = "DURATION"};
    json_t *flags = json_array();
    for (FlagIter it = flag_iter(command); flag_next(&it);) {
        const Flag *flag = it.flag;
        const char letter[] = {flag->letter, 0};
        json_array_append_new(flags, json_pack("{s:s?, s:s?, s:s, s:s, s:s?, s:s?, s:s?, s:s?}", "group",
                                               it.group->title, "name", flag->name, "letter", letter, "type",
                                               types[flag->type], "choices", flag->choices, "default", flag->fallback,
                                               "help", flag->help, "variable", flag->env));
    }
    return json_pack("{s:s, s:o}", "name", command->name, "flags", flags);
}

static Error *run_nothing(void *options, const StrList *operands)
{
    (void)options, (void)operands;
    return NULL;
}

static int inspect(const Command *const *commands, const Command *implied, int argc, char **argv)
{
    Command copies[MAX_COMMANDS];
    const Command *inert[MAX_COMMANDS + 1] = {0};
    json_auto_t *descriptions = json_array();
    for (size_t count = 0; *commands && count < MAX_COMMANDS; commands++) {
        if (!(*commands)->summary)
            continue;
        json_array_append_new(descriptions, describe(*commands));
        copies[count] = **commands;
        copies[count].run = run_nothing;
        inert[count] = &copies[count];
        count++;
    }
    if (argc == 2 && text_is(argv[1], "--describe"))
        return json_dumpf(descriptions, stdout, 0) != 0;
    return command_main(inert, implied, argc, argv);
}

/* The table is private to main(). */
#define command_main inspect
#include "cli/main.c" /* NOLINT(bugprone-suspicious-include) */
