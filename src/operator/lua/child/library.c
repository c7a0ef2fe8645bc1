/* The globals that a script has. */
#include <lualib.h>

#include "data/calendar.h"
#include "operator/lua/child/parts.h"

enum { SECOND_US = 1000000 };

static int print_line(lua_State *lua) {
    static unsigned printed;
    int count = lua_gettop(lua);
    luaL_Buffer line;
    luaL_buffinit(lua, &line);
    for (int i = 1; i <= count; i++) {
        luaL_addstring(&line, i > 1 ? " " : "");
        luaL_tolstring(lua, i, NULL);
        luaL_addvalue(&line);
    }
    luaL_pushresult(&line);
    if (printed < SCRIPT_MAX_PRINTS) {
        printed++;
        child_send_message(FRAME_PRINT, child_string_at(lua, -1));
    }
    return 0;
}

/* A finalizer could run the script in the middle of any of our own functions. */
static int set_metatable(lua_State *lua) {
    if (lua_istable(lua, 2)) {
        lua_pushliteral(lua, "__gc");
        luaL_argcheck(lua, lua_rawget(lua, 2) == LUA_TNIL, 2, "__gc is not available");
        lua_pop(lua, 1);
    }
    return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

static int to_epoch(lua_State *lua) {
    int64_t us;
    luaL_checkstring(lua, 1);
    if (!calendar_parse_iso(child_string_at(lua, 1), &us) || us == INT64_MIN ||
        __builtin_add_overflow(us, CALENDAR_UNIX_US, &us))
        return luaL_error(lua, "\"%s\" is not a finite timestamp", lua_tostring(lua, 1));
    if (us % SECOND_US == 0)
        lua_pushinteger(lua, us / SECOND_US);
    else
        lua_pushnumber(lua, (double)us / SECOND_US);
    return 1;
}

static int to_timestamp(lua_State *lua) {
    static const double earliest = -1.88e11, latest = 9.2e12;
    double seconds = luaL_checknumber(lua, 1), whole = floor(seconds);
    luaL_argcheck(lua, seconds >= earliest && seconds <= latest, 1, "out of range");
    Buffer *text = eval_start_text(child_fresh_eval());
    calendar_format(text, TYPE_TIMESTAMPTZ,
                    (int64_t)whole * SECOND_US + llround((seconds - whole) * SECOND_US) -
                        CALENDAR_UNIX_US);
    lua_pushlstring(lua, text->data, text->size_bytes);
    return 1;
}

/* Each name is between spaces. */
static void keep_only(lua_State *lua, const char *library, const char *names) {
    lua_getglobal(lua, library);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 2)) {
        if (strstr(names, lua_pushfstring(lua, " %s ", lua_tostring(lua, -2))) != NULL)
            continue;
        lua_pushvalue(lua, -3);
        lua_pushnil(lua);
        lua_rawset(lua, -6);
    }
    lua_pop(lua, 1);
}

void child_open_library(lua_State *lua) {
    static const luaL_Reg libraries[] = {
        {LUA_GNAME, luaopen_base},       {LUA_COLIBNAME, luaopen_coroutine},
        {LUA_MATHLIBNAME, luaopen_math}, {LUA_STRLIBNAME, luaopen_string},
        {LUA_TABLIBNAME, luaopen_table}, {LUA_UTF8LIBNAME, luaopen_utf8},
        {LUA_OSLIBNAME, luaopen_os},
    };
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        luaL_requiref(lua, libraries[i].name, libraries[i].func, true);
        lua_pop(lua, 1);
    }
    keep_only(
        lua, LUA_GNAME,
        " _G _VERSION assert error getmetatable ipairs next pairs pcall rawequal rawget rawlen"
        " rawset select setmetatable tonumber tostring type xpcall"
        " coroutine math os string table utf8 ");
    keep_only(lua, LUA_OSLIBNAME, " clock date difftime time ");
    keep_only(lua, LUA_STRLIBNAME,
              " byte char find format gmatch gsub len lower match pack packsize rep reverse sub"
              " unpack upper ");
    lua_getglobal(lua, "setmetatable");
    lua_pushcclosure(lua, set_metatable, 1);
    lua_setglobal(lua, "setmetatable");
    lua_register(lua, "print", print_line);
    lua_register(lua, "epoch", to_epoch);
    lua_register(lua, "timestamp", to_timestamp);
    child_open_boxes(lua);
    child_open_decimals(lua);
    child_open_json(lua);
}
