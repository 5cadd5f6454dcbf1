#include "cli/help.h"

#include "base/version.h"
#include "cli/flag_parse.h"

#define TAGLINE "a GitOps engine that replaces Argo CD's controller, repo-server and plugin sidecar"
#define ENVIRONMENT_NOTE "Every flag can also be set as a variable: --cache-dir is FLOTILLA_CACHE_DIR."

static const char *value_name(const Flag *flag)
{
    static const char *const names[] = {
        [FLAG_BOOL] = "",    [FLAG_INT] = "N", [FLAG_TEXT] = "TEXT", [FLAG_LIST] = "LIST", [FLAG_DURATION] = "DURATION",
        [FLAG_SIZE] = "SIZE"};
    return flag->choices ? flag->choices : names[flag->type];
}

static char *flag_synopsis(const Flag *flag)
{
    Buf out = {0};
    if (flag->letter)
        buf_printf(&out, "-%c, ", flag->letter);
    buf_printf(&out, "--%s%s%s", flag->name, flag_takes_value(flag) ? " " : "", value_name(flag));
    return buf_take(&out);
}

static char *flag_description(const Flag *flag)
{
    if (text_empty(flag->fallback) || text_is(flag->fallback, "false") || text_is(flag->fallback, "0"))
        return text_dup(flag->help);
    return text_printf("%s (default %s)", flag->help, flag->fallback);
}

void help_overview(Buf *out, const Command *const *commands)
{
    buf_add(out, "Flotilla is " TAGLINE ".\n\nUsage: flotilla COMMAND [FLAGS]\n\nCommands:\n");
    for (; *commands; commands++)
        if ((*commands)->summary)
            buf_printf(out, "  %-13s %s\n", (*commands)->name, (*commands)->summary);
    buf_add(out, "  completion    Print a completion script for bash or zsh\n"
                 "  man           Print the manual page\n"
                 "  version       Print the version\n\n"
                 "`flotilla COMMAND --help` shows a command's flags and examples.\n");
}

static void write_usage(Buf *out, const Command *command)
{
    buf_printf(out, "flotilla %s%s%s [FLAGS]\n", command->name, text_empty(command->operands) ? "" : " ",
               command->operands ? command->operands : "");
}

void help_command(Buf *out, const Command *command)
{
    enum { COLUMN = 34 };
    buf_printf(out, "%s\n\nUsage: ", command->summary ? command->summary : command->name);
    write_usage(out, command);
    Str examples = str_of(command->examples);
    buf_add(out, examples.len > 0 ? "\nExamples:\n" : "");
    for (Str line; str_next(&examples, '\n', &line);)
        buf_printf(out, "  " STR_FMT "\n", STR_ARG(str_trim(line)));

    const char *title = "";
    for (FlagIter it = flag_iter(command); flag_next(&it);) {
        if (!flag_is_listed(it.flag))
            continue;
        const char *group_title = it.group->title ? it.group->title : "Flags";
        if (!text_is(title, group_title))
            buf_printf(out, "\n%s:\n", title = group_title);
        AUTO_FREE char *synopsis = flag_synopsis(it.flag);
        AUTO_FREE char *description = flag_description(it.flag);
        if (strlen(synopsis) > COLUMN)
            buf_printf(out, "  %s\n  %*s %s\n", synopsis, COLUMN, "", description);
        else
            buf_printf(out, "  %-*s %s\n", COLUMN, synopsis, description);
    }
    buf_add(out, "\n" ENVIRONMENT_NOTE "\n");
}

static void write_roff(Buf *out, const char *request, const char *text)
{
    buf_printf(out, "%s\n\\&", request);
    for (const char *c = text; *c; c++) {
        buf_add(out, *c == '-' ? "\\" : "");
        buf_add_char(out, *c);
        buf_add(out, *c == '\\' ? "e" : *c == '\n' && c[1] ? "\\&" : "");
    }
    buf_add(out, text_ends(text, "\n") ? "" : "\n");
}

void help_man_page(Buf *out, const Command *const *commands)
{
    buf_add(out, ".TH FLOTILLA 1 \"\" \"Flotilla " FLOTILLA_VERSION "\"\n.SH NAME\nflotilla \\- " TAGLINE
                 "\n.SH SYNOPSIS\n.B flotilla\n.I COMMAND\n[\\fIFLAGS\\fR]\n.SH COMMANDS\n");
    for (; *commands; commands++) {
        const Command *command = *commands;
        if (!command->summary)
            continue;
        buf_add(out, ".SS ");
        write_usage(out, command);
        write_roff(out, ".PP", command->summary);
        if (command->examples) {
            write_roff(out, ".PP\n.EX", command->examples);
            buf_add(out, ".EE\n");
        }
        for (FlagIter it = flag_iter(command); flag_next(&it);)
            if (flag_is_listed(it.flag)) {
                AUTO_FREE char *synopsis = flag_synopsis(it.flag);
                AUTO_FREE char *description = flag_description(it.flag);
                write_roff(out, ".TP\n.B", synopsis);
                write_roff(out, ".br", description);
            }
    }
    write_roff(out, ".SH ENVIRONMENT", ENVIRONMENT_NOTE);
    write_roff(out, ".SH EXIT STATUS", "0 on success, 1 on failure, 2 on wrong usage.");
}

static void write_completion_cases(Buf *out, const Command *command)
{
    Str first, second;
    if (str_cut(str_of(command->name), ' ', &first, &second))
        buf_printf(out, "    '2 " STR_FMT " '*) words='" STR_FMT "' ;;\n", STR_ARG(first), STR_ARG(second));
    for (FlagIter it = flag_iter(command); flag_next(&it);) {
        if (!flag_is_listed(it.flag) || !it.flag->choices)
            continue;
        AUTO(strlist_drop) StrList choices = strlist_split(str_of(it.flag->choices), '|');
        AUTO_FREE char *words = strlist_join(&choices, " ");
        buf_printf(out, "    *' " STR_FMT " --%s '*", STR_ARG(first), it.flag->name);
        if (it.flag->letter)
            buf_printf(out, " | *' " STR_FMT " -%c '*", STR_ARG(first), it.flag->letter);
        buf_printf(out, ") words='%s' ;;\n", words);
    }
    buf_printf(out, "    *' " STR_FMT " '*' -'*) words='--help", STR_ARG(first));
    for (FlagIter it = flag_iter(command); flag_next(&it);)
        if (flag_is_listed(it.flag))
            buf_printf(out, " --%s", it.flag->name);
    buf_add(out, "' ;;\n");
    if (text_starts(command->operands, "APP"))
        buf_printf(out, "    *' %s '[!-]*' '*) words=$(_flotilla_applications) ;;\n", command->name);
}

Error *help_completion(Buf *out, const Command *const *commands, const char *shell)
{
    bool zsh = text_is(shell, "zsh");
    if (!zsh && !text_is(shell, "bash"))
        return error_new(ERR_USAGE, "usage: flotilla completion bash|zsh");
    buf_add(out, zsh ? "#compdef flotilla\nautoload -U +X bashcompinit && bashcompinit\n" : "");
    buf_add(out, "_flotilla_applications() {\n"
                 "    local i flags=()\n"
                 "    for ((i = 2; i < COMP_CWORD - 1; i++)); do\n"
                 "        case ${COMP_WORDS[i]} in\n"
                 "        -n | --namespace | --context | --kubeconfig) flags+=(\"${COMP_WORDS[i]}\" \"${COMP_WORDS[i + "
                 "1]}\") ;;\n"
                 "        esac\n"
                 "    done\n"
                 "    flotilla status -o name --request-timeout 2s \"${flags[@]}\" 2>/dev/null\n"
                 "}\n"
                 "_flotilla_words() {\n"
                 "    local typed=${COMP_WORDS[COMP_CWORD]} words=\n"
                 "    case \"$COMP_CWORD ${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD - 1]} $typed\" in\n"
                 "    '1 '*) words='completion help man version");
    for (const Command *const *command = commands; *command; command++)
        if ((*command)->summary)
            buf_printf(out, " %.*s", (int)strcspn((*command)->name, " "), (*command)->name);
    buf_add(out, "' ;;\n    '2 completion '*) words='bash zsh' ;;\n");
    for (; *commands; commands++)
        if ((*commands)->summary)
            write_completion_cases(out, *commands);
    buf_add(out, "    esac\n"
                 "    COMPREPLY=($(compgen -W \"$words\" -- \"$typed\"))\n"
                 "}\n"
                 "complete -o default -F _flotilla_words flotilla\n");
    return NULL;
}
