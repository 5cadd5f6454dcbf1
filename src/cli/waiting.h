/* Puts what an Application waits for into a sentence. Pure. docs/cli.md lists the kinds. */
#pragma once

#include "base/doc.h"

typedef struct {
    const json_t *app;
    const json_t *project; /* for its sync windows; NULL if unknown */
    const json_t *answer;  /* its shard's (report/explain.h); NULL if there was none */
    bool shards_unknown;
    const char *owner;  /* NULL if it has none */
    const char *target; /* the shard that it is moving to, or NULL */
    bool owner_is_silent, others_live;
    int64_t now_ms;     /* Unix time */
    const json_t *hold; /* NULL if it has none */
} WaitingFacts;

typedef struct {
    const char *kind; /* a constant */
    char *sentence;   /* released with free() */
} Waiting;

Waiting waiting_find(const WaitingFacts *facts);
