/* Records that are found by a name which they hold themselves, for tables with an item for each Application or object
 * of a fleet. A Map would add about 90 bytes and a second copy of the name to each. Thread: the loop's only. */
#pragma once

#include "base/set.h"

/* Valid when zeroed. Each item points at a record's name, which ends in a NUL and stays where it is. */
typedef struct {
    Set set;
} Names;

/* The name as it was added, or NULL. */
char *names_find(const Names *names, const char *name);
void names_add(Names *names, char *name);
/* Takes the pointer that was added. */
void names_remove(Names *names, const char *name);

/* The record whose member `field` is that name, or NULL for NULL. */
#define NAMES_RECORD(name, Type, field) ((Type *)names_record(name, offsetof(Type, field)))
void *names_record(const char *name, size_t offset);

/* Makes *slot a counted copy of text, which all who hold the same text share. Either may be NULL. */
void shared_text_set(const char **slot, const char *text);
