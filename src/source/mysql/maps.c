/* Table maps, which tell what the rows after them are of. One comes with every statement, so they
 * are kept. */
#include "source/mysql/stream.h"

enum { TABLE_ID_BYTES = 6 };

struct MyMap {
    MyMap *next;
    uint64_t id;
    Slice body, description;
    MyName name;
    bool is_carried;
    const StreamTable *table; /* if its changes are wanted, */
    Position settled_until;   /* which holds for commits below this */
    MyLayout *layout;
};

void my_maps_forget(Stream *stream) {
    arena_reset(&stream->map_arena);
    memset(stream->maps, 0, sizeof stream->maps);
}

static MyMap *find(const Stream *stream, uint64_t id) {
    MyMap *map = stream->maps[id % MY_MAP_BUCKETS];
    while (map != NULL && map->id != id)
        map = map->next;
    return map;
}

bool my_maps_note(Stream *stream, const MyEvent *event, Error *err) {
    Arena *arena = &stream->map_arena;
    Scanner in = scanner_of(event->body);
    uint64_t id = scan_le(&in, TABLE_ID_BYTES);
    MyMap *map = find(stream, id);
    if (map != NULL && slice_equal(map->body, event->body))
        return true;
    map = ARENA_NEW(arena, MyMap, 1);
    *map = (MyMap){stream->maps[id % MY_MAP_BUCKETS],
                   id,
                   {arena_text(arena, event->body), event->body.size_bytes}};
    stream->maps[id % MY_MAP_BUCKETS] = map;
    in = scanner_of(map->body);
    map->name = my_scan_mapped_name(arena, &in);
    map->description = scan_bytes(&in, scanner_left(&in));
    return !in.failed || my_event_is_malformed(event, err);
}

static void settle(const Stream *stream, MyMap *map) {
    map->table = NULL;
    map->layout = NULL;
    map->settled_until = UINT64_MAX;
    for (const StreamTable *table = stream->tables; table < stream->tables + stream->table_count;
         table++) {
        if (!my_table_was_named(stream->source, table->table, stream->commit, map->name))
            continue;
        map->is_carried = true;
        if (stream_wants(stream, table))
            map->table = table;
        else if (table->from < map->settled_until)
            map->settled_until = table->from;
    }
}

static bool bind_layout(Stream *stream, MyMap *map, Error *err) {
    const Table *table = map->table->table;
    size_t count;
    map->layout = my_layout_read(stream->decoder, &stream->map_arena, map->description, err);
    if (map->layout == NULL)
        return false;
    const char *const *names = my_layout_names(map->layout, &count);
    int *columns = ARENA_NEW(&stream->map_arena, int, count);
    return (my_table_find_columns(table, stream->commit, names, count, columns) ||
            error_set(err, ERR_SCHEMA, "a column is missing")) &&
           my_layout_bind(map->layout, table, columns, err);
}

bool my_maps_read_rows(Stream *stream, const MyEvent *event, Changes *changes, StreamPlace *place,
                       Error *err) {
    Scanner in = scanner_of(event->body);
    MyMap *map = find(stream, scan_le(&in, TABLE_ID_BYTES));
    if (map == NULL)
        return my_event_is_malformed(event, err);
    if (stream->commit >= map->settled_until)
        settle(stream, map);
    stream->xa_matters |= map->is_carried;
    if (map->table == NULL || stream->is_xa)
        return true;
    const Table *table = map->table->table;

    Version version = stream_version(stream, map->table);
    if ((map->layout != NULL || bind_layout(stream, map, err)) &&
        my_decode_rows(stream->decoder, map->layout, event->type, event->body, &version, changes,
                       err)) {
        stream_note_changes(stream, table, version);
        return true;
    }
    if (err->code == ERR_SCHEMA)
        return my_stream_misfit(table, "the binlog has changes in columns that are gone", place,
                                err);
    return error_wrap(err, "a change to %s", table->label);
}
