/* libgit2 has the algorithm, and needs no repository for it. */
#include "diff/unified.h"

#include <git2.h>

static int on_hunk(const git_diff_delta *delta, const git_diff_hunk *hunk, void *user)
{
    (void)delta;
    buf_printf(user, "@@ -%d,%d +%d,%d @@\n", hunk->old_start, hunk->old_lines, hunk->new_start, hunk->new_lines);
    return 0;
}

static int on_line(const git_diff_delta *delta, const git_diff_hunk *hunk, const git_diff_line *line, void *user)
{
    (void)delta;
    (void)hunk;
    if (line->origin == GIT_DIFF_LINE_CONTEXT || line->origin == GIT_DIFF_LINE_ADDITION ||
        line->origin == GIT_DIFF_LINE_DELETION)
        buf_add_char(user, line->origin);
    buf_append(user, (Str){line->content, line->content_len});
    return 0;
}

void unified_diff(Buf *out, Str before, Str after)
{
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = GIT_DIFF_FORCE_TEXT;
    git_libgit2_init();
    if (git_diff_buffers(before.len ? before.ptr : "", before.len, NULL, after.len ? after.ptr : "", after.len, NULL,
                         &options, NULL, NULL, on_hunk, on_line, out) < 0)
        buf_printf(out, "the difference cannot be shown: %s\n", git_error_last()->message);
    git_libgit2_shutdown();
}
