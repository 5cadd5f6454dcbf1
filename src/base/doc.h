/* Reading and writing JSON documents (jansson values).
 *
 * A path is object keys joined by dots, such as "spec.source.path"; "" is the value itself. It is always a constant of
 * ours: a key that users choose, or that holds a dot, goes through doc_key_ or jansson. Readers accept NULL, return
 * borrowed values, and treat a value of the wrong type as absent. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/str.h"

/* A parsed value takes up to 80 times the room of its text, so a limit on bytes does not bound memory. */
enum { DOC_MAX_VALUES = 1000000 };
/* Of the first JSON value in the text, which need not be well formed. */
bool doc_has_too_many_values(Str text);
ERROR_RESULT Error *doc_too_many_values(void);

/* Any JSON value. The error gives line and column, or is ERR_TOO_LARGE. */
MUST_USE Error *doc_parse(Str text, json_t **out);
/* For text that we wrote or checked ourselves: NULL if it does not parse. */
json_t *doc_load(Str text);

/* Compact with sorted keys, and numbers in their shortest form. NULL is "null". */
void doc_write(Buf *out, const json_t *value);
char *doc_dump(const json_t *value);
/* The same bytes as Go's encoding/json, which also escapes <, >, &, U+2028 and U+2029. */
void doc_write_go(Buf *out, const json_t *value);
/* Indented by two spaces, for people. */
void doc_write_pretty(Buf *out, const json_t *value);
/* A quoted JSON string. */
void doc_write_string(Buf *out, Str text);

json_t *doc_get(const json_t *root, const char *path);     /* NULL if absent or null */
const char *doc_str(const json_t *root, const char *path); /* "" if absent */
int64_t doc_int(const json_t *root, const char *path);     /* 0 if absent */
bool doc_bool(const json_t *root, const char *path);       /* false if absent */
bool doc_is(const json_t *root, const char *path, const char *text);
const char *doc_key_str(const json_t *object, const char *key);
/* Of a Kubernetes object; NULL if absent. */
const char *doc_annotation(const json_t *object, const char *key);
const char *doc_label(const json_t *object, const char *key);
bool doc_array_has(const json_t *array, const char *text);
/* NULL, null, false, 0, "", [] or {}: what Go's omitempty leaves out. */
bool doc_is_empty(const json_t *value);
/* Equality in which an absent member equals an empty one, at any depth. */
bool doc_equal_ignoring_empty(const json_t *a, const json_t *b);

/* A string value; bytes that are not UTF-8 are replaced, so it never fails. */
json_t *doc_string(Str text);
/* An array of the list's strings, and back. */
json_t *doc_from_strlist(const StrList *list);
StrList doc_to_strlist(const json_t *array);

/* Writers create the objects on the way. A NULL value removes the member. */
json_t *doc_ensure(json_t *root, const char *path); /* the object at path */
void doc_set_take(json_t *root, const char *path, json_t *value);
void doc_set_copy(json_t *root, const char *path, const json_t *value);
void doc_set_str(json_t *root, const char *path, const char *text);
/* As omitempty: empty text removes the member. */
void doc_set_nonempty(json_t *root, const char *path, const char *text);
void doc_remove(json_t *root, const char *path);
/* Go's encoding/json matches keys to fields in any case, and the last match wins. This respells the keys of an object,
 * or of each object in an array, that match one of the comma-separated names. */
void doc_fold_keys(json_t *value, const char *names);
void doc_array_sort(json_t *array, int (*compare)(const json_t *, const json_t *));

/* The RFC 7386 merge patch that turns one object into another; {} if they are equal. */
json_t *doc_merge_diff(const json_t *from, const json_t *to);
/* Applies an RFC 7386 merge patch to an object, in place. */
void doc_merge_apply(json_t *object, const json_t *patch);

/* DOC_EACH(item, array) use(item);  array is evaluated once, and may be NULL. */
#define DOC_EACH(item, array)                                                                                         \
    for (json_t * item, *item##_all = (json_t *)(array), *item##_once = json_null(); item##_once; item##_once = NULL) \
        for (size_t item##_index = 0; ((item) = json_array_get(item##_all, item##_index)); item##_index++)
