/* The files of assets/, which the assembler builds into the binary. */
#pragma once

#include "io/web.h"

void assets_route(Web *web);
