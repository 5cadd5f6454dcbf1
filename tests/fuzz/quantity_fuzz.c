/* Whatever parses has a canonical text that parses to the same value. */
#include <stdlib.h>

#include "model/quantity.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Quantity quantity, again;
    if (!quantity_parse((Str){(const char *)data, size}, &quantity))
        return 0;
    QuantityText canonical = quantity_canonical(quantity);
    if (!quantity_parse(str_of(canonical.text), &again) || quantity_compare(quantity, again) != 0)
        abort();
    return 0;
}
