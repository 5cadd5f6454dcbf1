/* Kubernetes Events about Applications. They are sent in the background, after work that changes the cluster, and
 * dropped if the server cannot keep up. */
#pragma once

#include "kube/client.h"
#include "model/settings.h"

typedef struct Events Events;

/* All are borrowed. */
typedef struct {
    KubeClient *client;
    const StrList *reasons;      /* those to send, or "all" */
    bool (*is_busy)(void *user); /* then Events wait, though not for ever */
    void *user;
} EventsSpec;

Events *events_new(const EventsSpec *spec);
void events_drop(Events **handle);

/* An Event that is not yet about anything. */
json_t *staged_event_new(const char *reason, bool warning, const char *message);

typedef struct {
    const json_t *app, *project;
    const Settings *settings;
    const char *key;
} EventSubject;

/* Logs each of an array of those, and queues it. */
void events_send(Events *events, const EventSubject *subject, const json_t *staged);
