/* ignoreDifferences rules: taking the fields that they name out of an object. Places are edited by copying, as in
 * diff/value.h. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "diff/diff.h"

/* Whether a rule's group, kind, name and namespace cover the object. */
bool ignore_rule_covers(const json_t *rule, const json_t *object);

/* Applies the pointers and jq expressions of the rules that cover subject. Without an evaluator, an expression that is
 * more than a plain path is passed over. */
MUST_USE Error *ignore_fields(const json_t *rules, const json_t *subject, JqEvaluator *jq, json_t **object);

/* One RFC 6902 remove; a path that is not there is no error. */
void ignore_pointer(json_t **object, const char *pointer);

/* Does del(expression) if that is made only of .name, ."name", ["name"], [N] and [], each with an optional "?".
 * False, with nothing done, for any other expression. */
bool ignore_plain_path(json_t **object, const char *expression);
