/* Kubernetes Events about Applications. They are sent in the background, and dropped if the server cannot keep up. */
#pragma once

#include "model/settings.h"
#include "shard/shard.h"

typedef struct Events Events;

/* All are borrowed. reasons has those to send, or "all". */
Events *events_new(KubeClient *client, const Shard *shard, const StrList *reasons);
void events_drop(Events **handle);

/* An Event that is not yet about anything. */
json_t *staged_event_new(const char *reason, bool warning, const char *message);

typedef struct {
    const json_t *app, *project;
    const Settings *settings;
    const char *key;
    unsigned slot; /* nothing is sent once the shard has lost it */
} EventSubject;

/* Logs each of an array of those, and queues it. */
void events_send(Events *events, const EventSubject *subject, const json_t *staged);
