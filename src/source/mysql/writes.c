/* Any session may log its statements in place of their rows. */
#include "base/text.h"
#include "source/mysql/stream.h"

static const char INDIRECT_SQL[] =
    "SELECT event_object_schema, event_object_table FROM information_schema.triggers"
    " UNION SELECT table_schema, table_name FROM information_schema.views"
    " UNION SELECT routine_schema, routine_name FROM information_schema.routines";

static const char *key_of(Arena *arena, MyName name) {
    char *key = arena_printf(arena, "%s.%s", name.schema, name.name);
    text_make_lower(key);
    return key;
}

static bool list_indirect(Stream *stream, Error *err) {
    My my;
    Rows rows = {0};
    bool listed = my_source_connect(stream->source, &my, err) &&
                  my_query(&my, &stream->scratch, INDIRECT_SQL, NO_PARAMS, &rows, err);
    my_close(&my);
    stream->indirect = json_object();
    for (size_t i = 0; i < rows.count; i++)
        json_object_set_new_nocheck(
            stream->indirect,
            key_of(&stream->scratch, (MyName){rows_text(&rows, i, 0), rows_text(&rows, i, 1)}),
            json_true());
    return listed;
}

static bool refuse(const MyStatement *statement, const char *what, Error *err) {
    error_set(err, ERR_CONFIG, "the binlog has a statement (%s) in place of its rows, and it %s",
              statement->verb, what);
    return error_hint(
        err, "Have every session write with binlog_format = ROW. Then run tailrace recopy.");
}

bool my_check_write(Stream *stream, const MyStatement *statement, Error *err) {
    Arena *arena = &stream->scratch;
    bool is_wanted = false;
    for (const StreamTable *table = stream->tables; table < stream->tables + stream->table_count;
         table++) {
        is_wanted |= stream_wants(stream, table);
        for (size_t i = 0; stream_wants(stream, table) && i < statement->mention_count; i++)
            if (my_table_was_named(stream->source, table->table, stream->commit,
                                   statement->mentions[i]))
                return refuse(statement, arena_printf(arena, "names %s", table->table->label), err);
    }
    if (is_wanted && stream->indirect == NULL && !list_indirect(stream, err))
        return false;
    for (size_t i = 0; is_wanted && i < statement->mention_count; i++) {
        const char *key = key_of(arena, statement->mentions[i]);
        if (json_object_get(stream->indirect, key) != NULL)
            return refuse(
                statement,
                arena_printf(
                    arena,
                    "may write to any table through %s, a view, a routine or a table with triggers",
                    key),
                err);
    }
    return true;
}
