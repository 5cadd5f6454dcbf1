/* The libraries that a script sees. Lua's hooks do not fire inside a C function, so each one that can work for long
 * without allocating has a guard in front of it. */
#include <lauxlib.h>
#include <lualib.h>

#include "health/sandbox.h"

/* More items than fit in the memory limit. Only a table with holes can claim such a length. */
#define MAX_TABLE_LENGTH (SANDBOX_MEMORY_MIB * MIB / 16)

static int call_original(lua_State *lua)
{
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    return lua_gettop(lua);
}

static Str string_argument(lua_State *lua, int index)
{
    Str text = {0};
    text.ptr = luaL_checklstring(lua, index, &text.len);
    return text;
}

static size_t start_offset(lua_State *lua, Str subject)
{
    lua_Integer start = luaL_optinteger(lua, 3, 1), length = (lua_Integer)subject.len;
    if (start < 0)
        start += length + 1;
    return start <= 0 ? 0 : (size_t)MIN(start - 1, length);
}

static int guard_match(lua_State *lua)
{
    Str subject = string_argument(lua, 1);
    sandbox_rehearse_pattern(lua, subject, start_offset(lua, subject), string_argument(lua, 2).ptr, 1);
    return call_original(lua);
}

static int guard_find(lua_State *lua)
{
    Str subject = string_argument(lua, 1), needle = string_argument(lua, 2);
    if (!lua_toboolean(lua, 4) && strpbrk(needle.ptr, "^$*+?.([%-"))
        return guard_match(lua);
    /* The library's plain search is quadratic, and memmem is not. */
    size_t offset = start_offset(lua, subject);
    const char *found = memmem(subject.ptr + offset, subject.len - offset, needle.ptr, needle.len);
    if (!found) {
        lua_pushnil(lua);
        return 1;
    }
    lua_pushinteger(lua, found - subject.ptr + 1);
    lua_pushinteger(lua, found - subject.ptr + (lua_Integer)needle.len);
    return 2;
}

static int guard_gmatch(lua_State *lua)
{
    const char *pattern = string_argument(lua, 2).ptr;
    if (*pattern == '^') { /* a literal here, and an anchor elsewhere */
        pattern = lua_pushfstring(lua, "%%%s", pattern);
        lua_replace(lua, 2);
    }
    sandbox_rehearse_pattern(lua, string_argument(lua, 1), 0, pattern, SIZE_MAX);
    return call_original(lua);
}

static int guard_gsub(lua_State *lua)
{
    enum { MAX_WORK = 1 << 28 };
    Str subject = string_argument(lua, 1);
    /* A replacement made of empty captures is scanned for each match, and yet allocates nothing. */
    if (lua_type(lua, 3) == LUA_TSTRING && memchr(lua_tostring(lua, 3), '%', lua_objlen(lua, 3)) &&
        lua_objlen(lua, 3) * subject.len > MAX_WORK)
        return luaL_error(lua, "replacement is too long");
    sandbox_rehearse_pattern(lua, subject, 0, string_argument(lua, 2).ptr, SIZE_MAX);
    return call_original(lua);
}

static int guard_rep(lua_State *lua)
{
    if (string_argument(lua, 1).len > 0)
        return call_original(lua);
    lua_pushliteral(lua, "");
    return 1;
}

static int guard_shift(lua_State *lua)
{
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_argcheck(lua, lua_objlen(lua, 1) <= MAX_TABLE_LENGTH, 1, "table is too long");
    luaL_argcheck(lua, lua_gettop(lua) < 3 || luaL_checkint(lua, 2) >= 0, 2, "position out of bounds");
    return call_original(lua);
}

static int less_than(lua_State *lua)
{
    lua_pushboolean(lua, lua_lessthan(lua, 1, 2));
    return 1;
}

static int guard_sort(lua_State *lua)
{
    if (lua_isnoneornil(lua, 2)) { /* a call for each comparison lets the hook fire */
        lua_settop(lua, 1);
        lua_pushcfunction(lua, less_than);
    }
    return call_original(lua);
}

static int do_nothing(lua_State *lua)
{
    (void)lua;
    return 0;
}

static int require_library(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1);
    lua_getfield(lua, LUA_REGISTRYINDEX, "_LOADED");
    lua_getfield(lua, -1, name);
    return lua_istable(lua, -1) ? 1 : luaL_error(lua, "module %s not found", name);
}

/* A NULL function removes the original. */
static const struct {
    const char *library, *name;
    lua_CFunction function;
} changes[] = {
    {"_G", "dofile"},
    {"_G", "load"},
    {"_G", "loadfile"},
    {"_G", "loadstring"},
    {"_G", "newproxy"},
    {"_G", "print", do_nothing},
    {"_G", "require", require_library},
    {"string", "dump"},
    {"string", "gfind"},
    {"string", "find", guard_find},
    {"string", "gmatch", guard_gmatch},
    {"string", "gsub", guard_gsub},
    {"string", "match", guard_match},
    {"string", "rep", guard_rep},
    {"table", "insert", guard_shift},
    {"table", "remove", guard_shift},
    {"table", "sort", guard_sort},
};

static void open_library(lua_State *lua, lua_CFunction open)
{
    lua_pushcfunction(lua, open);
    lua_call(lua, 0, 0);
}

static void keep_only_the_clock(lua_State *lua)
{
    static const char *const kept[] = {"clock", "date", "difftime", "time"};
    lua_getglobal(lua, "os");
    lua_newtable(lua);
    for (size_t i = 0; i < COUNT(kept); i++) {
        lua_getfield(lua, -2, kept[i]);
        lua_setfield(lua, -2, kept[i]);
    }
    lua_getfield(lua, LUA_REGISTRYINDEX, "_LOADED");
    lua_pushvalue(lua, -2);
    lua_setfield(lua, -2, "os");
    lua_pop(lua, 1);
    lua_setglobal(lua, "os");
    lua_pop(lua, 1);
}

void sandbox_open_libraries(lua_State *lua, bool open_libs)
{
    open_library(lua, luaopen_base);
    open_library(lua, luaopen_table);
    open_library(lua, luaopen_os);
    keep_only_the_clock(lua);
    if (open_libs) {
        open_library(lua, luaopen_string);
        open_library(lua, luaopen_math);
    }
    for (size_t i = 0; i < COUNT(changes); i++) {
        lua_getglobal(lua, changes[i].library);
        if (lua_istable(lua, -1)) {
            if (changes[i].function) {
                lua_getfield(lua, -1, changes[i].name);
                lua_pushcclosure(lua, changes[i].function, 1);
            } else {
                lua_pushnil(lua);
            }
            lua_setfield(lua, -2, changes[i].name);
        }
        lua_pop(lua, 1);
    }
}
