/* Everything that is printed from the command tables. commands ends with NULL. */
#pragma once

#include "cli/flags.h"

void help_overview(Buf *out, const Command *const *commands);
void help_command(Buf *out, const Command *command);
void help_man_page(Buf *out, const Command *const *commands);
/* shell: bash or zsh. */
MUST_USE Error *help_completion(Buf *out, const Command *const *commands, const char *shell);
