/* LuaTransform: passes each row to a script's transform(row), in a process of its own. */
#include <lauxlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "operator/lua/result.h"

enum { LEAST_MEMORY_BYTES = 1 << 20, MOST_MEMORY_BYTES = 1 << 30 };
/* A page of ordinary rows has to fit, however little the script itself may use. */
enum { PAGE_BYTES = 64 << 20 };

static const Option OPTIONS[] = {
    {"script", OPTION_TEXT, "LUA", NULL, "Lua that defines transform(row)", .is_required = true},
    {"timeout", OPTION_DURATION, "TIME", "5s", "The processor time that one row may take", 10,
     3600000},
    {"memory", OPTION_SIZE, "SIZE", "128MiB", "The memory that the script may use"},
    {0},
};

typedef struct {
    Slice script;
    ScriptLesson lesson;
    ScriptProcess process;
    /* The engine finds a bad row by halving, and a hang is too slow to repeat each time. */
    bool has_culprit;
    Uint128 culprit;
    Error verdict;
} Transform;

static Slice script_of(const Config *config) {
    return slice_of(config_text(config, "script"));
}

static void check_script(Slice script, const char *path, Findings *findings) {
    lua_State *lua = memory_check(luaL_newstate());
    if (luaL_loadbufferx(lua, script.data, script.size_bytes, "=" SCRIPT_CHUNK, "t") != LUA_OK) {
        Error err;
        script_describe(&err, ERR_CONFIG, lua_tostring(lua, -1), 0);
        findings_at(findings, "dsl.illegal-expression", path, "%s", err.message);
    } else if (strstr(script.data, "transform") == NULL) {
        findings_at(findings, "dsl.illegal-expression", path, "the script defines no transform");
        findings_hint(findings, "Write: function transform(row) return row end");
    }
    lua_close(lua);
}

static void check(const Config *config, const char *path, Findings *findings) {
    check_script(script_of(config), arena_printf(findings->arena, "%s/script", path), findings);
    int64_t memory_bytes = config_size(config, "memory", NULL);
    if (memory_bytes < LEAST_MEMORY_BYTES || memory_bytes > MOST_MEMORY_BYTES)
        findings_at(findings, "dsl.illegal-value", arena_printf(findings->arena, "%s/memory", path),
                    "\"memory\" takes a size from 1MiB to 1GiB");
}

static const Table *open_transform(const Setup *setup, const Table *input, void **state) {
    const Config *config = &setup->node->config;
    Transform *transform = *state = ARENA_NEW(setup->arena, Transform, 1);
    transform->script = script_of(config);
    transform->process = (ScriptProcess){setup->node->id, config_duration_ms(config, "timeout"),
                                         (size_t)config_size(config, "memory", NULL)};
    script_lesson_open(&transform->lesson, setup, input);
    return transform->lesson.output;
}

/* Gives the bytes that it has added. */
static Slice add_row(Buffer *frame, const View *view, uint32_t row) {
    size_t start = frame->size_bytes;
    for (size_t i = 0; i < view->table->column_count; i++) {
        const Vector *vector = &view->columns[i];
        buffer_add_char(frame, (char)vector->states[row]);
        if (vector->states[row] == CELL_PRESENT)
            frame_add_value(frame, view->table->columns[i].kind, vector->values[row]);
    }
    return (Slice){frame->data + start, frame->size_bytes - start};
}

static bool build_request(Transform *transform, const View *images, Error *err) {
    Buffer *frame = &transform->process.request;
    frame_begin(frame, FRAME_ROWS);
    buffer_add_be32(frame, (uint32_t)images->row_count);
    for (size_t i = 0; i < images->row_count; i++) {
        Slice row = add_row(frame, images, images->rows[i]);
        if (transform->has_culprit && hash128(row) == transform->culprit) {
            transform->has_culprit = images->row_count > 1;
            *err = transform->verdict;
            return false;
        }
    }
    if (frame->size_bytes <= transform->process.memory_bytes + PAGE_BYTES)
        return true;
    error_set(err, ERR_DATA, "it is larger than the script's %s of memory",
              text_size(transform->process.memory_bytes).text);
    return error_hint(err, "Raise the node's \"memory\", or drop the large column before it.");
}

static bool call_script(Transform *transform, const Turn *turn, const View *images, Error *err) {
    ScriptProcess *process = &transform->process;
    if (images->row_count == 0) { /* deletes need no process: the answer is known */
        buffer_clear(&process->reply);
        buffer_add_be32(&process->reply, 0);
        buffer_add_char(&process->reply, false);
        return true;
    }
    for (bool is_fresh = false; !is_fresh;) {
        is_fresh = !script_is_up(process);
        if ((is_fresh &&
             !script_start(process, transform->script, images->table, turn->stop, err)) ||
            !build_request(transform, images, err))
            return false;
        if (script_exchange(process, turn->stop, err))
            return true;
        /* What earlier rows have left in globals may have used up the memory, and a row that is
         * alone would get the blame. */
        if (err->code != ERR_DATA || process->pid != 0 || process->fatal_row != NO_ROW)
            break;
    }
    if (process->fatal_row < images->row_count) {
        transform->has_culprit = images->row_count > 1;
        transform->culprit =
            hash128(add_row(&process->request, images, images->rows[process->fatal_row]));
        transform->verdict = *err;
    }
    return false;
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    Transform *transform = state;
    View images = view_of_images(turn->arena, view);
    return call_script(transform, turn, &images, err) &&
           script_read_result(&transform->lesson, &transform->process, turn->arena, view, err);
}

static void close_transform(void *state) {
    script_end(&((Transform *)state)->process);
}

const OperatorDriver operator_lua = {
    .base = {"LuaTransform", ROLE_OPERATOR, .options = OPTIONS, .check = check},
    .learns = true,
    .open = open_transform,
    .apply = apply,
    .close = close_transform,
};
