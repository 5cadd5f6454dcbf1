#include "rpc/upload.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/hash.h"

Error *upload_receive(GrpcCall *call, const char *key, const char *checksum, uint64_t max_size, int fd)
{
    AUTO(sha256_drop) Sha256 *hash = sha256_new();
    /* Argo CD sends a kilobyte at a time, which is too little for a write. */
    AUTO(buf_drop) Buf pending = {0};
    for (uint64_t size = 0;;) {
        json_auto_t *message = NULL;
        TRY(grpc_receive(call, &message));
        if (!message)
            break;
        if (!json_object_get(message, key))
            return error_new(ERR_INVALID, "stream request %s is nil", key);
        const json_t *chunk = doc_get(json_object_get(message, key), "chunk");
        Str bytes = {doc_str(chunk, ""), json_string_length(chunk)};
        size += bytes.len;
        if (size > max_size)
            return error_new(ERR_TOO_LARGE, "file exceeded max size of %" PRIu64 " bytes", max_size);
        sha256_add(hash, bytes);
        buf_append(&pending, bytes);
        if (pending.len >= 60 * KIB) {
            TRY(fd_write_all(fd, buf_view(&pending)));
            buf_resize(&pending, 0);
        }
    }
    if (!text_is(sha256_finish(hash).hex, checksum))
        return error_new(ERR_INVALID, "file checksum validation error");
    return fd_write_all(fd, buf_view(&pending));
}

json_t *manifests_from_lines(Str lines)
{
    json_t *manifests = json_array();
    for (Str line; str_next(&lines, '\n', &line);)
        if (line.len)
            json_array_append_new(manifests, json_stringn_nocheck(line.ptr, line.len));
    return manifests;
}

Error *manifests_to_lines(const json_t *manifests, Buf *lines)
{
    DOC_EACH(manifest, manifests) {
        Str text = str_trim((Str){json_string_value(manifest), json_string_length(manifest)});
        if (!str_starts(text, "{") || !str_ends(text, "}"))
            return error_new(ERR_INVALID, "manifest %zu of the reply is not a JSON object", manifest_index + 1);
        if (str_contains(text, "\n")) {
            json_auto_t *object = NULL;
            TRY(error_wrap(doc_parse(text, &object), "manifest %zu of the reply", manifest_index + 1));
            doc_write(lines, object);
        } else {
            buf_append(lines, text);
        }
        buf_add_char(lines, '\n');
    }
    return NULL;
}
