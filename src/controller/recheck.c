#include "controller/recheck.h"

#include "controller/comparison.h"
#include "controller/validate.h"
#include "kube/skim.h"

/* And longer if the entry in Redis is large. */
enum { CATCH_UP_MS = 10000 };

/* The status is nearly all of a large Application, and a recheck reads none of it. */
static json_t *load_without_status(const App *app)
{
    json_t *doc = json_object();
    Str key, value;
    for (Skim skim = skim_open(str_of(apps_kept_text(app))); skim_next(&skim, &key, &value);)
        if (!str_is(key, "status"))
            json_object_setn_new(doc, key.ptr, key.len, doc_load(value));
    return doc;
}

bool recheck_status_holds(Owned *owned, const json_t *updated)
{
    AUTO(pass_drop) Pass pass = pass_new(owned);
    pass.app = load_without_status(owned->app);
    bool same = false;
    if (pass.options->shadow || !doc_get(pass.app, "spec") || app_operation(pass.app) || app_is_deleted(pass.app) ||
        !validate_app(&pass) || pass.invalid || !cluster_is_listed(pass.cluster) ||
        error_discard(comparison_recheck(&pass, updated, &same)) || !same)
        return false;
    pass_again_in(&pass, CATCH_UP_MS + 2 * owned->published.diffs_pause_ms);
    return true;
}
