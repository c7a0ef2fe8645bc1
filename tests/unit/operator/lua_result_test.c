/* The engine's reader of a script's replies, which it must not trust. */
#include <jansson.h>

#include "operator/lua/result.h"
#include "unit.h"

/* Reads a reply to one inserted note, with a lesson that has seen nothing yet. */
static ErrorCode read_reply(Arena *arena, Slice reply) {
    Table *table = notes_table(arena);
    Batch *batch = batch_new(arena, table);
    add_note(batch, OP_INSERT, 0, 1, "a");
    View view = view_of(arena, batch, 0, 1);
    json_t *script = json_pack("{ss}", "script", "");
    Setup setup = {arena, &(Node){.id = "lua", .config = {.values = script}}, .is_running = true,
                   .lesson = json_object()};
    ScriptLesson lesson;
    script_lesson_open(&lesson, &setup, table);
    ScriptProcess process = {.memory_bytes = 1 << 20};
    buffer_add_slice(&process.reply, reply);
    Error err = {0};
    bool is_read = script_read_result(&lesson, &process, arena, &view, &err);
    assert_int_equal(is_read, err.code == ERR_NONE);
    script_end(&process);
    json_decref(setup.lesson);
    json_decref(script);
    return err.code;
}

/* A list of two rows, each with a copy, a text, and a new field. */
static Slice sound_reply(Arena *arena) {
    Buffer out = {0};
    buffer_add_be32(&out, 2);
    buffer_add_char(&out, true);
    buffer_add_be32(&out, 2);
    for (int row = 0; row < 2; row++) {
        buffer_add_char(&out, false);
        buffer_add_be16(&out, 0);
        buffer_add_char(&out, TAG_COPY);
        buffer_add_be16(&out, 0);
        buffer_add_be16(&out, 1);
        buffer_add_char(&out, TYPE_TEXT);
        frame_add_text(&out, slice_of("text"));
        buffer_add_be16(&out, 2);
        if (row == 0)
            frame_add_text(&out, slice_of("price"));
        buffer_add_char(&out, TYPE_DECIMAL);
        frame_add_text(&out, slice_of("1.50"));
        buffer_add_be16(&out, FIELD_END);
    }
    size_t size_bytes = out.size_bytes;
    return (Slice){buffer_finish(&out, arena), size_bytes};
}

TEST(a_reply_that_is_too_short_or_long_is_disowned) {
    Slice reply = sound_reply(arena);
    assert_int_equal(read_reply(arena, reply), ERR_SCHEMA);
    for (size_t size = 0; size <= reply.size_bytes + 1; size++) /* with its NUL */
        if (size != reply.size_bytes)
            assert_int_equal(read_reply(arena, (Slice){reply.data, size}), ERR_TRANSIENT);
}

TEST(no_wrong_byte_takes_the_reader_out_of_bounds) {
    Slice reply = sound_reply(arena);
    for (size_t at = 0; at < reply.size_bytes; at++) {
        for (int byte = 0; byte <= UINT8_MAX; byte++) {
            Arena scratch = {0};
            char *copy = arena_text(&scratch, reply);
            copy[at] = (char)byte;
            read_reply(&scratch, (Slice){copy, reply.size_bytes});
            arena_free(&scratch);
        }
    }
}

RUN_TESTS(cmocka_unit_test(a_reply_that_is_too_short_or_long_is_disowned),
          cmocka_unit_test(no_wrong_byte_takes_the_reader_out_of_bounds))
