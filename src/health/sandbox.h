/* A Lua 5.1 state for other people's scripts: no files, no processes, no bytecode, and bounded time, memory and stack.
 * A script that passes a limit is abandoned where it stands, so its own pcall cannot hold it up. */
#pragma once

#include <lua.h>

#include "base/error.h"
#include "base/str.h"

enum { SANDBOX_MEMORY_MIB = 32, SANDBOX_STACK_KIB = 384 };

typedef struct {
    bool open_libs; /* string and math, besides the basic functions, table and os */
    int64_t cpu_ms;
    /* Runs in the state, and finds user as a light userdata at index 1. It may be left by a long jump at any call into
     * Lua, so it must own nothing then. */
    lua_CFunction body;
    void *user;
    size_t memory_mib; /* 0: SANDBOX_MEMORY_MIB */
} SandboxSpec;

/* ERR_TIMEOUT or ERR_TOO_LARGE at a limit, ERR_INVALID for a Lua error. */
MUST_USE Error *sandbox_run(const SandboxSpec *spec);

/* For library functions that work without running Lua instructions. Does not return once the time is up. */
void sandbox_check_time(lua_State *lua);

/* In sandbox_libs.c. */
void sandbox_open_libraries(lua_State *lua, bool open_libs);

/* In sandbox_pattern.c. Goes through the search that the string library is about to make from offset, once or for all
 * matches, but checks the time as it goes: the library's own matcher cannot be interrupted, and can take for ever. */
void sandbox_rehearse_pattern(lua_State *lua, Str subject, size_t offset, const char *pattern, size_t max_matches);

/* In sandbox_goto.c. Argo CD's Lua has goto, and Lua 5.1 has not. Rewrites its one common use, a jump to a label that
 * ends the body of the innermost loop, and keeps every line where it is. Any other goto stays, as a syntax error. */
void sandbox_rewrite_goto(Buf *out, Str script);
