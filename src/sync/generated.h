/* Generated fields: those that differ between two renders of the same inputs, such as a random password. Pure.
 * Manifests are the lines of a RenderResult. */
#pragma once

#include "base/doc.h"

/* A new array of {"object": its place in first, "kind", "name", "path": [keys and indexes]}, one for each field that
 * differs; it holds no value. An object that only one render has counts as one field, with an empty path.
 * "otherName" is the object's name in second, if that differs. */
json_t *generated_find(Str first, Str second);
/* Drops from fields, which compare a render with a second, those that `again`, which compares that with a third, does
 * not have. They differed because the first render was older than a change outside Git. */
void generated_confirm(json_t *fields, const json_t *again);
/* Whether each of `fields` is one of `known`, or lies below one. Both are of the same first render. */
bool generated_covers(const json_t *known, const json_t *fields);

/* The object as it was when last applied, else as it is live; NULL if it is absent or must get the new values.
 * If its name is generated, name_prefix is the part that is not; else it is NULL. The caller owns the result. */
typedef json_t *GeneratedLookup(void *user, const json_t *manifest, const char *name_prefix);
/* Appends the manifests to out, with the generated fields set back to the values that the cluster has. */
void generated_keep(Str manifests, const json_t *fields, GeneratedLookup *lookup, void *user, Buf *out);

/* "Secret db: data.password" for each field. */
StrList generated_describe(const json_t *fields);
