#include "fuzz.h"
#include "source/mysql/decoder.h"
#include "source/mysql/log.h"

enum { HEADER_BYTES = 19, SIZE_AT = 9, MOST_EVENTS = 1000 };

/* An input is a list of events without checksums. The linker puts this in place of the server. */
static struct {
    Arena *arena;
    Slice rest;
} server;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
bool __wrap_my_read_packet(My *my, Slice *packet, Error *err);
bool __wrap_my_read_packet(My *my, Slice *packet, Error *err) {
    (void)my;
    (void)err;
    *packet = slice_of("\xfe");
    if (server.rest.size_bytes == 0)
        return true;
    size_t size_bytes;
    const char *event = fuzz_next_part(server.arena, &server.rest, &size_bytes);
    size_t padding = 8 - size_bytes % 8;
    char *bytes = (char *)arena_zeroed(server.arena, padding + size_bytes) + padding;
    memcpy(bytes, event, size_bytes);
    if (size_bytes >= HEADER_BYTES)
        memcpy(bytes + SIZE_AT, &size_bytes, sizeof(uint32_t));
    *packet = (Slice){bytes - 1, size_bytes + 1};
    return true;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static MyDecoder *open_decoder(bool is_mariadb) {
    Error err;
    return my_decoder_open(&(My){.is_mariadb = is_mariadb}, NULL, 0, NULL, &err);
}

static const MyCharset *charset_of(uint64_t collation) {
    return my_charset_built_in(collation == 35   ? "ucs2"
                               : collation == 54 ? "utf16"
                               : collation == 56 ? "utf16le"
                               : collation == 60 ? "utf32"
                                                 : "utf8mb4");
}

/* To a table with whatever columns the map has, so that every type is reached. */
static MyLayout *bind_map(Arena *arena, MyDecoder *decoder, Slice body, Error *err) {
    Scanner in = scanner_of((Slice){arena_text(arena, body), body.size_bytes});
    my_scan_mapped_name(arena, &in);
    MyLayout *layout = my_layout_read(decoder, arena, scan_bytes(&in, scanner_left(&in)), err);
    if (layout == NULL)
        return NULL;
    Table *table = ARENA_NEW(arena, Table, 1);
    table->label = "t";
    int *places = ARENA_NEW(arena, int, layout->count);
    for (size_t i = 0; i < layout->count; i++) {
        MyField *field = &layout->fields[i];
        MyColumn *detail = ARENA_NEW(arena, MyColumn, 1);
        detail->family = field->family;
        field->charset = charset_of(field->collation);
        places[i] = (int)i;
        table_add_column(arena, table,
                         (Column){layout->names[i], (int)i + 1, field->kind, (int)field->precision,
                                  (int)field->scale, .detail = detail, .native_type = ""});
    }
    return my_layout_bind(layout, table, places, err) ? layout : NULL;
}

static bool has_rows(uint8_t type) {
    return (type >= EVENT_INSERT_V1 && type <= EVENT_DELETE_V1) || type == EVENT_PARTIAL_UPDATE ||
           (type >= EVENT_INSERT && type <= EVENT_DELETE) ||
           (type >= EVENT_COMPRESSED_INSERT_V1 && type <= EVENT_COMPRESSED_DELETE_V1);
}

static bool read_rows(MyDecoder *decoder, const MyLayout *layout, const MyEvent *event,
                      Version *version, Error *err) {
    Changes changes = {0};
    changes_reset(&changes, 1);
    bool read = my_decode_rows(decoder, layout, event->type, event->body, version, &changes, err);
    if (read && changes.batch_count > 0)
        fuzz_visit_cells(changes.batches[0], true);
    changes_free(&changes);
    return read;
}

/* The first byte is the MyLogKind. */
bool fuzz_binlog(Arena *arena, Slice input) {
    if (input.size_bytes == 0)
        return false;
    MyPlace place = {(uint8_t)input.data[0] % (LOG_BY_MARIADB_GTID + 1), .file = "binlog.000001"};
    server.arena = arena;
    server.rest = (Slice){input.data + 1, input.size_bytes - 1};
    MyDecoder *decoder = open_decoder(place.kind == LOG_BY_MARIADB_GTID);
    MyLog log = {0};
    MyLayout *layout = NULL;
    Version version = 0;
    Error err = {0};
    bool going = true, has_ended = false;
    MyEvent event;
    for (int i = 0; going && i < MOST_EVENTS; i++) {
        Position commit;
        MyStatement statement;
        going = my_log_next(&log, &event, &has_ended, &err) && !has_ended &&
                my_place_pass(&place, &event, &commit, &err);
        if (going && my_event_is_gtid(&event))
            my_event_commit_us(&event);
        else if (going && my_event_lists_earlier(&event))
            going = my_place_take_earlier(&place, &event, &err);
        else if (going && my_event_is_statement(&event))
            going = my_event_statement(arena, &event, decoder->is_mariadb, &statement, &err);
        else if (going && event.type == EVENT_TABLE_MAP)
            going = (layout = bind_map(arena, decoder, event.body, &err)) != NULL;
        else if (going && layout != NULL && has_rows(event.type))
            going = read_rows(decoder, layout, &event, &version, &err);
    }
    FUZZ_EXPECT(going || has_ended || err.code != ERR_NONE);
    my_log_close(&log);
    my_place_free(&place);
    my_decoder_close(decoder);
    return has_ended && version > 0;
}

/* A document, and then any diffs to it. */
bool fuzz_binary_json(Arena *arena, Slice input) {
    MyDecoder *decoder = open_decoder(false);
    Slice document;
    document.data = fuzz_next_part(arena, &input, &document.size_bytes);
    Value value;
    MyOutcome outcome = my_field_decode_json(decoder, arena, document, input, &value);
    my_decoder_close(decoder);
    if (outcome == VALUE_MALFORMED)
        return false;
    Slice text = value_bytes(TYPE_JSON, &value);
    json_error_t problem;
    json_t *json = json_loadb(text.data, text.size_bytes,
                              JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    FUZZ_EXPECT(json != NULL || json_error_code(&problem) == json_error_null_byte_in_key);
    json_decref(json);
    return true;
}
