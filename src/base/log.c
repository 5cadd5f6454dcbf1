#include "base/log.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/doc.h"
#include "base/fs.h"

static const char *const level_names[] = {"debug", "info", "warning", "error"};
static LogLevel threshold = LOG_INFO;
static bool as_json;
static const char *shard_name;

Error *log_configure(const char *level, const char *format)
{
    static const struct {
        const char *name;
        LogLevel level;
    } levels[] = {{"trace", LOG_DEBUG}, {"debug", LOG_DEBUG},  {"info", LOG_INFO},
                  {"warn", LOG_WARN},   {"warning", LOG_WARN}, {"error", LOG_ERROR}};
    as_json = strcasecmp(format, "json") == 0;
    if (!as_json && strcasecmp(format, "text") != 0)
        return error_new(ERR_USAGE, "--logformat: \"%s\" is neither text nor json", format);
    for (size_t i = 0; i < COUNT(levels); i++)
        if (strcasecmp(level, levels[i].name) == 0) {
            threshold = levels[i].level;
            return NULL;
        }
    return error_new(ERR_USAGE, "--loglevel: \"%s\" is not debug, info, warn or error", level);
}

void log_set_shard(const char *name)
{
    shard_name = name;
}

/* Values are quoted where they need it, so users' text cannot forge a line or a field. */
static void add_field(Buf *line, const char *name, const char *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:";
    if (!value)
        return;
    if (as_json)
        buf_printf(line, "%c\"%s\":", line->len > 0 ? ',' : '{', name);
    else
        buf_printf(line, "%s%s=", line->len > 0 ? " " : "", name);
    if (!as_json && value[strspn(value, plain)] == '\0')
        buf_add(line, value);
    else
        doc_write_string(line, str_of(value));
}

void log_app(LogLevel level, const char *application, const char *format, ...)
{
    if (level < threshold)
        return;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = text_vprintf(format, args);
    va_end(args);

    AUTO(buf_drop) Buf line = {0};
    add_field(&line, "time", time_format_micro(clock_wall_ms()).text);
    add_field(&line, "level", level_names[level]);
    add_field(&line, "shard", shard_name);
    add_field(&line, "application", application);
    add_field(&line, "msg", message);
    buf_add(&line, as_json ? "}\n" : "\n");
    error_discard(fd_write_all(STDERR_FILENO, buf_view(&line)));
}
