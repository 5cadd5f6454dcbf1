#include "io/descriptors.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"

#define RAN_OUT "the limit of %zu open files is reached (ulimit -n)"

size_t descriptors_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? (size_t)limit.rlim_cur : SIZE_MAX;
}

bool descriptors_ran_out(void)
{
    static int64_t last_seen_ms;
    AUTO(fd_drop) int probe = eventfd(0, EFD_CLOEXEC);
    if (probe >= 0 || (errno != EMFILE && errno != ENFILE))
        return false;
    if (!last_seen_ms || clock_ms() - last_seen_ms > MINUTE_MS)
        log_error(RAN_OUT ": new connections fail until some close, or the limit is raised", descriptors_limit());
    last_seen_ms = clock_ms();
    return true;
}

Error *descriptors_explain(Error *err)
{
    return err && descriptors_ran_out() ? error_wrap(err, RAN_OUT, descriptors_limit()) : err;
}
