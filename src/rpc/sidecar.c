#include "rpc/sidecar.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "plugin/git_credentials.h"
#include "rpc/methods.h"

#define GREETING_TIMEOUT_MS (20 * SECOND_MS)
#define CHUNK_SIZE (64 * KIB)

#define NO_DISCOVERY "named only\n"

static void write_note(Sidecar *sidecar)
{
    AUTO_FREE char *path = text_printf("%s" SIDECAR_NOTE_SUFFIX, sidecar->path);
    sidecar->noted |=
        !error_discard(fs_write_atomic(path, str_of(sidecar->discovers ? "discovers\n" : NO_DISCOVERY), 0644));
}

static void read_note(Sidecar *sidecar)
{
    AUTO_FREE char *path = text_printf("%s" SIDECAR_NOTE_SUFFIX, sidecar->path);
    AUTO(buf_drop) Buf note = {0};
    sidecar->noted = !error_discard(fs_read(path, KIB, &note));
    sidecar->discovers = !text_is(buf_text(&note), NO_DISCOVERY);
    if (!sidecar->noted)
        write_note(sidecar);
}

Sidecar *sidecar_new(const char *socket_path)
{
    AUTO_FREE char *address = text_printf("unix:%s", socket_path);
    Sidecar *sidecar = NEW(Sidecar);
    sidecar->path = text_dup(socket_path);
    sidecar->client = grpc_client_new(address, NULL);
    sidecar->sending_packs.limit = 1;
    read_note(sidecar);
    return sidecar;
}

void sidecar_drop(Sidecar **sidecar)
{
    Sidecar *self = MOVE(*sidecar);
    if (!self)
        return;
    grpc_client_drop(&self->client);
    free(self->path);
    free(self->dialled);
    free(self->incarnation);
    free(self);
}

bool sidecar_was_removed(const Sidecar *sidecar)
{
    AUTO_FREE char *note = text_printf("%s" SIDECAR_NOTE_SUFFIX, sidecar->path);
    return sidecar->noted && access(sidecar->path, F_OK) != 0 && access(note, F_OK) != 0 && errno == ENOENT;
}

char *sidecar_incarnation(const char *socket_path)
{
    struct stat file;
    if (stat(socket_path, &file) < 0)
        return text_dup("");
    return text_printf("%ju/%jd.%ld", (uintmax_t)file.st_ino, (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

Error *sidecar_greet(Sidecar *sidecar)
{
    AUTO_FREE char *incarnation = sidecar_incarnation(sidecar->path);
    if (text_empty(incarnation))
        return error_new(ERR_UNAVAILABLE,
                         "its socket %s is gone; if its sidecar was removed for good, delete %s" SIDECAR_NOTE_SUFFIX,
                         sidecar->path, sidecar->path);
    if (text_is(incarnation, sidecar->incarnation))
        return NULL;
    /* A stock sidecar that was told to stop removes its socket but goes on serving the old connection. */
    if (!text_is(incarnation, sidecar->dialled))
        grpc_client_reconnect(sidecar->client);
    text_set(&sidecar->dialled, incarnation);
    json_auto_t *reply = NULL;
    TRY(grpc_call(sidecar->client, &RPC_CMP_CONFIGURATION, NULL, GREETING_TIMEOUT_MS, &reply));
    text_set(&sidecar->incarnation, incarnation);
    sidecar->discovers = doc_bool(reply, "isDiscoveryConfigured");
    sidecar->wants_git_env = doc_bool(reply, "provideGitCreds");
    sidecar->is_flotilla = doc_bool(reply, "isFlotilla");
    sidecar->keeps_packs = doc_bool(reply, "keepsHistory");
    write_note(sidecar);
    return NULL;
}

static void env_append(json_t *entries, const json_t *env)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)env, name, value)
        json_array_append_new(entries, json_pack("{s:s, s:O}", "name", name, "value", value));
}

static json_t *metadata_message(const Sidecar *sidecar, const PackedSource *archive, const PluginCall *call)
{
    json_t *message =
        json_pack("{s:{s:s, s:I, s:b, s:[], s:[]}}", "metadata", "checksum", archive->summary.checksum.hex, "size",
                  (json_int_t)archive->summary.size, "fresh", call->fresh, "env", "gitEnv");
    json_t *metadata = doc_get(message, "metadata");
    AUTO_FREE char *app_path = path_clean(call->app_path ? call->app_path : "");
    doc_set_str(metadata, "appRelPath", app_path);
    doc_set_str(metadata, "appName", path_base(app_path));
    doc_set_take(metadata, "maxAgeMs", json_integer(call->max_age_ms));
    doc_set_take(metadata, "trial", json_boolean(call->is_trial));
    if (call->packs && sidecar->keeps_packs)
        doc_set_take(metadata, "history", doc_from_strlist(call->packs));
    env_append(doc_get(metadata, "env"), call->env);
    json_auto_t *git_env = sidecar->wants_git_env ? json_copy((json_t *)call->git_env) : NULL;
    if (!sidecar->is_flotilla)
        json_object_del(git_env, GIT_FILES_VARIABLE);
    env_append(doc_get(metadata, sidecar->is_flotilla ? "gitEnv" : "env"), git_env);
    return message;
}

Error *sidecar_upload(Sidecar *sidecar, const GrpcMethod *method, const PackedSource *archive, const PluginCall *call,
                      int64_t timeout_ms, json_t **reply)
{
    AUTO(grpc_call_drop) GrpcCall *stream = NULL;
    TRY(grpc_open(sidecar->client, method, timeout_ms, &stream));
    json_auto_t *metadata = metadata_message(sidecar, archive, call);
    TRY(grpc_send(stream, metadata));
    for (uint64_t sent = 0; sent < archive->summary.size;) {
        AUTO_FREE char *bytes = mem_resize(NULL, CHUNK_SIZE, 1);
        ssize_t count = pread(archive->fd, bytes, CHUNK_SIZE, (off_t)sent);
        if (count <= 0)
            return error_errno("reading the packed source");
        json_auto_t *chunk = json_pack("{s:{s:o}}", "file", "chunk", json_stringn_nocheck(bytes, (size_t)count));
        TRY(grpc_send(stream, chunk));
        sent += (uint64_t)count;
    }
    return grpc_finish(stream, reply);
}
