/* A null member of a JSON object is nil, as a NULL column is, and the table's metatable remembers
 * it. Elsewhere null is json.null, since nil would end a list. */
#include <stdlib.h>

#include "base/text.h"
#include "expr/dict.h"
#include "expr/document.h"
#include "expr/numeric.h"
#include "operator/lua/child/parts.h"

#define LIST_MARK "list" /* the metatable that tells an empty list from an empty object */
#define NULLS "nulls"

enum { STACK_SLOTS = 6 };

typedef struct {
    Datum key, value;
} Member;

Eval *child_fresh_eval(void) {
    static Arena arena;
    static Eval eval = {&arena, .keeps_digits = true};
    arena_reset(&arena);
    buffer_clear(&eval.text);
    eval.steps = 0;
    eval.excess = NULL;
    return &eval;
}

Datum child_check(lua_State *lua, const Eval *eval, Datum datum) {
    if (eval->excess != NULL || datum_failed(datum))
        luaL_error(lua, "%s", eval->excess ? eval->excess : datum.data);
    return datum;
}

/* A script can reach the metatable, and must not get a finalizer by way of it. */
static void mark_list(lua_State *lua) {
    luaL_getmetatable(lua, LIST_MARK);
    lua_pushliteral(lua, "__gc");
    lua_pushnil(lua);
    lua_rawset(lua, -3);
    lua_setmetatable(lua, -2);
}

static void push_object(lua_State *lua, Eval *eval, const Dict *dict) {
    int null_count = 0;
    lua_createtable(lua, 0, (int)dict->count);
    for (size_t i = 0; i < dict->count; i++) {
        null_count += dict->values[i].kind == KIND_NULL;
        if (dict->values[i].kind == KIND_NULL)
            continue;
        child_push_datum(lua, eval, dict->keys[i]);
        child_push_datum(lua, eval, dict->values[i]);
        lua_rawset(lua, -3);
    }
    if (null_count == 0)
        return;
    lua_createtable(lua, 0, 1);
    lua_createtable(lua, 0, null_count);
    for (size_t i = 0; i < dict->count; i++) {
        if (dict->values[i].kind != KIND_NULL)
            continue;
        child_push_datum(lua, eval, dict->keys[i]);
        lua_pushlightuserdata(lua, NULL);
        lua_rawset(lua, -3);
    }
    lua_setfield(lua, -2, NULLS);
    lua_setmetatable(lua, -2);
}

void child_push_datum(lua_State *lua, Eval *eval, Datum datum) {
    luaL_checkstack(lua, STACK_SLOTS, NULL);
    switch (datum.kind) {
    case KIND_BOOL:
        lua_pushboolean(lua, datum.integer != 0);
        break;
    case KIND_INT:
        lua_pushinteger(lua, datum.integer);
        break;
    case KIND_DOUBLE:
        lua_pushnumber(lua, datum.real);
        break;
    case KIND_DECIMAL:
        numeric_format(eval_start_text(eval), datum.numeric);
        child_push_box(lua, BOX_DECIMAL, buffer_slice(&eval->text));
        break;
    case KIND_STRING:
        lua_pushlstring(lua, datum.data, datum.size);
        break;
    case KIND_LIST:
        lua_createtable(lua, (int)datum.size, 0);
        mark_list(lua);
        for (uint32_t i = 0; i < datum.size; i++) {
            child_push_datum(lua, eval, datum.items[i]);
            lua_rawseti(lua, -2, i + 1);
        }
        break;
    case KIND_MAP:
        push_object(lua, eval, datum.dict);
        break;
    default:
        lua_pushlightuserdata(lua, NULL);
    }
}

static Datum read_value(lua_State *lua, Eval *eval, int index, int depth);

static int compare_members(const void *a, const void *b) {
    Datum x = ((const Member *)a)->key, y = ((const Member *)b)->key;
    if (x.kind != y.kind)
        return (int)x.kind - (int)y.kind;
    if (x.kind == KIND_INT)
        return (x.integer > y.integer) - (x.integer < y.integer);
    int order = memcmp(x.data, y.data, x.size < y.size ? x.size : y.size);
    return order != 0 ? order : (x.size > y.size) - (x.size < y.size);
}

/* Adds the members of one table that another, unless that is 0, lacks. */
static void read_members(lua_State *lua, Eval *eval, int table, int other, int depth,
                         Member **members, size_t *count) {
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) {
        if (other != 0) {
            lua_pushvalue(lua, -2);
            bool is_there = lua_rawget(lua, other) != LUA_TNIL;
            lua_pop(lua, 1);
            if (is_there)
                continue;
        }
        if (lua_type(lua, -2) != LUA_TSTRING && !lua_isinteger(lua, -2))
            luaL_error(lua, "JSON has no place for a key that is a %s", luaL_typename(lua, -2));
        int top = lua_gettop(lua);
        Member member = {read_value(lua, eval, top - 1, depth), read_value(lua, eval, top, depth)};
        ARENA_PUSH(eval->arena, *members, *count, member);
    }
}

/* Of members that are sorted by their places. A gap is null. */
static Datum list_of(lua_State *lua, Eval *eval, const Member *members, size_t count) {
    size_t size = (size_t)members[count - 1].key.integer;
    if (!eval_spend(eval, size - count, 0))
        return child_check(lua, eval, eval_exceeded(eval));
    Datum *items = arena_alloc(eval->arena, size * sizeof *items);
    for (size_t i = 0; i < size; i++)
        items[i] = members->key.integer == (int64_t)i + 1 ? (members++)->value
                                                          : (Datum){.kind = KIND_NULL};
    return datum_list(items, size);
}

static Datum read_table(lua_State *lua, Eval *eval, int index, int depth) {
    Member *members = NULL;
    size_t count = 0;
    int top = lua_gettop(lua);
    bool is_marked = false;
    luaL_checkstack(lua, STACK_SLOTS, NULL);
    read_members(lua, eval, index, 0, depth, &members, &count);
    if (luaL_getmetafield(lua, index, NULLS) == LUA_TTABLE) {
        read_members(lua, eval, top + 1, index, depth, &members, &count);
    } else if (lua_getmetatable(lua, index)) {
        luaL_getmetatable(lua, LIST_MARK);
        is_marked = lua_rawequal(lua, -1, -2);
    }
    lua_settop(lua, top);
    if (count == 0 && is_marked)
        return datum_list(NULL, 0);
    if (count > 0)
        qsort(members, count, sizeof *members, compare_members);
    if (count > 0 && members[0].key.kind == KIND_INT && members[count - 1].key.kind == KIND_INT &&
        members[0].key.integer >= 1 &&
        (is_marked || members[count - 1].key.integer == (int64_t)count))
        return list_of(lua, eval, members, count);
    Dict *dict = dict_new(eval, count);
    for (size_t i = 0; dict != NULL && i < count; i++)
        dict_put(eval, dict, members[i].key, members[i].value);
    return child_check(lua, eval, datum_map(dict));
}

static Datum read_value(lua_State *lua, Eval *eval, int index, int depth) {
    if (!eval_descend(eval, depth))
        return child_check(lua, eval, eval_exceeded(eval));
    const Box *box = child_box_at(lua, index);
    switch (lua_type(lua, index)) {
    case LUA_TNIL:
    case LUA_TLIGHTUSERDATA:
        return (Datum){.kind = KIND_NULL};
    case LUA_TBOOLEAN:
        return datum_bool(lua_toboolean(lua, index));
    case LUA_TNUMBER:
        return lua_isinteger(lua, index) ? datum_int(lua_tointeger(lua, index))
                                         : datum_double(lua_tonumber(lua, index));
    case LUA_TSTRING:
        if (!text_is_utf8(child_string_at(lua, index)))
            luaL_error(lua, "JSON has no place for a string that is not UTF-8");
        return datum_string(child_string_at(lua, index));
    case LUA_TTABLE:
        return read_table(lua, eval, index, depth + 1);
    default:
        if (box != NULL && box->kind == BOX_BYTES)
            return datum_of_slice(KIND_BYTES, child_box_slice(box));
        return child_check(
            lua, eval,
            box != NULL && box->kind == BOX_DECIMAL
                ? numeric_parse(eval, child_box_slice(box))
                : eval_fail(eval, "JSON has no place for %s",
                            box ? "an unreadable value" : "a function or coroutine"));
    }
}

Datum child_datum_at(lua_State *lua, Eval *eval, int index) {
    return read_value(lua, eval, lua_absindex(lua, index), 0);
}

Slice child_json_of(lua_State *lua, Eval *eval, Datum datum) {
    if (!datum_to_json(eval, eval_start_text(eval), datum))
        child_check(lua, eval, eval_exceeded(eval));
    return buffer_slice(&eval->text);
}

static int encode(lua_State *lua) {
    luaL_checkany(lua, 1);
    Eval *eval = child_fresh_eval();
    Slice text = child_json_of(lua, eval, child_datum_at(lua, eval, 1));
    lua_pushlstring(lua, text.data, text.size_bytes);
    return 1;
}

static int decode(lua_State *lua) {
    luaL_checkstring(lua, 1);
    Eval *eval = child_fresh_eval();
    child_push_datum(lua, eval,
                     child_check(lua, eval, datum_from_json(eval, child_string_at(lua, 1))));
    return 1;
}

static int make_list(lua_State *lua) {
    lua_newtable(lua);
    mark_list(lua);
    return 1;
}

void child_open_json(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"encode", encode}, {"decode", decode}, {"list", make_list}, {0}};
    luaL_newmetatable(lua, LIST_MARK);
    lua_newtable(lua);
    luaL_setfuncs(lua, functions, 0);
    lua_pushlightuserdata(lua, NULL);
    lua_setfield(lua, -2, "null");
    lua_setglobal(lua, "json");
    lua_pop(lua, 1);
}
