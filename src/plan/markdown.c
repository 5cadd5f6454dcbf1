#include "plan/markdown.h"

/* Each part has a share of its own, so that a long table cannot crowd out a warning, nor one diff all others. */
enum { TABLE_BYTES = 12000, SECTIONS_BYTES = 22000, DIFF_BYTES = 8000, NAMES_BYTES = 6000, LINE_BYTES = 1000 };
enum { FRAME_BYTES = 400 }; /* for the markup around a block, and the note about what was left out */

/* One line, cut between characters, with nothing in it that a reader could take for a line's end. */
static void add_line(Buf *out, Str line)
{
    size_t length = MIN(line.len, LINE_BYTES);
    while (length < line.len && length > 0 && (line.ptr[length] & 0xc0) == 0x80)
        length--;
    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)line.ptr[i] < ' ')
            buf_add_char(out, ' ');
        else
            buf_add_char(out, line.ptr[i]);
    }
    buf_add(out, length < line.len ? "..." : "");
}

static size_t longest_run_of_backticks(Str text)
{
    size_t longest = 0;
    for (size_t i = 0, run = 0; i < text.len; i++) {
        run = text.ptr[i] == '`' ? run + 1 : 0;
        longest = MAX(longest, run);
    }
    return longest;
}

/* A code block of about `room` bytes at most, whose fence is longer than any in the text. */
static void add_block(Buf *out, const char *language, Str text, size_t room)
{
    AUTO(buf_drop) Buf body = {0};
    size_t left_out = 0, fence = 3;
    for (Str line; str_next(&text, '\n', &line);) {
        size_t before = body.len;
        if (left_out == 0)
            add_line(&body, line);
        size_t needed = MAX(fence, longest_run_of_backticks((Str){buf_text(&body) + before, body.len - before}) + 1);
        if (left_out > 0 || body.len + 1 + 2 * needed > room) {
            if (body.len > before)
                buf_resize(&body, before);
            left_out++;
        } else {
            buf_add_char(&body, '\n');
            fence = needed;
        }
    }
    AUTO(buf_drop) Buf ticks = {0};
    while (ticks.len < fence)
        buf_add_char(&ticks, '`');
    buf_printf(out, "%s%s\n%s%s\n", buf_text(&ticks), language, buf_text(&body), buf_text(&ticks));
    if (left_out > 0)
        buf_printf(out, "\n%zu more lines are left out.\n", left_out);
}

static void add_list(Buf *out, const json_t *lines, size_t room)
{
    AUTO(strlist_drop) StrList list = doc_to_strlist(lines);
    AUTO_FREE char *text = strlist_join(&list, "\n");
    add_block(out, "text", str_of(text), room);
}

/* For a table or a title, where no fence can stand: what no valid name holds becomes a question mark. */
static void add_name(Buf *out, const char *name)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-./ ()";
    enum { LONGEST = 120 };
    for (size_t i = 0; name[i] && i < LONGEST; i++)
        buf_printf(out, "%c", strchr(plain, name[i]) ? name[i] : '?');
}

static void add_table(Buf *out, const json_t *rows)
{
    size_t start = out->len;
    if (json_array_size(rows) > 0)
        buf_add(out, "\n| Application | Action | Create | Update | Prune |\n| --- | --- | ---: | ---: | ---: |\n");
    DOC_EACH(row, rows) {
        if (out->len - start > TABLE_BYTES) {
            buf_printf(out, "| and %zu more | | | | |\n", json_array_size(rows) - row_index);
            return;
        }
        DOC_EACH(cell, row) {
            buf_add(out, cell_index == 0 ? "| `" : " ");
            add_name(out, doc_str(cell, ""));
            buf_add(out, cell_index == 0 ? "` |" : " |");
        }
        buf_add_char(out, '\n');
    }
}

static void add_sections(Buf *out, const json_t *sections)
{
    DOC_EACH(section, sections) {
        buf_printf(out, "\n<details%s><summary><b>%s</b></summary>\n\n", doc_bool(section, "grave") ? " open" : "",
                   doc_str(section, "title"));
        add_list(out, doc_get(section, "lines"), SECTIONS_BYTES / json_array_size(sections));
        buf_add(out, "\n</details>\n");
    }
}

static void add_diff(Buf *out, const json_t *group, size_t room)
{
    const json_t *objects = doc_get(group, "objects");
    buf_add(out, "\n<details><summary><code>");
    add_name(out, doc_str(group, "title"));
    buf_add_char(out, ' ');
    add_name(out, doc_str(json_array_get(objects, 0), ""));
    buf_add(out, "</code>");
    if (json_array_size(objects) > 1)
        buf_printf(out, " and %zu more with the same change", json_array_size(objects) - 1);
    buf_add(out, "</summary>\n\n");
    add_block(out, "diff", str_of(doc_str(group, "diff")), room);
    if (json_array_size(objects) > 1) {
        buf_add_char(out, '\n');
        add_list(out, objects, NAMES_BYTES);
    }
    buf_add(out, "\n</details>\n");
}

void markdown_write(Buf *out, const json_t *summary)
{
    const json_t *diffs = doc_get(summary, "diffs");
    buf_printf(out, "### Flotilla plan\n\n%s\n", doc_str(summary, "headline"));
    add_table(out, doc_get(summary, "rows"));
    add_sections(out, doc_get(summary, "sections"));
    size_t left_out = 0, share = (MARKDOWN_MAX_BYTES - out->len) / (json_array_size(diffs) + 1);
    DOC_EACH(group, diffs) {
        size_t before = out->len;
        add_diff(out, group, MAX(share, DIFF_BYTES));
        if (out->len + FRAME_BYTES > MARKDOWN_MAX_BYTES) {
            buf_resize(out, before);
            left_out++;
        }
    }
    if (left_out > 0)
        buf_printf(out, "\n**%zu more diffs are left out.** `flotilla plan` prints them all.\n", left_out);
}
