#include "cli/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "io/loop.h"
#include "io/task.h"
#include "model/app_view.h"
#include "model/repository.h"

#define CLEAR_SCREEN "\033[H\033[2J"
#define CLEAR_LINE "\r\033[K"
enum { WATCH_MS = 1000, MAX_COLUMNS = 8, SHORT_COMMIT = 7 };

static bool is_terminal(int fd)
{
    return isatty(fd) && !text_is(getenv("TERM"), "dumb");
}

void terminal_add(Buf *out, Ink ink, Str text)
{
    static const int codes[] = {[INK_BOLD] = 1, [INK_RED] = 31, [INK_GREEN] = 32, [INK_YELLOW] = 33, [INK_CYAN] = 36};
    bool coloured = ink != INK_PLAIN && text_empty(getenv("NO_COLOR")) && is_terminal(STDOUT_FILENO);
    if (coloured)
        buf_printf(out, "\033[%dm", codes[ink]);
    const unsigned char *bytes = (const unsigned char *)text.ptr;
    for (size_t i = 0; i < text.len; i++) {
        bool is_c1 = bytes[i] == 0xc2 && i + 1 < text.len && bytes[i + 1] < 0xa0;
        i += is_c1;
        if (is_c1 || bytes[i] < ' ' || bytes[i] == 0x7f)
            buf_add_char(out, ' ');
        else
            buf_add_char(out, text.ptr[i]);
    }
    buf_add(out, coloured ? "\033[0m" : "");
}

void terminal_line(Buf *out, Ink ink, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *line = text_vprintf(format, args);
    va_end(args);
    terminal_add(out, ink, str_of(line));
    buf_add_char(out, '\n');
}

Ink terminal_ink_of_status(const char *status)
{
    static const struct {
        const char *statuses;
        Ink ink;
    } inks[] = {{"Synced,Healthy", INK_GREEN},
                {"OutOfSync,Missing,Suspended,Unknown", INK_YELLOW},
                {"Progressing", INK_CYAN},
                {"Degraded", INK_RED}};
    for (size_t i = 0; i < COUNT(inks); i++)
        if (text_list_has(inks[i].statuses, status))
            return inks[i].ink;
    return INK_PLAIN;
}

Str terminal_revision(const char *revision)
{
    return (Str){revision, revision_is_commit(revision) ? SHORT_COMMIT : strlen(revision)};
}

char *terminal_revisions(const json_t *holder)
{
    json_auto_t *revisions = revisions_of(holder);
    Buf text = {0};
    DOC_EACH(revision, revisions) {
        buf_add(&text, revision_index > 0 ? "," : "");
        buf_append(&text, terminal_revision(doc_str(revision, "")));
    }
    return buf_take(&text);
}

void terminal_table(Buf *out, const json_t *rows)
{
    size_t widths[MAX_COLUMNS] = {0};
    DOC_EACH(row, rows)
        for (size_t i = 0; i < MAX_COLUMNS; i++)
            widths[i] = MAX(widths[i], json_string_length(json_array_get(row, i)));
    DOC_EACH(row, rows) {
        size_t gap = 0;
        for (size_t i = 0; i < MAX_COLUMNS; i++) {
            const char *cell = doc_str(json_array_get(row, i), "");
            if (*cell) {
                buf_printf(out, "%*s", (int)gap, "");
                terminal_add(out, row_index == 0 ? INK_BOLD : terminal_ink_of_status(cell), str_of(cell));
                gap = 0;
            }
            gap += widths[i] - strlen(cell) + 2;
        }
        buf_add_char(out, '\n');
    }
}

void terminal_json(Buf *out, const json_t *value)
{
    doc_write_pretty(out, value);
    buf_add_char(out, '\n');
}

Error *terminal_print(const Buf *text)
{
    return fputs(buf_text(text), stdout) < 0 || fflush(stdout) ? error_errno("writing the output") : NULL;
}

Error *terminal_report(TerminalWriter *write, void *user, bool watch, bool json)
{
    AUTO_FREE char *shown = NULL;
    for (bool in_outage = false;;) {
        AUTO(buf_drop) Buf text = {0};
        AUTO(error_drop) Error *err = write(user, &text);
        if (err && !(shown && (err->kind == ERR_UNAVAILABLE || err->kind == ERR_TIMEOUT)))
            return MOVE(err);
        if (err && !in_outage)
            log_warn("still watching: %s", err->message);
        if (!err && (in_outage || !shown || !text_is(shown, buf_text(&text)))) {
            if (watch && !json)
                fputs(is_terminal(STDOUT_FILENO) ? CLEAR_SCREEN : shown ? "\n" : "", stdout);
            TRY(terminal_print(&text));
            text_set(&shown, buf_text(&text));
        }
        in_outage = err != NULL;
        if (!watch)
            return NULL;
        TRY(task_sleep(WATCH_MS));
    }
}

struct Progress {
    char *what;
    int64_t since_ms;
    Timer *timer;
    bool shown;
};

static void show_progress(void *user)
{
    Progress *progress = user;
    AUTO(buf_drop) Buf line = {0};
    terminal_add(&line, INK_PLAIN, str_of(progress->what));
    buf_printf(&line, "... %llds", (long long)((clock_ms() - progress->since_ms) / SECOND_MS));
    /* A line that wraps could not be erased. */
    struct winsize size = {0};
    int width = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
    fprintf(stderr, CLEAR_LINE "%.*s\r", width, buf_text(&line));
    progress->shown = true;
    timer_start(progress->timer, SECOND_MS);
}

Progress *progress_start(const char *format, ...)
{
    if (!is_terminal(STDERR_FILENO))
        return NULL;
    va_list args;
    va_start(args, format);
    Progress *progress = NEW(Progress);
    *progress = (Progress){text_vprintf(format, args), clock_ms(), timer_new(show_progress, progress)};
    va_end(args);
    timer_start(progress->timer, SECOND_MS);
    return progress;
}

void progress_drop(Progress **handle)
{
    Progress *progress = MOVE(*handle);
    if (!progress)
        return;
    fputs(progress->shown ? CLEAR_LINE : "", stderr);
    timer_drop(&progress->timer);
    free(progress->what);
    free(progress);
}
