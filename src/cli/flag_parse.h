/* Fills a command's options from its command line and the environment. */
#pragma once

#include "base/arena.h"
#include "cli/flags.h"

/* Visits the command's flags, then those that every command has:
 *   for (FlagIter it = flag_iter(command); flag_next(&it);) use(it.group, it.flag); */
typedef struct {
    const FlagGroup *group;
    const Flag *flag;
    bool common; /* the group is the one that every command has */
} FlagIter;
FlagIter flag_iter(const Command *command);
bool flag_next(FlagIter *it);

bool flag_takes_value(const Flag *flag);
/* Has a name, and does something. */
bool flag_is_listed(const Flag *flag);

/* Also configures the log. arguments ends with NULL and leaves out the command's name. The arena owns the options. */
MUST_USE Error *flags_parse(Arena *arena, const Command *command, char **arguments, void **options, StrList *operands);

/* Keeps in *best whichever candidate so far is nearest to the typed word, if any is near. */
void suggest_nearest(const char *typed, const char *candidate, const char **best);
