/* The life of a script's process: one FRAME_START, and then rows. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "operator/lua/child.h"
#include "operator/lua/child/parts.h"

static size_t used_bytes, most_bytes;
static bool is_script_running; /* else Lua has nowhere to raise an error */
static uint32_t frugal_row;    /* the last one during which little memory was in use */
static Arena arena;
static Table input;
static Slice script;
static Scanner request;
static Buffer reply;

static void *allocate(void *context, void *block, size_t old_bytes, size_t new_bytes) {
    (void)context;
    size_t others_bytes = used_bytes - (block ? old_bytes : 0);
    if (new_bytes == 0) {
        free(block);
        used_bytes = others_bytes;
        return NULL;
    }
    if (used_bytes < most_bytes / 8)
        frugal_row = child_watched_row();
    if (is_script_running && (new_bytes > most_bytes || others_bytes + new_bytes > most_bytes))
        return NULL;
    block = realloc(block, new_bytes);
    if (block != NULL)
        used_bytes = others_bytes + new_bytes;
    return block;
}

static int start(lua_State *lua) {
    child_open_library(lua);
    child_run_script(lua, script);
    if (lua_getglobal(lua, "transform") != LUA_TFUNCTION)
        luaL_error(lua, "it defines no global function transform(row)");
    return 0;
}

static int transform(lua_State *lua) {
    child_transform_rows(lua, &input, &request, &reply, most_bytes);
    return 0;
}

static void report(lua_State *thread, int status) {
    if (status == LUA_ERRMEM) {
        /* What earlier rows have left in globals is not this one's fault. */
        child_report(FRAME_EXHAUSTED, thread,
                     frugal_row == child_watched_row() ? frugal_row : NO_ROW,
                     arena_printf(&arena, "it needs more than its %s of memory",
                                  text_size(most_bytes).text));
        _exit(EXIT_FAILURE);
    }
    char message[64];
    snprintf(message, sizeof message, "it raised a %s as an error", luaL_typename(thread, -1));
    child_report(FRAME_ERROR, thread, NO_ROW,
                 lua_type(thread, -1) == LUA_TSTRING ? lua_tostring(thread, -1) : message);
}

/* A coroutine keeps its stack after an error, even for want of memory, so the line can be read. */
static void answer(lua_State *lua, lua_CFunction work) {
    int result_count;
    lua_State *thread = lua_newthread(lua);
    frame_begin(&reply, FRAME_DONE);
    lua_pushcfunction(thread, work);
    child_watch_thread(thread);
    frugal_row = NO_ROW;
    is_script_running = true;
    int status = lua_resume(thread, NULL, 0, &result_count);
    is_script_running = false;
    child_watch_thread(NULL);
    frame_end(&reply);
    if (status == LUA_OK)
        child_send(buffer_slice(&reply));
    else
        report(thread, status);
    lua_settop(lua, 0);
}

_Noreturn void script_child_main(void) {
    Buffer first = {0}, body = {0};
    Scanner in = child_receive(&first);
    int64_t timeout_ms = scan_be32(&in);
    most_bytes = scan_be32(&in);
    script = frame_scan_text(&in);
    for (size_t left = scan_be32(&in); left > 0 && !in.failed; left--) {
        Column column = {.name = scan_string(&in)};
        column.kind = scan_u8(&in);
        column.is_loose = scan_u8(&in);
        table_add_column(&arena, &input, column);
    }
    Error err;
    if (!child_watch_start(timeout_ms, &err) || !child_lock_down(most_bytes, &err)) {
        child_send_failure(FRAME_ERROR, NO_ROW, 0, err.message);
        _exit(EXIT_FAILURE);
    }
    lua_State *lua = memory_check(lua_newstate(allocate, NULL));
    answer(lua, start);
    for (;;) {
        request = child_receive(&body);
        answer(lua, transform);
    }
}
