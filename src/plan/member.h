/* One Application on one side: what it reads, and what it renders. */
#pragma once

#include "base/hash.h"
#include "plan/context.h"

typedef struct {
    Digest key;         /* equal on two sides if the renders' inputs are */
    StrList paths;      /* that it reads of the checkout */
    bool follows;       /* a source is read from the checkout */
    bool may_be_parent; /* it may render Applications, ApplicationSets or Projects */
} Survey;

typedef struct PlanMember PlanMember;
struct PlanMember {
    Side *side;
    json_t *app;
    const char *key, *instance;
    const char *file;          /* that it was found in, or NULL */
    const PlanMember *parent;  /* that rendered it, or NULL */
    const json_t *as_rendered; /* by the parent; with --live, app may be the cluster's instead */
    const Survey *survey;
    json_t *sources;
    RenderRequest *requests; /* one for each source */
    RenderResult **renders;  /* likewise; NULL until all are rendered */
    int64_t rendered_s;      /* when that began, by the wall clock */
    json_t *generated;       /* for each source, the fields of sync/generated.h; may be NULL */
    const char *error;       /* why it does not render */
    const char *unknown;     /* why it cannot be rendered here */
};

/* app is copied. ns is the namespace of one that names none. */
PlanMember *plan_member_new(PlanContext *context, Side *side, const json_t *app, const char *ns);

/* These do their work once, and leave a failure in the member. They wait. */
void plan_member_survey(PlanContext *context, PlanMember *member);
void plan_member_render(PlanContext *context, PlanMember *member);

/* Whether deleting the Application deletes its objects. */
bool plan_member_cascades(const PlanMember *member);
