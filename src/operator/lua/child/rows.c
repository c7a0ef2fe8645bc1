/* Rows into Lua's tables and back. A value that comes back as it went in is answered as a copy, so
 * the engine keeps its own bytes, whatever Lua made of them. */
#include "base/text.h"
#include "data/loose.h"
#include "expr/compare.h"
#include "expr/document.h"
#include "operator/lua/child/parts.h"

/* The stack has these, then the columns' names, then the values that the row went in with. */
enum { AT_TRANSFORM = 1, AT_NUMBERS /* of the fields, by name */, AT_ROW, AT_NAMES };
enum { SPARE_FIELDS = 1, SPARE_SLOTS = 20 };

typedef struct {
    lua_State *lua;
    const Table *input;
    int column_count, field_count;
    Buffer *reply;
    size_t most_bytes;
    Slice *documents; /* by column: the JSON text of this row's value */
} Calls;

static Arena row_arena, batch_arena;

static int given_at(const Calls *calls, int column) {
    return AT_NAMES + calls->column_count + column;
}

static void push_document(lua_State *lua, const Column *column, Slice text) {
    Eval *eval = child_fresh_eval();
    Datum datum = datum_from_json(eval, text);
    if (datum_failed(datum) || eval->excess != NULL)
        child_push_box(lua, BOX_UNREADABLE, slice_of(column->name));
    else
        child_push_datum(lua, eval, datum);
}

static void push_value(lua_State *lua, const Column *column, TypeKind kind, Value value) {
    static Buffer text;
    switch (kind) {
    case TYPE_BOOL:
        lua_pushboolean(lua, value.integer != 0);
        break;
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64:
        lua_pushinteger(lua, value.integer);
        break;
    case TYPE_FLOAT32:
    case TYPE_FLOAT64:
        lua_pushnumber(lua, kind == TYPE_FLOAT32 ? value_widen_float(value.real) : value.real);
        break;
    case TYPE_DECIMAL:
        child_push_box(lua, BOX_DECIMAL, value_bytes(kind, &value));
        break;
    case TYPE_BYTES:
    case TYPE_TEXT:
    case TYPE_OTHER:
        lua_pushlstring(lua, value.blob->data, value.blob->size_bytes);
        break;
    case TYPE_JSON:
    case TYPE_JSONB:
        push_document(lua, column, value_bytes(kind, &value));
        break;
    default:
        text.size_bytes = 0;
        value_format(&text, kind, value);
        lua_pushlstring(lua, text.data, text.size_bytes);
    }
}

static void push_cell(Calls *calls, Scanner *in, int index) {
    const Column *column = &calls->input->columns[index];
    CellState state = scan_u8(in);
    TypeKind kind = column->kind;
    if (state == CELL_UNSENT) {
        child_push_box(calls->lua, BOX_UNREADABLE, slice_of(column->name));
        return;
    }
    Value value = state == CELL_PRESENT ? frame_scan_value(in, &row_arena, kind) : (Value){0};
    if (state == CELL_NULL || (column->is_loose && !loose_unwrap(&row_arena, &value, &kind))) {
        lua_pushnil(calls->lua);
        return;
    }
    if (kind == TYPE_JSON || kind == TYPE_JSONB)
        calls->documents[index] = value_bytes(kind, &value);
    push_value(calls->lua, column, kind, value);
}

static void push_row(Calls *calls, Scanner *in) {
    lua_State *lua = calls->lua;
    arena_reset(&row_arena);
    lua_settop(lua, given_at(calls, 0) - 1);
    lua_createtable(lua, 0, calls->column_count + SPARE_FIELDS);
    lua_replace(lua, AT_ROW);
    for (int i = 0; i < calls->column_count; i++) {
        push_cell(calls, in, i);
        lua_pushvalue(lua, AT_NAMES + i);
        lua_pushvalue(lua, -2);
        lua_rawset(lua, AT_ROW);
    }
}

/* Whether the top of the stack is the column's value, or for a table the same one. */
static bool is_given(const Calls *calls, int column) {
    lua_State *lua = calls->lua;
    int given = given_at(calls, column);
    if (lua_type(lua, -1) != LUA_TNUMBER || lua_type(lua, given) != LUA_TNUMBER)
        return lua_rawequal(lua, -1, given);
    if (lua_isinteger(lua, -1) || lua_isinteger(lua, given))
        return lua_isinteger(lua, -1) == lua_isinteger(lua, given) && lua_rawequal(lua, -1, given);
    Value a = {.real = lua_tonumber(lua, -1)}, b = {.real = lua_tonumber(lua, given)};
    return a.integer == b.integer;
}

/* The column whose value has moved to another field, if its type is to go with it; else -1. */
static int find_moved(const Calls *calls, int type) {
    for (int i = 0; i < calls->column_count; i++) {
        TypeKind kind = calls->input->columns[i].kind;
        bool is_spelt = (kind >= TYPE_DATE && kind <= TYPE_TIMESTAMPTZ) || kind == TYPE_UUID;
        if (type != LUA_TSTRING || is_spelt) {
            if (is_given(calls, i))
                return i;
        } else if (kind == TYPE_BYTES && is_given(calls, i)) {
            Slice text = child_string_at(calls->lua, -1);
            if (!text_is_utf8(text) || memchr(text.data, '\0', text.size_bytes) != NULL)
                return i;
        }
    }
    return -1;
}

static void add_copy(Buffer *reply, int column) {
    buffer_add_char(reply, TAG_COPY);
    buffer_add_be16(reply, (uint16_t)column);
}

static void add_fixed(Buffer *reply, TypeKind kind, Value value) {
    buffer_add_char(reply, (char)kind);
    frame_add_value(reply, kind, value);
}

static void add_blob(Buffer *reply, TypeKind kind, Slice bytes) {
    buffer_add_char(reply, (char)kind);
    frame_add_text(reply, bytes);
}

static void add_table(const Calls *calls, int column) {
    Eval *eval = child_fresh_eval();
    Datum datum = child_datum_at(calls->lua, eval, -1);
    if (column >= 0 && datum_equal(eval, datum, datum_from_json(eval, calls->documents[column])) &&
        eval->excess == NULL)
        add_copy(calls->reply, column);
    else
        add_blob(calls->reply, TYPE_JSONB, child_json_of(calls->lua, eval, datum));
}

/* The field's name and value are at the top of the stack. */
static void add_value(const Calls *calls, int field) {
    lua_State *lua = calls->lua;
    Buffer *reply = calls->reply;
    int type = lua_type(lua, -1);
    const Box *box = child_box_at(lua, -1);
    int column = field < calls->column_count && is_given(calls, field) ? field : -1;
    if (column < 0 &&
        (type == LUA_TSTRING || type == LUA_TTABLE || (box != NULL && box->kind == BOX_UNREADABLE)))
        column = find_moved(calls, type);
    if (type == LUA_TTABLE)
        add_table(calls, column);
    else if (column >= 0)
        add_copy(reply, column);
    else if (type == LUA_TNUMBER && lua_isinteger(lua, -1))
        add_fixed(reply, TYPE_INT64, (Value){.integer = lua_tointeger(lua, -1)});
    else if (type == LUA_TNUMBER)
        add_fixed(reply, TYPE_FLOAT64, (Value){.real = lua_tonumber(lua, -1)});
    else if (type == LUA_TBOOLEAN)
        add_fixed(reply, TYPE_BOOL, (Value){.integer = lua_toboolean(lua, -1)});
    else if (type == LUA_TSTRING)
        add_blob(reply, TYPE_TEXT, child_string_at(lua, -1));
    else if (type == LUA_TLIGHTUSERDATA)
        buffer_add_char(reply, TAG_NULL);
    else if (box != NULL && box->kind != BOX_UNREADABLE)
        add_blob(reply, box->kind == BOX_BYTES ? TYPE_BYTES : TYPE_DECIMAL, child_box_slice(box));
    else
        luaL_error(lua, "no column can hold the %s in \"%s\"", luaL_typename(lua, -1),
                   lua_tostring(lua, -2));
}

static int add_name(Calls *calls) {
    lua_State *lua = calls->lua;
    if (lua_type(lua, -2) != LUA_TSTRING)
        luaL_error(lua, "a row's fields need names, but one has a %s", luaL_typename(lua, -2));
    lua_pushvalue(lua, -2);
    bool is_known = lua_rawget(lua, AT_NUMBERS) != LUA_TNIL;
    int field = is_known ? (int)lua_tointeger(lua, -1) : calls->field_count++;
    lua_pop(lua, 1);
    buffer_add_be16(calls->reply, (uint16_t)field);
    if (is_known)
        return field;
    if (field >= calls->column_count + SCRIPT_MAX_NEW_FIELDS)
        luaL_error(lua, "it has returned more than %d new fields", SCRIPT_MAX_NEW_FIELDS);
    frame_add_text(calls->reply, child_string_at(lua, -2));
    lua_pushvalue(lua, -2);
    lua_pushinteger(lua, field);
    lua_rawset(lua, AT_NUMBERS);
    return field;
}

static void check_room(const Calls *calls) {
    if (calls->reply->size_bytes > calls->most_bytes)
        luaL_error(calls->lua, "its rows need more than its %s of memory",
                   text_size(calls->most_bytes).text);
}

/* The one at the top of the stack. */
static void add_row(Calls *calls) {
    lua_State *lua = calls->lua;
    buffer_add_char(calls->reply, (char)lua_rawequal(lua, -1, AT_ROW));
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        add_value(calls, add_name(calls));
        check_room(calls);
    }
    buffer_add_be16(calls->reply, FIELD_END);
    check_room(calls);
}

static bool is_row(lua_State *lua) {
    lua_pushnil(lua);
    if (!lua_next(lua, -2))
        return lua_rawequal(lua, -1, AT_ROW);
    bool has_name = lua_type(lua, -2) == LUA_TSTRING;
    lua_pop(lua, 2);
    return has_name;
}

static uint32_t add_list(Calls *calls) {
    lua_State *lua = calls->lua;
    uint32_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        count++;
    buffer_add_be32(calls->reply, count);
    for (uint32_t i = 1; i <= count; i++) {
        if (lua_rawgeti(lua, -1, i) != LUA_TTABLE)
            luaL_error(lua, "item %d of its list is a %s value, and not a row", (int)i,
                       luaL_typename(lua, -1));
        add_row(calls);
        lua_pop(lua, 1);
    }
    return count;
}

/* Gives the number of rows. */
static uint32_t add_result(Calls *calls) {
    lua_State *lua = calls->lua;
    if (!lua_toboolean(lua, -1)) {
        buffer_add_be32(calls->reply, 0);
        check_room(calls);
        return 0;
    }
    if (!lua_istable(lua, -1))
        luaL_error(lua, "transform returned a %s, and not a row, a list of rows or nil",
                   luaL_typename(lua, -1));
    if (!is_row(lua))
        return add_list(calls);
    buffer_add_be32(calls->reply, 1);
    add_row(calls);
    return 1;
}

/* Leaves the first result. A further table would be a row that is lost. */
static void call_transform(lua_State *lua) {
    int first = lua_gettop(lua) + 1;
    lua_pushvalue(lua, AT_TRANSFORM);
    lua_pushvalue(lua, AT_ROW);
    lua_call(lua, 1, LUA_MULTRET);
    bool has_more = false;
    for (int i = lua_gettop(lua); i > first; i--)
        has_more |= lua_istable(lua, i);
    lua_settop(lua, first);
    if (has_more)
        luaL_error(lua, "transform returned a table after its first result; put rows in one list");
}

void child_transform_rows(lua_State *lua, const Table *input, Scanner *request, Buffer *reply,
                          size_t most_bytes) {
    int count = (int)input->column_count;
    arena_reset(&batch_arena);
    Calls calls = {lua,
                   input,
                   count,
                   count,
                   reply,
                   most_bytes,
                   ARENA_NEW(&batch_arena, Slice, input->column_count)};
    luaL_checkstack(lua, 2 * count + SPARE_SLOTS, NULL);
    lua_getglobal(lua, "transform");
    lua_createtable(lua, 0, count);
    lua_pushnil(lua);
    for (int i = 0; i < count; i++) {
        lua_pushstring(lua, input->columns[i].name);
        lua_pushinteger(lua, i);
        lua_setfield(lua, AT_NUMBERS, input->columns[i].name);
    }
    uint32_t row_count = scan_be32(request), total = 0;
    bool has_lists = false;
    size_t head = reply->size_bytes;
    buffer_extend(reply, sizeof total + 1);
    for (uint32_t row = 0; row < row_count; row++) {
        child_watch_row(row);
        push_row(&calls, request);
        call_transform(lua);
        uint32_t returned = add_result(&calls);
        total += returned;
        has_lists |= returned > 1;
    }
    check_room(&calls);
    buffer_set_be32(reply, head, total);
    reply->data[head + sizeof total] = (char)has_lists;
}
