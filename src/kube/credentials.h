/* Private to src/kube: the token and TLS material in force, kept current as files rotate and exec credentials expire.
 */
#pragma once

#include "io/task.h"
#include "kube/config.h"

/* Set gate.limit to 1, and zero the rest. */
typedef struct {
    Buf token, ca, cert, key;
    uint64_t generation;   /* grows when any of them changes */
    int64_t files_read_ms; /* 0: they must be read */
    bool exec_valid;
    int64_t exec_expires_s; /* Unix time; 0: never */
    int64_t exec_ran_ms;
    Error *exec_failure;
    Gate gate;
} Credentials;

/* Brings them up to date; usually there is nothing to do. Waits. */
MUST_USE Error *credentials_refresh(Credentials *credentials, const KubeConfig *config);
/* Makes the next refresh read the files, and with `rejected` also run the exec plugin. */
void credentials_doubt(Credentials *credentials, bool rejected);
void credentials_drop(Credentials *credentials);
