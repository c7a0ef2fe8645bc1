/* What the files of a script's process share. It has one thread and one script, so they keep their
 * state in statics. A function that takes a lua_State may raise a Lua error. */
#pragma once

#include <lauxlib.h>

#include "expr/eval.h"
#include "operator/lua/wire.h"

/* channel.c. Each ends the process if the engine has gone. The senders are safe in a handler. */
Scanner child_receive(Buffer *body);
void child_send(Slice frame);
/* Cuts a message that is too long. */
void child_send_message(FrameType type, Slice message);
void child_send_failure(FrameType type, uint32_t row, int line, const char *message);

/* sandbox.c */
/* From here on the process can only compute, and use its channel. */
MUST_USE bool child_lock_down(size_t memory_bytes, Error *err);

/* watch.c */
/* Ends the process, with a report, if a row takes too long or crashes it. */
MUST_USE bool child_watch_start(int64_t timeout_ms, Error *err);
/* Says which thread is at work; NULL for none. */
void child_watch_thread(lua_State *thread);
/* Starts the clock anew. */
void child_watch_row(uint32_t row);
uint32_t child_watched_row(void);
/* Tells the engine, with the script's line. */
void child_report(FrameType type, lua_State *thread, uint32_t row, const char *message);

/* box.c: the values that Lua has no type for. */
typedef enum { BOX_DECIMAL, BOX_BYTES, BOX_UNREADABLE } BoxKind;

typedef struct {
    BoxKind kind;
    size_t size_bytes;
    char data[]; /* digits, bytes, or the column's name; with a NUL */
} Box;

/* Leaves its metatable on the stack. */
void child_define_box(lua_State *lua, BoxKind kind, const luaL_Reg *metamethods);
void child_push_box(lua_State *lua, BoxKind kind, Slice data);
/* NULL for any other value. Scripts cannot make userdata, so each one is a Box. */
static inline const Box *child_box_at(lua_State *lua, int index) {
    return lua_type(lua, index) == LUA_TUSERDATA ? lua_touserdata(lua, index) : NULL;
}

static inline Slice child_box_slice(const Box *box) {
    return (Slice){box->data, box->size_bytes};
}

static inline bool child_is_decimal(lua_State *lua, int index) {
    const Box *box = child_box_at(lua, index);
    return box != NULL && box->kind == BOX_DECIMAL;
}

static inline Slice child_string_at(lua_State *lua, int index) {
    Slice text;
    text.data = lua_tolstring(lua, index, &text.size_bytes);
    return text;
}

void child_open_boxes(lua_State *lua);

/* document.c: between Lua's values and those of expressions, which have JSON and decimals. */
/* Drops the datums that were made before. No script may run while one is in use. */
Eval *child_fresh_eval(void);
/* Raises the error if it is one. */
Datum child_check(lua_State *lua, const Eval *eval, Datum datum);
void child_push_datum(lua_State *lua, Eval *eval, Datum datum);
Datum child_datum_at(lua_State *lua, Eval *eval, int index);
/* Valid until the eval is used again. */
Slice child_json_of(lua_State *lua, Eval *eval, Datum datum);
void child_open_json(lua_State *lua);

/* decimal.c. It comes after the standard libraries, which it teaches about decimals. */
void child_open_decimals(lua_State *lua);
/* Pushes the Lua number that equals the decimal, or else the decimal. */
void child_push_plain(lua_State *lua, int index);

/* equality.c */
/* Compiles the script and runs its top level. */
void child_run_script(lua_State *lua, Slice script);

/* library.c */
void child_open_library(lua_State *lua);

/* rows.c */
/* Calls transform for each row of the request, and fills the body of the reply. */
void child_transform_rows(lua_State *lua, const Table *input, Scanner *request, Buffer *reply,
                          size_t most_bytes);
