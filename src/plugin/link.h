/* The TLS connection between a Job's agent and the process that made the Job. One connection carries the whole run:
 *
 *   agent   {"token"}
 *   runner  {"error"}, or {"order", "packs", "size"} and the source, and for each pack {"size"} and that file; then a
 *           byte every second, so that the agent knows it lives
 *   agent   {"report", "size"} and the output; if the run could be traced, {"size"} and the list of reads
 *   runner  closes
 *
 * A message is its length, as four bytes with the highest first, and a JSON object. The runner's certificate is made at
 * start-up, and the agent knows it by its SHA-256. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/hash.h"

/* task_wait_fd in a task, or something that blocks in the agent. */
typedef Error *LinkWait(int fd, bool for_writing, int64_t timeout_ms);

typedef struct LinkIdentity LinkIdentity;
MUST_USE Error *link_identity_new(LinkIdentity **out);
const char *link_identity_fingerprint(const LinkIdentity *identity);
void link_identity_drop(LinkIdentity **identity);

/* Both take over fd, which is connected and does not block, also when they fail. Every call on a link may wait, and
 * gives up after a minute without progress. */
typedef struct Link Link;
MUST_USE Error *link_accept(const LinkIdentity *identity, int fd, LinkWait *wait, Link **out);
MUST_USE Error *link_connect(const char *fingerprint, int fd, LinkWait *wait, Link **out);
void link_drop(Link **link);
int link_fd(const Link *link);

MUST_USE Error *link_send(Link *link, const json_t *message);
MUST_USE Error *link_receive(Link *link, size_t max_size, json_t **message);
/* Sends the message with the file's "size" added, then the file. A NULL path sends an empty one. */
MUST_USE Error *link_send_with_file(Link *link, json_t *message, const char *path);
MUST_USE Error *link_receive_file(Link *link, int64_t size, const char *path);

/* A file with a message that has nothing but its size. */
MUST_USE Error *link_send_next_file(Link *link, const char *path);
MUST_USE Error *link_receive_next_file(Link *link, int64_t max_size, const char *path);

MUST_USE Error *link_send_beat(Link *link);
/* Reads and discards what has arrived, without waiting. False once the link has closed. */
bool link_skip_beats(Link *link);
/* Whether a receive would find something, be it the end of the link. Does not wait. */
bool link_has_input(Link *link);
