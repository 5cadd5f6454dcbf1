/* Private to src/live: who owns whom in the index. Entries that are ENTRY_GONE are nobody's relatives. */
#pragma once

#include "live/index.h"

/* Whether it has no owner, real or inferred, existing or not. */
bool family_is_top(const Index *index, const Entry *entry);
/* The owner that a reference of child names, if it exists. */
Entry *family_resolve(const Index *index, const Entry *child, const Parent *parent);
/* The same for a child in ns that may not be in the index yet. */
Entry *family_find_owner(const Index *index, const char *ns, const OwnerFact *owner);
/* The StatefulSet from whose templates a volume claim was made, if it exists. */
Entry *family_claimant(const Index *index, const Entry *claim);
/* These append to out. */
void family_parents(const Index *index, const Entry *entry, Entries *out);
void family_children(const Index *index, const Entry *entry, Entries *out);
