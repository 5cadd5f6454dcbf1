#include "plugin/git_credentials.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"

#define MAX_FILE_SIZE (4 * MIB)

void git_credentials_pack(json_t *git_env, const StrList *files)
{
    json_auto_t *contents = json_object();
    for (size_t i = 0; i < files->len; i++) {
        AUTO(buf_drop) Buf content = {0};
        if (!error_discard(fs_read(files->items[i], MAX_FILE_SIZE, &content)))
            json_object_set_new(contents, files->items[i], doc_string(buf_view(&content)));
    }
    AUTO_FREE char *text = json_object_size(contents) > 0 ? doc_dump(contents) : NULL;
    doc_set_nonempty(git_env, GIT_FILES_VARIABLE, text);
}

static void replace_path(json_t *variables, const char *path, const char *copy)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(variables, name, value) {
        const char *text = doc_str(value, ""), *at = text_starts(name, "GIT_") ? strstr(text, path) : NULL;
        if (at)
            json_object_set_new(variables, name,
                                json_sprintf("%.*s%s%s", (int)(at - text), text, copy, at + strlen(path)));
    }
}

/* As under Argo CD, the program is `argocd`, and a variable tells it its role. */
static Error *offer_askpass(json_t *variables, const char *dir)
{
    AUTO_FREE char *link = path_join(dir, "argocd"), *self = text_printf("/proc/%d/exe", getpid());
    TRY(fs_make_dirs(dir, 0700));
    if (symlink(self, link) != 0)
        return error_errno("%s", link);
    const char *path = doc_get(variables, "PATH") ? doc_str(variables, "PATH") : "/usr/local/bin:/usr/bin:/bin";
    doc_set_take(variables, "PATH", json_sprintf("%s:%s", dir, path));
    doc_set_str(variables, "GIT_ASKPASS", "argocd");
    doc_set_str(variables, "ARGOCD_BINARY_NAME", "argocd-git-ask-pass");
    return NULL;
}

Error *git_credentials_unpack(json_t *variables, const char *programs_dir)
{
    json_auto_t *contents = doc_load(str_of(doc_str(variables, GIT_FILES_VARIABLE)));
    json_object_del(variables, GIT_FILES_VARIABLE);
    const char *path = NULL;
    json_t *content = NULL;
    json_object_foreach(contents, path, content) {
        /* It stays open until the process ends, with its one run. ssh refuses a key that others may read. */
        int fd = memfd_create("git", MFD_CLOEXEC);
        if (fd < 0 || fchmod(fd, 0600) != 0)
            return error_errno("keeping Git's credentials in memory");
        TRY(fd_write_all(fd, str_of(doc_str(content, ""))));
        AUTO_FREE char *copy = text_printf("/proc/%d/fd/%d", getpid(), fd);
        replace_path(variables, path, copy);
    }
    return doc_get(variables, "FLOTILLA_GIT_ORIGIN") ? offer_askpass(variables, programs_dir) : NULL;
}
