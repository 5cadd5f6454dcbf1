/* The guard against acting at the same time as Argo CD's own controller: after a write of its, the shard stands still
 * until two poll periods have passed without another. */
#pragma once

#include <stdint.h>

typedef struct ArgoCdGuard ArgoCdGuard;

/* poll_ms may be 0. on_resume must not wait. */
ArgoCdGuard *argocd_guard_new(int64_t poll_ms, void (*on_resume)(void *user), void *user);
void argocd_guard_drop(ArgoCdGuard **handle);

void argocd_guard_note_write(ArgoCdGuard *guard, const char *app_key);
/* Why the shard stands still, or NULL. */
const char *argocd_guard_problem(const ArgoCdGuard *guard);
