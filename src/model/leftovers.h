/* What an installation may still hold from Argo CD 2.x. None of it has an effect, so each gets words that name the
 * cure. Pure. Texts are released with free(). */
#pragma once

#include "model/settings.h"

/* For the log, if argocd-cm lists repositories; else NULL. */
char *leftovers_settings_warning(const Settings *settings);

/* Adds the cause to an error from a Repository that has no credentials, if argocd-cm lists some for it. Consumes err
 * and keeps its kind. NULL stays NULL. */
MUST_USE Error *leftovers_explain_repository(const Settings *settings, const json_t *repository, Error *err);

#define LEFTOVERS_CONDITION "TrackingLabelWarning"
/* The message of that condition, if a live object that the instance wants is marked as its own by the label alone,
 * although tracking goes by the annotation; else NULL. */
char *leftovers_tracking_warning(const Tracking *tracking, const char *instance, const json_t *live);
