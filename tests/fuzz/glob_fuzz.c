/* The input is a pattern, a newline and a text. Only a valid pattern may match. */
#include <stdlib.h>

#include "base/glob.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Str pattern, text;
    str_cut((Str){(const char *)data, size}, '\n', &pattern, &text);
    for (GlobDialect dialect = GLOB_TEXT; dialect <= GLOB_DOUBLESTAR; dialect++)
        if (glob_match(dialect, pattern, text) && !glob_is_valid(dialect, pattern))
            abort();
    return 0;
}
