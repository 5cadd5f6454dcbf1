#include "io/address.h"

#include "base/str.h"

Error *address_parse(const char *address, char **host, int *port)
{
    const char *colon = strrchr(address, ':');
    int64_t number = 0;
    if (!colon || !str_to_int(str_of(colon + 1), &number) || number < 0 || number > 65535)
        return error_new(ERR_INVALID, "\"%s\" is not HOST:PORT, such as 127.0.0.1:8080", address);
    Str name = {address, (size_t)(colon - address)};
    *host = str_dup(str_starts(name, "[") && str_ends(name, "]") ? (Str){name.ptr + 1, name.len - 2} : name);
    *port = (int)number;
    return NULL;
}
