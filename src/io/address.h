/* TCP addresses as flags write them. */
#pragma once

#include "base/error.h"

/* Splits "host:port", "[::1]:port" or ":port". *host is released with free(). */
MUST_USE Error *address_parse(const char *address, char **host, int *port);
