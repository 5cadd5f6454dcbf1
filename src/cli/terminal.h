/* Output for people: colour, tables, progress and --watch. */
#pragma once

#include "base/doc.h"

typedef enum { INK_PLAIN, INK_BOLD, INK_RED, INK_GREEN, INK_YELLOW, INK_CYAN } Ink;

/* Appends text, coloured if standard output is a terminal and NO_COLOR is not set. Control characters become spaces, so
 * that a name or a message cannot steer the terminal or start a line. */
void terminal_add(Buf *out, Ink ink, Str text);
void terminal_line(Buf *out, Ink ink, const char *format, ...) PRINTF_LIKE(3, 4);
/* For a sync or health status. */
Ink terminal_ink_of_status(const char *status);
/* A commit is cut short, and any other revision is not. */
Str terminal_revision(const char *revision);
/* Those of status.sync, a syncResult or an entry of the history, with commas. Released with free(). */
char *terminal_revisions(const json_t *holder);
/* rows is an array of arrays of strings, with the titles first. A cell that is a status gets its colour. */
void terminal_table(Buf *out, const json_t *rows);
void terminal_json(Buf *out, const json_t *value);
MUST_USE Error *terminal_print(const Buf *text);

/* Prints what write gives. With watch it goes on for ever, through outages, and prints again at each change: in place
 * of the last on a terminal, unless it is JSON. Waits. */
typedef Error *TerminalWriter(void *user, Buf *out);
MUST_USE Error *terminal_report(TerminalWriter *write, void *user, bool watch, bool json);

/* Shows on standard error what is taking so long, if that is a terminal. Nothing shows in the first second. */
typedef struct Progress Progress;
Progress *progress_start(const char *format, ...) PRINTF_LIKE(1, 2);
void progress_drop(Progress **handle);
