/* One line a record on standard error, as text or JSON. Safe on any thread. Never pass a secret. */
#pragma once

#include "base/error.h"

typedef enum { LOG_DEBUG, LOG_INFO, LOG_WARN, LOG_ERROR } LogLevel;

/* level: trace, debug, info, warn or error. format: text or json. */
MUST_USE Error *log_configure(const char *level, const char *format);
/* Adds a shard field to every record. name is borrowed for good. */
void log_set_shard(const char *name);

/* application is "namespace/name", or NULL. */
void log_app(LogLevel level, const char *application, const char *format, ...) PRINTF_LIKE(3, 4);
#define log_debug(...) log_app(LOG_DEBUG, NULL, __VA_ARGS__)
#define log_info(...) log_app(LOG_INFO, NULL, __VA_ARGS__)
#define log_warn(...) log_app(LOG_WARN, NULL, __VA_ARGS__)
#define log_error(...) log_app(LOG_ERROR, NULL, __VA_ARGS__)
