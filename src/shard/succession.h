/* Proof that the last process of a shard's name on this machine has ended, so that its Lease need not be waited out.
 *
 * Each process locks a file for life, and writes its Lease's holder into it. The kernel gives the lock up when the
 * process ends, but not while it is frozen. Where anything is amiss there is no proof, and the Lease expires as usual.
 */
#pragma once

#include "shard/table.h"

/* Takes the place of whoever last ran as `shard`, which is any text that names it. Returns that one's holder if it has
 * ended, else NO_WORD. The caller keeps *lock, which may be -1, open for as long as it may write. */
Word succession_claim(const char *shard, const Word *holder, int *lock);
