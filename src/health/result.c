#include "health/result.h"

Health health_of(HealthStatus status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = text_vprintf(format, args);
    va_end(args);
    AUTO(buf_drop) Buf message = {0};
    buf_add_utf8(&message, str_of(text)); /* a script may cut a character in two */
    return (Health){.status = status, .message = message.len > 0 ? buf_take(&message) : NULL};
}

Health health_failure(Error *err)
{
    Health health = health_of(HEALTH_UNKNOWN, "%s", err->message);
    health.failed = true;
    error_drop(&err);
    return health;
}
