/* Which Applications a command is about: those named, those with certain labels, or all. */
#pragma once

#include "cli/flags.h"
#include "kube/client.h"

typedef struct {
    const char *selector;
    bool all, all_namespaces;
} Selection;

extern const Flag selection_flags[];

/* The code of an ERR_NOT_FOUND that is about the Application, and not about its CRD. */
enum { NO_SUCH_APPLICATION = 1 };

/* operand is NAME, in the client's namespace, or NAMESPACE/NAME. Waits. */
MUST_USE Error *selection_get(KubeClient *client, const char *operand, json_t **out);

/* ERR_USAGE unless the command line selects in exactly one way. */
MUST_USE Error *selection_check(const Selection *selection, const StrList *operands);
/* An array with each selected Application once. Unless may_be_absent, a name or a selector that finds nothing is an
 * error. Waits. */
MUST_USE Error *selection_find(KubeClient *client, const Selection *selection, const StrList *operands,
                               bool may_be_absent, json_t **out);
