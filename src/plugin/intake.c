/* From a call to generate to its request, and to its files on disk. */
#include "base/fs.h"
#include "io/pool.h"
#include "plugin/order.h"
#include "plugin/state.h"

void intake_drop(Intake *intake)
{
    plugin_request_drop(&intake->request);
    temp_dir_drop(&intake->dir);
}

static Error *check_call(const PluginRunner *runner, const PluginCall *call)
{
    PluginLimits limits;
    TRY(plugin_call_limits(runner->plugin, call, &limits));
    int64_t memory = limits.of[PLUGIN_MEMORY], budget = budget_size();
    if (!runner->plugin->job && memory > budget)
        return error_new(ERR_INVALID,
                         "parameter memory_limit: %s is more than the whole memory budget: use %s or less, or raise "
                         "--memory-budget and the container's memory",
                         plugin_amount_text(PLUGIN_MEMORY, memory).text,
                         plugin_amount_text(PLUGIN_MEMORY, budget).text);
    AUTO_FREE char *app_path = path_join(".", call->app_path);
    return path_escapes(app_path) ? error_new(ERR_INVALID, "illegal appPath: out of workDir bound") : NULL;
}

typedef struct {
    const char *dir, *app_path;
    bool is_traced;
    SourceDigests digests;
} Survey;

static Error *survey_source(void *user)
{
    Survey *survey = user;
    AUTO_FREE char *archive = path_join(survey->dir, ORDER_SOURCE), *listing = path_join(survey->dir, ORDER_LISTING);
    return listing_make(archive, survey->app_path, survey->is_traced ? listing : NULL, &survey->digests);
}

Error *intake_read(PluginRunner *runner, const PluginCall *call, Intake *out)
{
    TRY(check_call(runner, call));
    bool has_id = !text_empty(call->source_id);
    Survey survey = {.app_path = call->app_path, .is_traced = runner->plugin->is_traced};
    if (!has_id || survey.is_traced) {
        TRY(workdir_stage(runner->host->workdir, call, &out->dir));
        survey.dir = out->dir;
        TRY(pool_run(survey_source, &survey));
    }
    TRY(plugin_request_read(runner->plugin, call, has_id ? call->source_id : survey.digests.content.hex,
                            &out->request));
    out->request.source = survey.digests;
    if (out->request.is_from_stock)
        out->request.max_age_ms = runner->host->max_age_ms;
    return NULL;
}

Error *intake_stage(PluginRunner *runner, const PluginCall *call, Intake *intake)
{
    if (!intake->dir)
        TRY(workdir_stage(runner->host->workdir, call, &intake->dir));
    return pack_store_lend(runner->host->packs, call, intake->dir);
}
