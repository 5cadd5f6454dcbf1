#include "shard/contact.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/doc.h"
#include "base/fs.h"

#define POD_NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

static char *host_name(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    return text_dup(gethostname(name, sizeof name - 1) == 0 ? name : "");
}

json_t *contact_new(const char *address, int port)
{
    AUTO_FREE char *host = host_name();
    AUTO_FREE char *key = random_hex(16);
    json_t *contact = json_pack("{s:i,s:s}", "port", port, "key", key);
    doc_set_str(contact, "host", host);
    doc_set_nonempty(contact, "address", text_is(address, "0.0.0.0") || text_is(address, "::") ? NULL : address);
    if (text_empty(getenv("KUBERNETES_SERVICE_HOST")))
        return contact;
    doc_set_str(contact, "pod", text_empty(getenv("POD_NAME")) ? host : getenv("POD_NAME"));
    AUTO(buf_drop) Buf ns = {0};
    if (!error_discard(fs_read(POD_NAMESPACE_FILE, KIB, &ns)))
        doc_set_take(contact, "podNamespace", doc_string(str_trim(buf_view(&ns))));
    return contact;
}

bool contact_is_here(const json_t *contact)
{
    AUTO_FREE char *here = host_name();
    return doc_is(contact, "host", here);
}

char *contact_url(const json_t *contact)
{
    const char *host = doc_str(contact, "address");
    if (!*host)
        host = contact_is_here(contact) ? "127.0.0.1" : doc_str(contact, "host");
    return text_printf(strchr(host, ':') ? "http://[%s]:%d" : "http://%s:%d", host, (int)doc_int(contact, "port"));
}

Digest contact_proof(const json_t *contact, const char *path, uint64_t uid_hash, const char *time)
{
    /* The key comes last, so that one proof cannot be extended into another. */
    AUTO_FREE char *uid = text_printf("%llx", (unsigned long long)uid_hash);
    const char *fields[] = {path, uid, time, doc_str(contact, "key")};
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    for (size_t i = 0; i < COUNT(fields); i++)
        sha256_add_field(hash, str_of(fields[i]));
    return sha256_finish(hash);
}
