/* argocd-cm, the repository and cluster Secrets, and the AppProjects, kept current by watches.
 * Thread: the loop's only. Results are borrowed until the next wait, unless a comment says otherwise. */
#pragma once

#include "base/map.h"
#include "kube/client.h"
#include "model/settings.h"

typedef struct Config Config;

/* Neither may wait. */
typedef struct {
    void (*on_settings)(void *user);
    /* After a burst of edits. projects has the names of those concerned, or is NULL for all. */
    void (*on_change)(void *user, const Map *projects);
    void *user;
} ConfigEvents;

/* The client is borrowed. Makes no request. */
Config *config_new(KubeClient *client, ConfigEvents events);
/* Until all three have been listed. Waits. */
MUST_USE Error *config_start(Config *config);
void config_drop(Config **handle);

const Settings *config_settings(const Config *config);
/* What is wrong with the present argocd-cm, which the settings then predate; or NULL. */
const Error *config_settings_error(const Config *config);
/* Grows with every edit. */
uint64_t config_generation(const Config *config);

/* The array of repository, repo-creds and cluster Secrets. */
const json_t *config_secrets(Config *config);
/* A new reference to the cluster that a destination names. */
MUST_USE Error *config_cluster(Config *config, const json_t *destination, json_t **out);
/* A new reference to the Project with what it inherits; NULL if there is no such Project. */
MUST_USE Error *config_project(Config *config, const char *name, json_t **out);

/* Removes the finalizer from each deleted Project for which may_go says so. Waits. */
void config_release_projects(Config *config, bool (*may_go)(void *user, const char *name), void *user);

/* Adds the cure to the error of a first list. Consumes err; NULL stays NULL. */
MUST_USE Error *first_list_explain(const KubeClient *client, const char *plural, Error *err);
