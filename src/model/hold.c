#include "model/hold.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/hash.h"
#include "model/app_view.h"

enum { LONGEST_TEXT = 500 };

static json_t *short_text(const char *text)
{
    return text_empty(text) ? NULL : doc_string((Str){text, strnlen(text, LONGEST_TEXT)});
}

json_t *hold_new(HoldKind kind, const json_t *app, const char *by, const char *reason, int64_t now_s)
{
    json_t *hold = json_pack("{s:s,s:s,s:o*,s:o*}", "kind", kind == HOLD_ROLLBACK ? "rollback" : "pause", "at",
                             time_format(now_s).text, "by", short_text(by), "reason", short_text(reason));
    if (kind == HOLD_ROLLBACK) {
        AUTO_FREE char *sources = hold_sources_hash(app);
        doc_set_str(hold, "sources", sources);
        /* A status that is about earlier sources says nothing of these. */
        doc_set_take(hold, "revisions", app_compared_sources(app) ? revisions_of(doc_get(app, "status.sync")) : NULL);
    }
    return hold;
}

HoldKind hold_kind(const json_t *hold)
{
    return !hold ? HOLD_NONE : doc_is(hold, "kind", "rollback") ? HOLD_ROLLBACK : HOLD_PAUSE;
}

char *hold_describe(const json_t *hold)
{
    static const struct {
        const char *field, *before;
    } parts[] = {{"by", " by "}, {"at", " at "}, {"reason", ": "}};
    AUTO(buf_drop) Buf text = {0};
    buf_add(&text, hold_kind(hold) == HOLD_ROLLBACK ? "rolled back" : "paused");
    for (size_t i = 0; i < COUNT(parts); i++)
        if (*doc_str(hold, parts[i].field))
            buf_printf(&text, "%s%.*s", parts[i].before, LONGEST_TEXT, doc_str(hold, parts[i].field));
    return buf_take(&text);
}

char *hold_sources_hash(const json_t *app)
{
    json_auto_t *normal = json_pack("{s:o?}", "spec", json_deep_copy(doc_get(app, "spec")));
    app_normalize_spec(normal);
    json_auto_t *sources = app_sources(normal);
    AUTO_FREE char *text = doc_dump(sources);
    return text_printf("%" PRIx64, hash_fast(str_of(text), 0));
}

RollbackVerdict rollback_judge(HeldManifests then, HeldManifests now)
{
    if (text_is(then.content, now.content))
        return ROLLBACK_STANDS;
    if (*then.sources && !text_is(then.sources, now.sources))
        return ROLLBACK_ENDS;
    /* The same commit may render differently, with a new Helm or a random value. That is no change in Git. */
    return json_array_size(then.revisions) == 0 || json_equal(then.revisions, now.revisions) ? ROLLBACK_STANDS
                                                                                             : ROLLBACK_IN_DOUBT;
}
