#include "health/conventions.h"

#include "base/doc.h"
#include "health/result.h"

const json_t *health_condition(const json_t *live, const char *type)
{
    DOC_EACH(condition, doc_get(live, "status.conditions"))
        if (doc_is(condition, "type", type))
            return condition;
    return NULL;
}

/* A CRD's group must have a dot. The few built-in groups that have one follow the conventions too. */
bool conventions_apply(const json_t *live)
{
    return str_contains(object_api_group(live), ".");
}

/* Some operators write the generation as text. Those that write 0 or a hash do not track it. */
static bool lags(const json_t *live, const json_t *report)
{
    int64_t observed = doc_int(report, "observedGeneration");
    str_to_int(str_of(doc_str(report, "observedGeneration")), &observed);
    return observed != 0 && observed < doc_int(live, "metadata.generation");
}

/* Not every operator keeps to the spelling "True". */
static bool holds(const json_t *condition)
{
    return doc_bool(condition, "status") || strcasecmp(doc_str(condition, "status"), "True") == 0;
}

static Health health_by(HealthStatus status, const json_t *condition)
{
    const char *message = doc_str(condition, *doc_str(condition, "message") ? "message" : "reason");
    if (*message || status == HEALTH_HEALTHY)
        return health_of(status, "%s", message);
    return health_of(status, "%s is %s", doc_str(condition, "type"), holds(condition) ? "True" : "not True");
}

Health conventions_health(const json_t *live)
{
    /* The first row whose condition is present with that truth decides. Ready=False is what most operators say while
     * they work, so it holds a wave back without failing the sync. */
    static const struct {
        const char *type;
        bool truth;
        HealthStatus status;
    } rules[] = {
        {"Stalled", true, HEALTH_DEGRADED},   {"Reconciling", true, HEALTH_PROGRESSING},
        {"Ready", false, HEALTH_PROGRESSING}, {"Available", false, HEALTH_PROGRESSING},
        {"Ready", true, HEALTH_HEALTHY},      {"Available", true, HEALTH_HEALTHY},
    };
    static const char unobserved[] = "Waiting for the latest generation to be observed";
    if (lags(live, doc_get(live, "status")))
        return health_of(HEALTH_PROGRESSING, unobserved);
    for (size_t i = 0; i < COUNT(rules); i++) {
        const json_t *condition = health_condition(live, rules[i].type);
        if (!condition || holds(condition) != rules[i].truth)
            continue;
        if (lags(live, condition))
            return health_of(HEALTH_PROGRESSING, unobserved);
        return health_by(rules[i].status, condition);
    }
    return (Health){HEALTH_NONE};
}
