#include "live/family.h"

static Role role_at(const Index *index, const Entry *entry)
{
    return index->kinds.items[entry->kind]->role;
}

static bool ends_with_template(Str prefix, const char *templates)
{
    Str rest = str_of(templates);
    for (Str name; str_next(&rest, ',', &name);)
        if (name.len <= prefix.len && str_eq(name, (Str){prefix.ptr + prefix.len - name.len, name.len}))
            return true;
    return false;
}

/* A claim is named <template>-<set>-<ordinal>, and both names may hold dashes. */
Entry *family_claimant(const Index *index, const Entry *claim)
{
    const char *ordinal = role_at(index, claim) == ROLE_CLAIM ? strrchr(claim->name, '-') : NULL;
    if (!ordinal || !ordinal[1] || ordinal[1 + strspn(ordinal + 1, "0123456789")])
        return NULL;
    AUTO_FREE char *stem = str_dup((Str){claim->name, (size_t)(ordinal - claim->name)});
    for (const char *dash = strchr(stem, '-'); dash; dash = strchr(dash + 1, '-')) {
        Entry *set = index_find(index, (LiveKey){"apps", "StatefulSet", claim->space->name, dash + 1});
        if (set && ends_with_template((Str){stem, (size_t)(dash - stem)}, entry_extra(set)->claim_templates))
            return set;
    }
    return NULL;
}

bool family_is_top(const Index *index, const Entry *entry)
{
    return !entry->parent && !(entry->flags & ENTRY_WAS_CLAIMED) && !family_claimant(index, entry);
}

Entry *family_resolve(const Index *index, const Entry *child, const Parent *parent)
{
    OwnerFact owner = parent_owner(parent);
    return family_find_owner(index, child->space->name, &owner);
}

Entry *family_find_owner(const Index *index, const char *ns, const OwnerFact *owner)
{
    const Kind *kind = index_kind(index, owner->group, owner->kind);
    Entry *found = index_entry(index, kind, ns, owner->name);
    if (!found)
        found = index_entry(index, kind, "", owner->name);
    return found && !(found->flags & ENTRY_GONE) && (!*owner->uid || entry_has_uid(found, owner->uid)) ? found : NULL;
}

void family_parents(const Index *index, const Entry *entry, Entries *out)
{
    const Parent *parent;
    for (size_t i = 0; (parent = entry_parent(entry, i)); i++) {
        Entry *found = family_resolve(index, entry, parent);
        if (found)
            vec_push(out, found);
    }
    Entry *claimant = family_claimant(index, entry);
    if (claimant)
        vec_push(out, claimant);
}

/* Kubernetes ignores a reference to an owner in another namespace, and so must a tree that grants access. */
static void add_children(const Entry *entry, const Parent *parent, Entries *out)
{
    Entry *child;
    for (size_t at = 0; parent && (child = set_next(&parent->children, &at));)
        if (!(child->flags & ENTRY_GONE) && (child->space == entry->space || !entry->space->name[0]))
            vec_push(out, child);
}

void family_children(const Index *index, const Entry *entry, Entries *out)
{
    AUTO(buf_drop) Buf uid = {0};
    entry_write_uid(entry, &uid);
    AUTO_FREE char *key = key_text(entry_key(index, entry));
    add_children(entry, index_parent(index, buf_text(&uid)), out);
    add_children(entry, index_parent(index, key), out);
    if (!entry_extra(entry)->claim_templates)
        return;
    AUTO(vec_drop)
    Entries claims = index_entries(index, index_kind(index, "", "PersistentVolumeClaim"), entry->space->name);
    for (size_t i = 0; i < claims.len; i++)
        if (!(claims.items[i]->flags & ENTRY_GONE) && family_claimant(index, claims.items[i]) == entry)
            vec_push(out, claims.items[i]);
}
