#include "base/error.h"

#include <errno.h>
#include <stdlib.h>

#include "base/str.h"

static Error *error_take(ErrorKind kind, int code, char *message)
{
    Error *err = NEW(Error);
    *err = (Error){.kind = kind, .code = code, .message = message};
    return err;
}

Error *error_new(ErrorKind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    Error *err = error_take(kind, 0, text_vprintf(format, args));
    va_end(args);
    return err;
}

static ErrorKind kind_of_errno(int code)
{
    switch (code) {
    case ENOENT:
    case ENOTDIR:
        return ERR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return ERR_DENIED;
    case EEXIST:
        return ERR_CONFLICT;
    case ETIMEDOUT:
        return ERR_TIMEOUT;
    case ECONNREFUSED:
    case ECONNRESET:
    case ENOSPC:
    case EMFILE:
    case ENFILE:
        return ERR_UNAVAILABLE;
    default:
        return ERR_FAILED;
    }
}

Error *error_errno(const char *format, ...)
{
    int code = errno;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *what = text_vprintf(format, args);
    va_end(args);
    char scratch[128];
    return error_take(kind_of_errno(code), code,
                      text_printf("%s: %s", what, strerror_r(code, scratch, sizeof scratch)));
}

Error *error_wrap(Error *err, const char *format, ...)
{
    if (!err)
        return NULL;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *context = text_vprintf(format, args);
    va_end(args);
    AUTO_FREE char *cause = err->message;
    err->message = text_printf("%s: %s", context, cause);
    return err;
}

Error *error_copy(const Error *err)
{
    return err ? error_take(err->kind, err->code, text_dup(err->message)) : NULL;
}

void error_drop(Error **err)
{
    if (*err)
        free((*err)->message);
    mem_drop(err);
}

bool error_discard(Error *err)
{
    bool failed = err != NULL;
    error_drop(&err);
    return failed;
}
