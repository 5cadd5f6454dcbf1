/* An Application that the change may affect, with its objects before and after. */
#pragma once

#include "plan/member.h"

typedef struct {
    const char *group, *kind, *ns, *name;
    const char *id;         /* the same for one object of one cluster, whoever wants it */
    json_t *before, *after; /* either may be NULL */
    bool differs;
    bool is_masked;
    const char *moved_from;  /* the Application that had it */
    bool moves_away;         /* another Application takes it */
    const char *kept, *held; /* why it would not be deleted at all, or not without a confirmation */
    const char *refusal;     /* of a dry run */
} Pair;
typedef VEC(Pair) Pairs;

typedef struct {
    const char *key;
    PlanMember *before, *after; /* either may be NULL */
    Pairs objects, hooks;
    const char *empty_source; /* a source that stops rendering objects */
    bool empty_source_is_plugin;
    const char *error;
    bool is_live; /* before is what the cluster has */
    bool is_refused;
} Change;
typedef VEC(Change) ChangeList;
void change_list_drop(ChangeList *changes);

/* The member at the head, or else at the base. */
PlanMember *change_member(const Change *change);

/* With the names of an object that has its namespace. */
Pair pair_of(PlanContext *context, ProjectCluster cluster, const json_t *object);
/* "create", "update" or "prune"; NULL if nothing happens to it. */
const char *pair_action(const Pair *pair);
/* "Kind namespace/name" */
const char *pair_label(Arena *arena, const Pair *pair);
