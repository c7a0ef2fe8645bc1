#include "operator/lua/child/parts.h"

static int metatables[BOX_UNREADABLE + 1]; /* references into the registry */

void child_define_box(lua_State *lua, BoxKind kind, const luaL_Reg *metamethods) {
    static const char *const names[] = {"decimal", "bytes", "unreadable"};
    lua_newtable(lua);
    luaL_setfuncs(lua, metamethods, 0);
    lua_pushstring(lua, names[kind]);
    lua_setfield(lua, -2, "__name");
    lua_pushstring(lua, names[kind]);
    lua_setfield(lua, -2, "__metatable");
    lua_pushvalue(lua, -1);
    metatables[kind] = luaL_ref(lua, LUA_REGISTRYINDEX);
}

void child_push_box(lua_State *lua, BoxKind kind, Slice data) {
    Box *box = lua_newuserdatauv(lua, sizeof *box + data.size_bytes + 1, 0);
    box->kind = kind;
    box->size_bytes = data.size_bytes;
    memcpy(box->data, data.data, data.size_bytes);
    box->data[data.size_bytes] = '\0';
    lua_rawgeti(lua, LUA_REGISTRYINDEX, metatables[kind]);
    lua_setmetatable(lua, -2);
}

static int make_bytes(lua_State *lua) {
    if (lua_isnoneornil(lua, 1)) {
        lua_pushnil(lua);
        return 1;
    }
    luaL_checktype(lua, 1, LUA_TSTRING);
    child_push_box(lua, BOX_BYTES, child_string_at(lua, 1));
    return 1;
}

static int bytes_to_string(lua_State *lua) {
    const Box *box = child_box_at(lua, 1);
    lua_pushlstring(lua, box->data, box->size_bytes);
    return 1;
}

static int refuse_use(lua_State *lua) {
    const Box *box = child_box_at(lua, 1);
    if (box == NULL || box->kind != BOX_UNREADABLE)
        box = child_box_at(lua, 2);
    return luaL_error(lua, "the value of \"%s\" is not of its column's type, and cannot be read",
                      box->data);
}

void child_open_boxes(lua_State *lua) {
    static const char *const uses[] = {"__add", "__sub",   "__mul",    "__div",     "__mod",
                                       "__pow", "__unm",   "__idiv",   "__len",     "__lt",
                                       "__le",  "__index", "__concat", "__tostring"};
    child_define_box(lua, BOX_BYTES, (luaL_Reg[]){{"__tostring", bytes_to_string}, {0}});
    child_define_box(lua, BOX_UNREADABLE, (luaL_Reg[]){{0}});
    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        lua_pushcfunction(lua, refuse_use);
        lua_setfield(lua, -2, uses[i]);
    }
    lua_pop(lua, 2);
    lua_register(lua, "bytes", make_bytes);
}
