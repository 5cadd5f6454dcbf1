#include "plugin/output.h"

#include <sys/stat.h>

#include "base/fs.h"
#include "budget/budget.h"
#include "budget/parse_cost.h"
#include "io/pool.h"
#include "plugin/mapped_file.h"
#include "plugin/supervisor.h"

typedef struct {
    const char *path;
    Buf *out;
} Reading;

static Error *read_file(void *user)
{
    const Reading *reading = user;
    return fs_read(reading->path, PLUGIN_MAX_OUTPUT, reading->out);
}

static Error *read_on_pool(void *reading)
{
    return pool_run(read_file, reading);
}

Error *plugin_output_read(const char *path, const PluginRequest *request, Buf *out)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return error_errno("%s", path);
    return budget_run_holding(copy_cost((size_t)info.st_size), request->application, read_on_pool,
                              &(Reading){path, out});
}

static bool holds(Str text, Str part)
{
    return part.len > 0 && memmem(text.ptr, text.len, part.ptr, part.len);
}

static bool holds_revision(Str text, const char *revision)
{
    Str start = {revision, MIN(strlen(revision), 7)};
    bool found = holds(text, start);
    /* Base64 takes three bytes at a time, and the revision may begin at any of the three. */
    for (size_t skip = 0; !found && skip < 3 && start.len == 7; skip++) {
        AUTO(buf_drop) Buf encoded = {0};
        base64_encode(&encoded, (Str){start.ptr + skip, start.len - skip});
        found = holds(text, (Str){encoded.data, (start.len - skip) * 8 / 6});
    }
    return found;
}

typedef struct {
    const char *path, *revision;
    OutputFacts *facts;
} Examination;

static Error *examine(void *user)
{
    const Examination *examination = user;
    AUTO(mapped_file_drop) Str text = {0};
    TRY(mapped_file_open(examination->path, &text));
    *examination->facts = (OutputFacts){hash_fast(text, 0), holds_revision(text, examination->revision),
                                        holds(text, STR("\"kind\":\"Secret\""))};
    return NULL;
}

Error *plugin_output_examine(const char *path, const char *revision, OutputFacts *out)
{
    return pool_run(examine, &(Examination){path, revision, out});
}
