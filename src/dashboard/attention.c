#include "dashboard/attention.h"

#include "base/clock.h"
#include "fleet/dependencies.h"

enum { ROWS_SHOWN = 30, ROWS_OF_A_KIND = 10 };

/* The worst of each kind, so that hundreds with one trouble do not hide the rest. */
typedef struct {
    const App *apps[TROUBLE_KINDS][ROWS_OF_A_KIND + 1];
    size_t counts[TROUBLE_KINDS];
    const App *rows[ROWS_SHOWN];
    size_t row_count;
} Ranking;

/* What has lasted longest comes first, so the rows stay in place while more go wrong. */
static bool precedes(const App *a, const App *b)
{
    return a->trouble.since_s != b->trouble.since_s ? a->trouble.since_s < b->trouble.since_s
                                                    : strcmp(a->key, b->key) < 0;
}

static void rank(const Apps *apps, Ranking *out)
{
    int64_t now_s = clock_wall_s();
    for (MapIter it = map_iter(apps_all(apps)); map_next(&it);) {
        const App *app = it.value;
        TroubleKind kind = trouble_at(app->trouble, now_s);
        if (kind == TROUBLE_NONE)
            continue;
        const App **worst = out->apps[kind];
        size_t at = MIN(out->counts[kind], (size_t)ROWS_OF_A_KIND);
        for (; at > 0 && precedes(app, worst[at - 1]); at--)
            worst[at] = worst[at - 1];
        worst[at] = app;
        out->counts[kind]++;
    }
    for (size_t kind = 0; kind < TROUBLE_KINDS; kind++)
        for (size_t i = 0; i < MIN(out->counts[kind], (size_t)ROWS_OF_A_KIND) && out->row_count < ROWS_SHOWN; i++)
            out->rows[out->row_count++] = out->apps[kind][i];
}

void attention_want(Briefs *briefs, const char *selected)
{
    briefs_tidy(briefs);
    Ranking ranking = {0};
    rank(briefs->apps, &ranking);
    if (apps_find(briefs->apps, selected))
        briefs_want(briefs, apps_find(briefs->apps, selected));
    for (size_t i = 0; i < ranking.row_count; i++)
        briefs_want(briefs, ranking.rows[i]);
}

static const char *no_missing_commit(void *user, const AppSource *source)
{
    (void)user;
    (void)source;
    return NULL;
}

/* A hold and a dependency are not in the status, but every shard knows them. */
static char *whole_cause(const Briefs *briefs, const App *app)
{
    AUTO(buf_drop) Buf cause = {0};
    buf_add(&cause, doc_str(briefs_find(briefs, app), "cause"));
    if (briefs_is_held(briefs, app)) {
        buf_printf(&cause, "%sA person has paused it or rolled it back.", cause.len > 0 ? " " : "");
    } else if (app->trouble.kind == TROUBLE_OUT_OF_SYNC && app->depends_on && cause.len > 0) {
        AUTO(readiness_drop)
        Readiness readiness = dependencies_judge(apps_all(briefs->apps), app, no_missing_commit, NULL);
        if (readiness.obstacle)
            buf_printf(&cause, " It depends on %s.", readiness.chain);
    }
    return buf_take(&cause);
}

static json_t *describe_row(const Briefs *briefs, const App *app)
{
    TroubleKind kind = trouble_at(app->trouble, clock_wall_s());
    json_t *row = json_pack("{s:s,s:s,s:b}", "application", app->key, "title", trouble_title(kind), "failure",
                            trouble_is_failure(kind));
    doc_set_take(row, "since", app->trouble.since_s != 0 ? json_integer(app->trouble.since_s) : NULL);
    AUTO_FREE char *cause = whole_cause(briefs, app);
    doc_set_nonempty(row, "cause", cause);
    return row;
}

static json_t *describe_selected(const Briefs *briefs, const ShardReport *shard, const App *app)
{
    json_t *selected = describe_row(briefs, app);
    json_object_update_missing(selected, (json_t *)briefs_find(briefs, app));
    if (briefs_is_held(briefs, app))
        doc_set_str(selected, "verb", "resume");
    const AppReport *report = map_get(shard->owned, app->instance);
    /* The subject of a wait may be a URL or an error. */
    if (report && report->wait.wait.kind != WAIT_NONE)
        doc_set_str(selected, "waitsFor", wait_category(report->wait.wait.kind));
    return selected;
}

void attention_describe(const Briefs *briefs, const ShardReport *shard, const char *selected, json_t *state)
{
    Ranking ranking = {0};
    rank(briefs->apps, &ranking);
    json_t *rows = json_array(), *troubles = json_array();
    for (size_t i = 0; i < ranking.row_count; i++)
        json_array_append_new(rows, describe_row(briefs, ranking.rows[i]));
    for (unsigned kind = 0; kind < TROUBLE_KINDS; kind++)
        if (ranking.counts[kind] > 0)
            json_array_append_new(troubles, json_pack("{s:s,s:b,s:I}", "title", trouble_title((TroubleKind)kind),
                                                      "failure", trouble_is_failure((TroubleKind)kind), "count",
                                                      (json_int_t)ranking.counts[kind]));
    doc_set_take(state, "attention", rows);
    doc_set_take(state, "troubles", troubles);
    const App *app = apps_find(briefs->apps, selected);
    doc_set_take(state, "selected", app ? describe_selected(briefs, shard, app) : NULL);
}
