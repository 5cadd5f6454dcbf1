#include "cli/flag_parse.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "model/quantity.h"

typedef struct {
    const char *level, *format;
} LogOptions;

static const Flag log_flags[] = {
    {"loglevel", FLAG_TEXT, offsetof(LogOptions, level), NULL,
     "Least level to log: debug, info (default), warn or error"},
    {"logformat", FLAG_TEXT, offsetof(LogOptions, format), NULL,
     "text or json; json is the default under Argo CD's names"},
    {0},
};
static const FlagGroup common_groups[] = {{"Logging", log_flags}, {0}};

typedef struct {
    const Flag *flag;
    const char *value;
} Given;

typedef struct {
    Arena *arena;
    const Command *command;
    VEC(Given) given;
    StrList ignored;
} Parser;

static void parser_drop(Parser *parser)
{
    vec_drop(&parser->given);
    strlist_drop(&parser->ignored);
}

FlagIter flag_iter(const Command *command)
{
    return command->groups ? (FlagIter){.group = command->groups} : (FlagIter){.group = common_groups, .common = true};
}

bool flag_next(FlagIter *it)
{
    it->flag = it->flag ? it->flag + 1 : it->group->rows;
    while (!it->flag || (!it->flag->name && !it->flag->env)) {
        if (it->common)
            return false;
        if (it->group->rows)
            it->group++;
        if (!it->group->rows)
            *it = (FlagIter){.group = common_groups, .common = true};
        it->flag = it->group->rows;
    }
    return true;
}

static bool flag_is_inert(const Flag *flag)
{
    return flag->type == FLAG_IGNORED || flag->type == FLAG_REFUSED;
}

bool flag_takes_value(const Flag *flag)
{
    if (flag_is_inert(flag))
        return !text_is(flag->fallback, "true") && !text_is(flag->fallback, "false");
    return flag->type != FLAG_BOOL;
}

bool flag_is_listed(const Flag *flag)
{
    return flag->name && !flag_is_inert(flag);
}

void suggest_nearest(const char *typed, const char *candidate, const char **best)
{
    size_t distance = text_distance(typed, candidate);
    bool near = distance <= 1 + strlen(typed) / 4 || (strlen(typed) > 3 && text_starts(candidate, typed));
    if (near && (!*best || distance < text_distance(typed, *best)))
        *best = candidate;
}

static const Flag *find_flag(const Command *command, Str name, char letter)
{
    for (FlagIter it = flag_iter(command); flag_next(&it);)
        if (letter ? it.flag->letter == letter : it.flag->name && str_is(name, it.flag->name))
            return it.flag;
    return NULL;
}

static Error *unknown_flag(const Command *command, const char *argument)
{
    /* The value may be a secret. */
    AUTO_FREE char *typed = str_dup((Str){argument, strcspn(argument, "=")});
    const char *best = NULL;
    for (FlagIter it = flag_iter(command); flag_next(&it);)
        if (flag_is_listed(it.flag))
            suggest_nearest(typed + strspn(typed, "-"), it.flag->name, &best);
    if (best)
        return error_new(ERR_USAGE, "unknown flag %s: did you mean --%s?", typed, best);
    return error_new(ERR_USAGE, "unknown flag %s: see `flotilla %s --help`", typed, command->name);
}

static Error *read_arguments(Parser *parser, char **arguments, StrList *operands)
{
    for (bool flags_ended = false; *arguments; arguments++) {
        const char *argument = *arguments, *value = NULL;
        const Flag *flag = NULL;
        if (flags_ended || argument[0] != '-' || !argument[1]) {
            strlist_add(operands, argument);
            continue;
        }
        flags_ended = text_is(argument, "--");
        if (flags_ended)
            continue;
        if (argument[1] == '-') {
            Str name, rest;
            value = str_cut(str_of(argument + 2), '=', &name, &rest) ? rest.ptr : NULL;
            flag = find_flag(parser->command, name, 0);
        } else {
            flag = find_flag(parser->command, STR(""), argument[1]);
            value = argument[2] ? argument + 2 + (argument[2] == '=') : NULL;
        }
        if (!flag)
            return unknown_flag(parser->command, argument);
        if (!value && flag_takes_value(flag) && !(value = *++arguments))
            return error_new(ERR_USAGE, "--%s needs a value", flag->name);
        vec_push(&parser->given, (Given){flag, value ? value : "true"});
    }
    return NULL;
}

static bool parse_bool(const char *text, bool *out)
{
    *out = strcasecmp(text, "true") == 0;
    return *out || strcasecmp(text, "false") == 0 || str_to_bool(str_of(text), out);
}

static bool parse_duration(const char *text, int64_t *ms)
{
    int64_t seconds = 0;
    AUTO_FREE char *with_unit = text_printf("%s%s", text, str_to_int(str_of(text), &seconds) ? "s" : "");
    return duration_parse_setting(str_of(with_unit), ms) && *ms >= 0;
}

static bool parse_size(const char *text, int64_t *bytes)
{
    Quantity quantity;
    /* "100m" is a tenth of a byte, which nobody means. */
    if (text_ends(text, "m") || !quantity_parse(str_of(text), &quantity))
        return false;
    *bytes = quantity_units(quantity);
    return *bytes >= 0;
}

static bool is_default(const Flag *flag, const char *value)
{
    bool a = false, b = false;
    int64_t x = 0, y = 0;
    const char *fallback = flag->fallback ? flag->fallback : "";
    return text_is(value, fallback) || (parse_bool(value, &a) && parse_bool(fallback, &b) && a == b) ||
           (parse_duration(value, &x) && parse_duration(fallback, &y) && x == y);
}

static void release_list(void *list)
{
    strlist_drop(list);
}

/* origin is the flag or variable that the value came from. */
static Error *store(Parser *parser, const Flag *flag, void *field, const char *origin, const char *value)
{
    const char *expected = NULL;
    switch (flag->type) {
    case FLAG_BOOL:
        expected = parse_bool(value, field) ? NULL : "true or false";
        break;
    case FLAG_INT:
        expected = str_to_int(str_of(value), field) && *(int64_t *)field >= 0 ? NULL : "a whole number, 0 or more";
        break;
    case FLAG_DURATION:
        expected = parse_duration(value, field) ? NULL : "a duration such as 30s or 5m";
        break;
    case FLAG_SIZE:
        expected = parse_size(value, field) ? NULL : "a size such as 512Mi or 2Gi";
        break;
    case FLAG_TEXT: {
        AUTO(strlist_drop) StrList choices = strlist_split(str_of(flag->choices), '|');
        if (choices.len > 0 && !strlist_has(&choices, value))
            expected = arena_printf(parser->arena, "one of %s", flag->choices);
        *(const char **)field = value;
        break;
    }
    case FLAG_LIST: {
        AUTO(strlist_drop)
        StrList items = flag->separator == '\n'
                            ? strlist_of(value)
                            : strlist_split(str_of(value), (char)(flag->separator ? flag->separator : ','));
        strlist_extend(field, &items);
        break;
    }
    case FLAG_IGNORED:
        if (*origin)
            strlist_add(&parser->ignored, origin);
        break;
    case FLAG_REFUSED:
        if (!is_default(flag, value))
            return error_new(ERR_USAGE, "%s is not supported: %s", origin, flag->help);
        break;
    }
    return expected ? error_new(ERR_USAGE, "%s: \"%s\" is not %s", origin, value, expected) : NULL;
}

static char *variable_name(Arena *arena, const char *prefix, const char *flag_name)
{
    char *name = arena_printf(arena, "%s%s", prefix, flag_name);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return name;
}

static Error *settle(Parser *parser, const Flag *flag, void *field, const char *env)
{
    if (flag->type == FLAG_TEXT)
        *(const char **)field = "";
    if (flag->type == FLAG_LIST)
        arena_defer(parser->arena, release_list, field);
    bool found = false;
    for (size_t i = 0; i < parser->given.len; i++)
        if (parser->given.items[i].flag == flag) {
            found = true;
            TRY(store(parser, flag, field, arena_printf(parser->arena, "--%s", flag->name),
                      parser->given.items[i].value));
        }
    const char *variables[] = {flag->name ? variable_name(parser->arena, "FLOTILLA_", flag->name) : NULL, env};
    for (size_t i = 0; !found && i < COUNT(variables); i++) {
        const char *value = variables[i] ? getenv(variables[i]) : NULL;
        /* Kubernetes sets FLOTILLA_METRICS_PORT=tcp://... in every Pod beside a Service named flotilla-metrics. */
        if (!text_empty(value) && !text_starts(value, "tcp://"))
            return store(parser, flag, field, variables[i], value);
    }
    return found || text_empty(flag->fallback) ? NULL : store(parser, flag, field, "", flag->fallback);
}

static bool runs_under_argocd_name(void)
{
    const char *name = getenv("ARGOCD_BINARY_NAME");
    return text_starts(text_empty(name) ? program_invocation_short_name : name, "argocd");
}

Error *flags_parse(Arena *arena, const Command *command, char **arguments, void **options, StrList *operands)
{
    AUTO(parser_drop) Parser parser = {.arena = arena, .command = command};
    TRY(read_arguments(&parser, arguments, operands));
    if (operands->len > command->max_operands)
        return error_new(ERR_USAGE, "unexpected argument \"%s\": see `flotilla %s --help`",
                         operands->items[command->max_operands], command->name);
    if (operands->len < command->min_operands)
        return error_new(ERR_USAGE, "missing argument; usage: flotilla %s %s", command->name, command->operands);

    LogOptions logging = {"", ""};
    char *fields = arena_new(arena, 1, command->options_size);
    for (FlagIter it = flag_iter(command); flag_next(&it);) {
        char *field = (it.common ? (char *)&logging : fields) + it.group->offset + it.flag->offset;
        bool prefixed = it.common && command->env_prefix;
        TRY(settle(&parser, it.flag, field,
                   prefixed ? variable_name(arena, command->env_prefix, it.flag->name) : it.flag->env));
    }
    const char *default_format = runs_under_argocd_name() ? "json" : "text";
    TRY(log_configure(*logging.level ? logging.level : "info", *logging.format ? logging.format : default_format));
    strlist_sort_unique(&parser.ignored);
    for (size_t i = 0; i < parser.ignored.len; i++)
        log_info("%s has no effect in Flotilla", parser.ignored.items[i]);
    *options = fields;
    return NULL;
}
