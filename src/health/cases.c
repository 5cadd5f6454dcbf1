#include "health/cases.h"

#include "base/doc.h"
#include "base/fs.h"
#include "base/yaml.h"

typedef struct {
    void (*visit)(void *user, const HealthCase *test);
    void *user;
} Visitor;

static Error *keep_first(void *user, json_t *document, size_t line)
{
    (void)line;
    json_t **first = user;
    if (!*first)
        *first = json_incref(document);
    return NULL;
}

Error *health_case_read(const char *path, json_t **out)
{
    AUTO(buf_drop) Buf text = {0};
    TRY(fs_read(path, 16 * MIB, &text));
    TRY(error_wrap(yamldoc_each(buf_view(&text), keep_first, out), "%s", path));
    return json_is_object(*out) ? NULL : error_new(ERR_INVALID, "%s: does not hold a map", path);
}

static Error *visit_file(const char *dir, Visitor visitor)
{
    AUTO_FREE char *path = path_join(dir, HEALTH_CASES_FILE);
    json_auto_t *file = NULL;
    TRY(health_case_read(path, &file));
    if (!json_is_array(doc_get(file, "tests")))
        return error_new(ERR_INVALID, "%s: tests must be a list", path);
    DOC_EACH(test, doc_get(file, "tests")) {
        doc_fold_keys(test, "inputPath,healthStatus");
        doc_fold_keys(doc_get(test, "healthStatus"), "status,message");
        if (!*doc_str(test, "inputPath"))
            return error_new(ERR_INVALID, "%s: test %zu has no inputPath", path, test_index + 1);
        AUTO_FREE char *input = path_join(dir, doc_str(test, "inputPath"));
        visitor.visit(visitor.user, &(HealthCase){input, doc_str(test, "healthStatus.status"),
                                                  doc_str(test, "healthStatus.message")});
    }
    return NULL;
}

static Error *visit_directory(const char *dir, int levels, Visitor visitor)
{
    AUTO(strlist_drop) StrList names = {0};
    TRY(fs_list(dir, &names));
    if (strlist_has(&names, HEALTH_CASES_FILE))
        TRY(visit_file(dir, visitor));
    for (size_t i = 0; levels > 0 && i < names.len; i++) {
        AUTO_FREE char *inner = path_join(dir, names.items[i]);
        if (names.items[i][0] != '.' && fs_is_dir(inner))
            TRY(visit_directory(inner, levels - 1, visitor));
    }
    return NULL;
}

Error *health_cases_each(const char *dir, void (*visit)(void *user, const HealthCase *test), void *user)
{
    AUTO_FREE char *nested = path_join(dir, "resource_customizations");
    return visit_directory(fs_is_dir(nested) ? nested : dir, 2, (Visitor){visit, user});
}
