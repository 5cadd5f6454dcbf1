/* argocd-cm, the repository and cluster Secrets, and the AppProjects, kept current by watches. A change wakes the
 * Applications that it may concern. Results are borrowed until the next wait, unless a comment says otherwise. */
#pragma once

#include "controller/state.h"

void config_init(Controller *controller);
/* Until all three have been listed. Waits. */
MUST_USE Error *config_start(Controller *controller);
void config_drop(Config *config);

/* The array of repository, repo-creds and cluster Secrets. */
const json_t *config_secrets(Config *config);
/* A new reference to the cluster that a destination names. */
MUST_USE Error *config_cluster(Config *config, const json_t *destination, json_t **out);
/* A new reference to the Project with what it inherits; NULL if there is no such Project. */
MUST_USE Error *config_project(Config *config, const char *name, json_t **out);

/* Removes the finalizer from deleted Projects that no Application uses any more. Waits. */
void config_release_projects(Controller *controller);

/* Adds the cure to the error of a first list. Consumes err; NULL stays NULL. */
MUST_USE Error *config_explain(const Controller *controller, const char *plural, Error *err);
