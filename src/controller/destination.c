/* Lends a pass's destination to compare/ and apply/. */
#include <stdlib.h>

#include "controller/claims.h"
#include "controller/clusters.h"
#include "controller/manifests.h"
#include "controller/preview.h"
#include "model/app.h"

Error *writer_open(Pass *pass, Writer *out)
{
    char *user = NULL;
    if (pass->settings->impersonation_enabled) {
        TRY(error_wrap(project_service_account(pass->project, pass->app, pass->cluster.server, &user),
                       "failed to find a matching service account to impersonate"));
        arena_defer(&pass->arena, free, user);
    }
    *out = (Writer){&pass->arena,   pass->live, pass->view->schemas, &pass->settings->tracking,
                    pass->instance, user,       pass_may_write,      pass};
    return NULL;
}

static const char *wanted_by_other(void *user, LiveKey key)
{
    const AppEntry *other = claims_other(((Pass *)user)->entry, key);
    return other ? other->instance : NULL;
}

static Error *render_and_compare(Pass *pass, const CompareRequest *request, Comparison **out)
{
    CompareContext context = {&pass->arena,
                              pass->app,
                              pass->key,
                              pass->instance,
                              pass->settings,
                              pass->project,
                              &pass->cluster,
                              pass->live,
                              pass->view->schemas,
                              &pass->entry->work->dry_runs,
                              pass->options->server_side_diff,
                              request->mode == COMPARE_REFRESH ? wanted_by_other : NULL,
                              pass};
    json_auto_t *sources = request->sources ? json_incref((json_t *)request->sources) : app_sources(pass->app);
    AUTO(error_drop) Error *err = pass_await_cluster(pass);
    if (error_is(err, ERR_CANCELLED))
        return MOVE(err);
    if (err) {
        *out = comparison_unreachable(&context, sources, err);
        return NULL;
    }
    if (request->mode == COMPARE_LIVE_ONLY)
        return compare_tracked(&context, out);
    json_auto_t *revisions = json_array();
    const Rendered *rendered = NULL;
    if (json_array_size(request->local_manifests) == 0)
        err = manifests_get(pass, request, sources, revisions, &rendered);
    if (error_is(err, ERR_CANCELLED) || (err && pass->commit_failed))
        return MOVE(err);
    return compare(&context,
                   &(Manifests){sources, revisions, request->local_manifests, rendered ? rendered->results : NULL,
                                rendered ? rendered->content : 0, err},
                   out);
}

Error *compare_app(Pass *pass, const CompareRequest *request, Comparison **out)
{
    TRY(render_and_compare(pass, request, out));
    if (request->mode == COMPARE_REFRESH)
        preview_offer(pass, *out);
    return NULL;
}
