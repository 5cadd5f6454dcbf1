/* Whatever parses must read back the same after it was written. */
#include <stdlib.h>

#include "base/doc.h"
#include "base/yaml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *documents = NULL;
    if (error_discard(yamldoc_parse_all((Str){(const char *)data, size}, &documents)))
        return 0;
    DOC_EACH(document, documents) {
        AUTO(buf_drop) Buf text = {0};
        json_auto_t *again = NULL;
        yamldoc_write(&text, document);
        if (error_discard(yamldoc_parse(buf_view(&text), &again)))
            abort();
        AUTO_FREE char *before = doc_dump(document);
        AUTO_FREE char *after = doc_dump(again);
        if (!text_is(before, after))
            abort();
    }
    return 0;
}
