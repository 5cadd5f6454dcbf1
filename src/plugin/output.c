#include "plugin/output.h"

#include <sys/stat.h>

#include "base/fs.h"
#include "budget/budget.h"
#include "budget/parse_cost.h"
#include "io/pool.h"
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
