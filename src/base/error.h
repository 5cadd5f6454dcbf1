/* A fallible function returns an owned Error, or NULL on success. Code branches on the kind, never on the text. */
#pragma once

#include "base/memory.h"

typedef enum {
    ERR_INVALID,     /* the input is wrong: trying again will not help */
    ERR_NOT_FOUND,   /* also HTTP 404 */
    ERR_CONFLICT,    /* also HTTP 409 */
    ERR_DENIED,      /* also HTTP 401 and 403 */
    ERR_UNAVAILABLE, /* a peer is down or busy: try again later */
    ERR_TIMEOUT,
    ERR_TOO_LARGE, /* past a stated limit */
    ERR_CANCELLED, /* the task was dropped: unwind, and report nothing */
    ERR_FAILED,    /* a tool or a system call failed */
    ERR_USAGE,     /* a wrong command line: exit status 2 */
} ErrorKind;

typedef struct {
    ErrorKind kind;
    int code; /* an HTTP status, a gRPC code or an errno where the function says so, else 0 */
    char *message;
} Error;

#define ERROR_RESULT MUST_USE __attribute__((returns_nonnull))

ERROR_RESULT Error *error_new(ErrorKind kind, const char *format, ...) PRINTF_LIKE(2, 3);
/* "<format>: <strerror(errno)>", with errno as the code and a kind to match. */
ERROR_RESULT Error *error_errno(const char *format, ...) PRINTF_LIKE(1, 2);
/* Puts "<format>: " before the message. Consumes err and keeps its kind. NULL stays NULL. */
MUST_USE Error *error_wrap(Error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* NULL stays NULL. */
MUST_USE Error *error_copy(const Error *err);
void error_drop(Error **err);

/* Frees err, and tells whether there was one. */
bool error_discard(Error *err);

static inline bool error_is(const Error *err, ErrorKind kind)
{
    return err && err->kind == kind;
}

/* Returns the call's error, if any, from the enclosing function. */
#define TRY(call)                \
    do {                         \
        Error *failed_ = (call); \
        if (failed_)             \
            return failed_;      \
    } while (0)
