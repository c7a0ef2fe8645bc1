/* Lua asks no metamethod whether values of two types are equal, so row.price == 0 would be false
 * without a word. Each a == b is therefore compiled as a |P == P| b, where | with P turns a decimal
 * into the number that equals it. No operator binds between | and ==, and lines stay as they are.
 */
#include <ctype.h>

#include "base/text.h"
#include "operator/lua/child/parts.h"

#define PLAIN "_tailrace_plain"

static int make_plain(lua_State *lua) {
    int operand = lua_rawequal(lua, 1, lua_upvalueindex(1)) ? 2 : 1;
    if (child_is_decimal(lua, operand))
        child_push_plain(lua, operand);
    else
        lua_settop(lua, operand);
    return 1;
}

/* The end of the [==[ string ]==] that starts here, or NULL if none does. */
static const char *skip_long_string(const char *at) {
    size_t level = at[0] == '[' ? strspn(at + 1, "=") : 0;
    if (at[0] != '[' || at[level + 1] != '[')
        return NULL;
    for (at += level + 2; *at != '\0'; at++)
        if (*at == ']' && strspn(at + 1, "=") == level && at[level + 1] == ']')
            return at + level + 2;
    return at;
}

/* The end of the string or comment that starts here, or else of the character. */
static const char *skip(const char *at) {
    bool is_comment = text_after(at, "--") != NULL;
    const char *end = skip_long_string(is_comment ? at + 2 : at);
    if (end != NULL)
        return end;
    if (is_comment)
        return at + strcspn(at, "\r\n");
    if (*at != '"' && *at != '\'')
        return at + 1;
    for (end = at + 1; *end != '\0' && *end != *at; end++)
        end += end[0] == '\\' && end[1] != '\0';
    return end + (*end != '\0');
}

/* Most comparisons are with a string or nil, and need not pay. */
static bool may_be_number(const char *operand) {
    operand += strspn(operand, " \t");
    const char *rest = text_after(operand, "nil");
    return *operand != '"' && *operand != '\'' &&
           (rest == NULL || isalnum((unsigned char)*rest) || *rest == '_');
}

void child_run_script(lua_State *lua, Slice script) {
    Buffer original = {0}, text = {0};
    buffer_add_slice(&original, script);
    buffer_add_text(&text, "local " PLAIN " = ...; ");
    for (const char *at = buffer_text(&original), *end; *at != '\0'; at = end) {
        bool compares = (at[0] == '=' || at[0] == '~') && at[1] == '=';
        end = compares ? at + 2 : skip(at);
        if (compares && may_be_number(end))
            buffer_printf(&text, " |" PLAIN " %c= " PLAIN "| ", at[0]);
        else
            buffer_add(&text, at, (size_t)(end - at));
    }
    int status = luaL_loadbufferx(lua, text.data, text.size_bytes, "=" SCRIPT_CHUNK, "t");
    buffer_free(&original);
    buffer_free(&text);
    if (status != LUA_OK)
        lua_error(lua);
    lua_newtable(lua);
    lua_newtable(lua);
    lua_pushvalue(lua, -2);
    lua_pushcclosure(lua, make_plain, 1);
    lua_setfield(lua, -2, "__bor");
    lua_setmetatable(lua, -2);
    lua_call(lua, 1, 0);
}
