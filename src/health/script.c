#include "health/script.h"

#include <lauxlib.h>

#include "base/doc.h"
#include "health/result.h"
#include "health/sandbox.h"

enum { MAX_MESSAGE_LENGTH = 16384 };

typedef struct {
    Str script;
    const json_t *live;
    Health health;
} Run;

static void push_value(lua_State *lua, json_t *value)
{
    luaL_checkstack(lua, 3, "the object is nested too deeply");
    const char *key;
    json_t *member;
    if (json_is_object(value)) {
        lua_createtable(lua, 0, (int)json_object_size(value));
        json_object_foreach(value, key, member) {
            push_value(lua, member);
            lua_setfield(lua, -2, key);
        }
    } else if (json_is_array(value)) {
        lua_createtable(lua, (int)json_array_size(value), 0);
        DOC_EACH(item, value) {
            push_value(lua, item);
            lua_rawseti(lua, -2, (int)item_index + 1);
        }
    } else if (json_is_string(value)) {
        lua_pushlstring(lua, json_string_value(value), json_string_length(value));
    } else if (json_is_number(value)) {
        lua_pushnumber(lua, json_number_value(value));
    } else if (json_is_boolean(value)) {
        lua_pushboolean(lua, json_is_true(value));
    } else {
        lua_pushnil(lua);
    }
}

/* False if the field is neither a string nor nil. */
static bool read_text(lua_State *lua, int table, const char *field, const char **text)
{
    lua_pushstring(lua, field);
    lua_rawget(lua, table);
    *text = lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "";
    return lua_type(lua, -1) == LUA_TSTRING || lua_isnil(lua, -1);
}

static Health read_result(lua_State *lua, int table)
{
    const char *status, *message;
    lua_pushnil(lua);
    bool is_map = lua_next(lua, table) && lua_type(lua, -2) == LUA_TSTRING;
    if (!is_map || !read_text(lua, table, "status", &status) || !read_text(lua, table, "message", &message))
        return (Health){HEALTH_NONE};
    if (health_parse(status) == HEALTH_NONE)
        return health_of(HEALTH_UNKNOWN, "Lua returned an invalid health status");
    return health_of(health_parse(status), "%.*s", MAX_MESSAGE_LENGTH, message);
}

static int run_script(lua_State *lua)
{
    Run *run = lua_touserdata(lua, 1);
    lua_newtable(lua);
    lua_setglobal(lua, "actionParams");
    push_value(lua, (json_t *)run->live);
    lua_setglobal(lua, "obj");
    if (str_starts(run->script, "\033")) /* bytecode is not verified */
        return luaL_error(lua, "a health script must be source text");
    if (luaL_loadbuffer(lua, run->script.ptr, run->script.len, "=<string>") != 0)
        return lua_error(lua);
    lua_call(lua, 0, LUA_MULTRET);
    int last = lua_gettop(lua);
    luaL_checkstack(lua, LUA_MINSTACK, "too many results");
    if (lua_istable(lua, last))
        run->health = read_result(lua, last);
    else if (last > 1 && !lua_isnil(lua, last))
        return luaL_error(lua, "expect table output from Lua script, not %s", luaL_typename(lua, last));
    return 0;
}

Error *script_run(Script script, const json_t *live, int64_t cpu_ms, size_t memory_mib, Health *out)
{
    AUTO(buf_drop) Buf source = {0};
    sandbox_rewrite_goto(&source, str_of(script.text + (text_starts(script.text, "\xef\xbb\xbf") ? 3 : 0)));
    Run run = {.script = buf_view(&source), .live = live};
    Error *err = sandbox_run(&(SandboxSpec){script.open_libs, cpu_ms, run_script, &run, memory_mib});
    if (err && err->kind != ERR_INVALID)
        return err;
    *out = err ? health_failure(err) : run.health;
    return NULL;
}
