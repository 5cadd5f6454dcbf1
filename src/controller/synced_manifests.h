/* Which manifests the cluster was last brought to. Argo CD's fields only have the revision, which moves with every
 * commit to the repository, so the record notes a hash, and after which operation it holds.
 *
 * It is needed without self-heal, where only a change of the manifests may undo an edit by hand; and with dependencies,
 * which hold back new manifests but not a heal. */
#pragma once

#include "compare/comparison.h"
#include "controller/pass.h"

/* Brings the note up to date, from a sound comparison of the latest manifests while no operation is under way. */
void synced_manifests_note(Pass *pass, const Comparison *comparison, bool in_sync);
/* Keeps in mind that the last whole sync failed or was terminated, since the next dry run will replace its state. */
void synced_manifests_note_failure(Pass *pass);
/* After that: whether it was of the sources and revisions of this comparison. */
bool synced_manifests_failed(const Pass *pass, const Comparison *comparison);
/* After the first: whether the manifests of a comparison are the noted ones. */
bool synced_manifests_are(Pass *pass, const Comparison *comparison);
