#include "health/sandbox.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"

enum { INSTRUCTIONS_PER_CHECK = 100 };

typedef enum { WITHIN_LIMITS, OUT_OF_TIME, OUT_OF_MEMORY, OUT_OF_STACK } Breach;

/* Every allocation is on a ring, so that a state can be freed without its help. */
typedef struct Block {
    struct Block *previous, *next;
} Block;

typedef struct {
    Block ring;
    size_t bytes, memory_mib;
    int64_t cpu_deadline_ms, next_look_ms;
    uintptr_t stack_top;
    Breach breach;
    jmp_buf escape;
    const SandboxSpec *spec;
} Sandbox;

static int64_t thread_cpu_ms(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

static _Noreturn void abandon(Sandbox *sandbox, Breach breach)
{
    sandbox->breach = breach;
    longjmp(sandbox->escape, 1);
}

static void *allocate(void *user, void *memory, size_t old_size, size_t new_size)
{
    Sandbox *sandbox = user;
    if (new_size > old_size && new_size - old_size > sandbox->memory_mib * MIB - sandbox->bytes)
        abandon(sandbox, OUT_OF_MEMORY);
    sandbox->bytes += new_size - old_size;
    Block *block = memory ? (Block *)memory - 1 : NULL;
    if (block) {
        block->previous->next = block->next;
        block->next->previous = block->previous;
    }
    if (new_size == 0) {
        free(block);
        return NULL;
    }
    block = mem_resize(block, 1, sizeof(Block) + new_size);
    *block = (Block){&sandbox->ring, sandbox->ring.next};
    block->next->previous = block;
    sandbox->ring.next = block;
    return block + 1;
}

static Sandbox *sandbox_of(lua_State *lua)
{
    void *user = NULL;
    lua_getallocf(lua, &user);
    return user;
}

/* CPU time, so that a busy machine fails no script. It takes a system call, so the wall clock says when to look. */
void sandbox_check_time(lua_State *lua)
{
    Sandbox *sandbox = sandbox_of(lua);
    int64_t now = clock_ms();
    if (now < sandbox->next_look_ms)
        return;
    int64_t left = sandbox->cpu_deadline_ms - thread_cpu_ms();
    if (left <= 0)
        abandon(sandbox, OUT_OF_TIME);
    sandbox->next_look_ms = now + left;
}

static void on_progress(lua_State *lua, lua_Debug *event)
{
    (void)event;
    Sandbox *sandbox = sandbox_of(lua);
    if (sandbox->stack_top - (uintptr_t)__builtin_frame_address(0) > SANDBOX_STACK_KIB * KIB)
        abandon(sandbox, OUT_OF_STACK);
    sandbox_check_time(lua);
}

static int run_protected(lua_State *lua)
{
    Sandbox *sandbox = sandbox_of(lua);
    sandbox_open_libraries(lua, sandbox->spec->open_libs);
    lua_settop(lua, 1);
    lua_sethook(lua, on_progress, LUA_MASKCALL | LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK);
    return sandbox->spec->body(lua);
}

static Error *run_state(Sandbox *sandbox)
{
    if (setjmp(sandbox->escape)) {
        if (sandbox->breach == OUT_OF_TIME)
            return error_new(ERR_TIMEOUT, "the Lua script ran for more than %" PRId64 " ms", sandbox->spec->cpu_ms);
        if (sandbox->breach == OUT_OF_MEMORY)
            return error_new(ERR_TOO_LARGE, "the Lua script used more than %zu MiB of memory", sandbox->memory_mib);
        return error_new(ERR_TOO_LARGE, "the Lua script's calls are nested too deeply");
    }
    lua_State *lua = lua_newstate(allocate, sandbox);
    if (lua_cpcall(lua, run_protected, sandbox->spec->user) == 0)
        return NULL;
    const char *message = lua_tostring(lua, -1);
    return error_new(ERR_INVALID, "%.1000s", message ? message : "the Lua script raised an error that is not a string");
}

Error *sandbox_run(const SandboxSpec *spec)
{
    Sandbox sandbox = {
        .ring = {&sandbox.ring, &sandbox.ring},
        .memory_mib = spec->memory_mib ? spec->memory_mib : SANDBOX_MEMORY_MIB,
        .cpu_deadline_ms = thread_cpu_ms() + spec->cpu_ms,
        .stack_top = (uintptr_t)__builtin_frame_address(0),
        .spec = spec,
    };
    Error *err = run_state(&sandbox);
    for (Block *block = sandbox.ring.next, *next; block != &sandbox.ring; block = next) {
        next = block->next;
        free(block);
    }
    return err;
}
