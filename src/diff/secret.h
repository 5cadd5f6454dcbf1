/* Telling which objects may hold a Secret's values, however their manifests are mistyped. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether the object (NULL: no) is a core Secret, or was meant to be one. */
bool secret_is_meant(const json_t *object);
/* Whether a part of another object, such as an item of a List, is a Secret's manifest and no mere reference to one. */
bool secret_is_embedded(const json_t *value);
/* Either, at any depth. */
bool secret_is_within(const json_t *object);

/* Whether Kubernetes takes it as a key. Any other may be a key and its value run together, as in {token:abc}. */
bool secret_key_is_valid(const char *key);

/* What is wrong with a Secret's data or stringData, by key and without any value; NULL if nothing. Released with
 * free(). */
char *secret_find_fault(const json_t *secret);
