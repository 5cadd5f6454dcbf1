#include "rpc/pack_transfer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "cmp.pb-c.h"
#include "io/pool.h"
#include "packs.pb-c.h"
#include "plugin/mapped_file.h"
#include "rpc/upload.h"

#define MAX_PACK_SIZE (UINT64_C(64) << 30)
#define QUESTION_TIMEOUT_MS (90 * SECOND_MS)
#define TRANSFER_TIMEOUT_MS (30 * MINUTE_MS)

static const GrpcMethod MISSING = {"/flotilla.GitPacks/Missing", &packs__names__descriptor, &packs__names__descriptor};
/* The metadata's appName is the name of the file. */
static const GrpcMethod STORE = {"/flotilla.GitPacks/Store", &cmp__upload__descriptor, &common__empty__descriptor,
                                 true};

static Error *serve_missing(void *host, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)call;
    json_t *missing = json_array();
    doc_set_take(reply, "names", missing);
    DOC_EACH(name, doc_get(request, "names")) {
        if (!pack_store_has(plugin_host_packs(host), json_string_value(name)))
            json_array_append(missing, name);
    }
    return NULL;
}

static Error *serve_store(void *host, GrpcCall *call, const json_t *request, json_t *reply)
{
    (void)request, (void)reply;
    json_auto_t *first = NULL;
    TRY(grpc_receive(call, &first));
    AUTO(temp_dir_drop) char *dir = NULL;
    TRY(temp_dir_new(plugin_host_work_dir(host), "upload-", &dir));
    AUTO_FREE char *path = path_join(dir, "pack");
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fd < 0)
        return error_errno("creating %s", path);
    TRY(upload_receive(call, "file", doc_str(first, "metadata.checksum"), MAX_PACK_SIZE, fd));
    return pack_store_add(plugin_host_packs(host), doc_str(first, "metadata.appName"), path);
}

const GrpcRoute pack_transfer_routes[] = {{&MISSING, serve_missing}, {&STORE, serve_store}, {0}};

typedef struct {
    const char *path;
    ArchiveSummary *summary;
} Summing;

static Error *sum_up(void *user)
{
    const Summing *summing = user;
    AUTO(mapped_file_drop) Str bytes = {0};
    TRY(mapped_file_open(summing->path, &bytes));
    *summing->summary = (ArchiveSummary){sha256_of(bytes), bytes.len};
    return NULL;
}

static Error *send_one(Sidecar *sidecar, const char *checkout, const char *name)
{
    AUTO_FREE char *path = text_printf("%s/" PLUGIN_PACK_DIR "/%s", checkout, name);
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    PackedSource archive = {fd};
    TRY(pool_run(sum_up, &(Summing){path, &archive.summary}));
    json_auto_t *reply = NULL;
    return sidecar_upload(sidecar, &STORE, &archive, &(PluginCall){.app_path = name}, TRANSFER_TIMEOUT_MS, &reply);
}

Error *pack_transfer_send(Sidecar *sidecar, const PluginCall *call)
{
    /* One commit's Applications come together, and need the same packs. */
    TRY(gate_enter(&sidecar->sending_packs));
    AUTO(gate_release) Gate *held = &sidecar->sending_packs;
    json_auto_t *question = json_pack("{s:o}", "names", doc_from_strlist(call->packs)), *answer = NULL;
    TRY(grpc_call(sidecar->client, &MISSING, question, QUESTION_TIMEOUT_MS, &answer));
    for (size_t i = 0; i < call->packs->len; i++) {
        if (doc_array_has(doc_get(answer, "names"), call->packs->items[i]))
            TRY(send_one(sidecar, call->dir, call->packs->items[i]));
    }
    return NULL;
}
