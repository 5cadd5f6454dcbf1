/* For how long an Application keeps its last status while its source or its cluster is out of reach. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { OUTAGE_NONE, OUTAGE_SOURCE, OUTAGE_CLUSTER } OutageKind;

/* Valid when zeroed. */
typedef struct {
    int64_t since_ms;         /* 0 while there is none */
    int64_t request_since_ms; /* for how long a refresh request has been kept waiting */
} Outage;

/* What a comparison met. */
typedef struct {
    OutageKind kind;
    int64_t now_ms;
    int64_t asked_ms; /* when the source was last asked, as opposed to remembered: Freshness.wanted_ms */
    int64_t source_grace_ms;
    bool demanded;         /* somebody waits for an answer */
    bool request_may_wait; /* that is a refresh request, and the status that it would spoil is good */
} OutageFacts;

typedef struct {
    bool keep_status;
    bool is_new;
    int64_t retry_ms; /* 0 if there is no outage */
} OutageDecision;

OutageDecision outage_note(Outage *outage, const OutageFacts *facts);
