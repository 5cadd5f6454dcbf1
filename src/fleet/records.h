/* What must be remembered about an Application and has no place in Argo CD's fields. Most Applications need none.
 *
 * A record is a JSON object in an annotation of the Lease flotilla-app-UID, since Leases are what every installation
 * lets the controller write. It holds hashes, names and times, and never a value from a manifest.
 * Thread: the loop's only. */
#pragma once

#include "kube/client.h"

typedef struct Records Records;

/* The client is borrowed. Makes no request. The same watch brings the holds of fleet/holds.h: on_hold gets the key of
 * an Application whose hold has been set, changed or lifted, and must not wait. */
Records *records_new(KubeClient *client, void (*on_hold)(void *user, const char *key), void *user);
/* Until they have been listed, or that has been refused. Waits. */
MUST_USE Error *records_start(Records *records);
void records_drop(Records **handle);

/* A new object with the Application's record; empty if it has none. Fails for one of a later format. */
MUST_USE Error *records_get(const Records *records, const json_t *app, json_t **out);
/* Replaces the record that records_get last saw, or fails with ERR_CONFLICT. An empty record is deleted. Waits. */
MUST_USE Error *records_put(Records *records, const json_t *app, const json_t *record, KubeGuard *guard, void *user);

/* As far as the watch has told us. */
bool records_has_hold(const Records *records, const json_t *app);
bool records_watch_fails(const Records *records);

/* Deletes each record and hold whose Application the server no longer has. Only those are looked up for which is_stale
 * says so, given the Application's key and the hash of its uid. Waits. */
void records_tidy(Records *records, bool (*is_stale)(void *user, const char *key, uint64_t uid), void *user);
