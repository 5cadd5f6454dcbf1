#include "diff/likeness.h"

#include "base/doc.h"
#include "diff/value.h"

/* Whether the server makes no difference between this value and none. */
static bool equals_absence(const SchemaNode *type, const json_t *value)
{
    SchemaShape shape = schema_shape(type);
    if (!value || json_is_null(value) || schema_is_default(type, value))
        return true;
    if (shape == SCHEMA_LIST || shape == SCHEMA_MAP)
        return doc_is_empty(value);
    return false;
}

static Likeness likeness_of_maps(const SchemaNode *type, const json_t *predicted, const json_t *live)
{
    /* The keys of labels, data and the like are the user's alone: none is defaulted, and none dropped for its value. */
    bool literal = schema_shape(type) == SCHEMA_MAP;
    Likeness worst = LIKENESS_SAME;
    VALUE_EACH_MEMBER(key, member, predicted) {
        const json_t *other = json_object_get(live, key);
        Likeness likeness =
            literal && !other ? LIKENESS_DIFFERENT : likeness_of(schema_field(type, key), member, other);
        worst = MAX(worst, likeness);
    }
    VALUE_EACH_MEMBER(key, member, live)
        if (!json_object_get(predicted, key)) {
            Likeness likeness = literal ? LIKENESS_DIFFERENT : likeness_of(schema_field(type, key), NULL, member);
            worst = MAX(worst, likeness);
        }
    return worst;
}

Likeness likeness_of(const SchemaNode *type, const json_t *predicted, const json_t *live)
{
    if (predicted == live)
        return LIKENESS_SAME;
    if (json_is_object(predicted) && json_is_object(live))
        return likeness_of_maps(type, predicted, live);
    if (json_is_array(predicted) && json_is_array(live) && json_array_size(predicted) == json_array_size(live)) {
        Likeness worst = LIKENESS_SAME;
        DOC_EACH(item, predicted) {
            Likeness likeness = likeness_of(schema_item(type), item, json_array_get(live, item_index));
            worst = MAX(worst, likeness);
        }
        return worst;
    }
    if (value_equal(predicted, live) || (equals_absence(type, predicted) && equals_absence(type, live)))
        return LIKENESS_SAME;
    return doc_is_empty(predicted) ? LIKENESS_UNSURE : LIKENESS_DIFFERENT;
}

static bool covers(const json_t *live, const json_t *target, int levels)
{
    if (levels == 0 || !json_is_object(target) || !json_is_object(live))
        return value_equal(target, live);
    VALUE_EACH_MEMBER(key, member, target)
        if (!covers(json_object_get(live, key), member, levels - 1))
            return false;
    return true;
}

bool likeness_is_covered(const json_t *target, const json_t *live)
{
    VALUE_EACH_MEMBER(key, member, target)
        if (!covers(json_object_get(live, key), member, text_is(key, "metadata") ? 2 : 1))
            return false;
    return true;
}
