/* TableSink: writing rows, and removing those that the input no longer has. */
#include <inttypes.h>
#include <sodium.h>

#include "data/cast.h"
#include "sink/sql/table_parts.h"

static const Option COLUMN_OPTIONS[] = {
    {"name", OPTION_TEXT, "COLUMN", NULL, "The column's name", .is_required = true},
    {"type", OPTION_CHOICE, CAST_TYPES, NULL, "Its type, in place of the incoming one"},
    {0},
};

static const Option OPTIONS[] = {
    {"table", OPTION_TEXT, "NAME", NULL, "The table to write to", .is_required = true},
    {"columns", OPTION_RECORDS, NULL, NULL, "The columns to write (default: all)",
     .members = COLUMN_OPTIONS},
    {"key", OPTION_LIST, "COLUMNS", NULL, "The columns to upsert on"},
    {"mode", OPTION_CHOICE, "upsert|append", NULL, "Insist on a key, or ignore any"},
    {"shared", OPTION_SWITCH, NULL, NULL, "Others write to the table too"},
    CONNECTION_OPTION,
    {0},
};

const Driver table_sink_driver = {"TableSink", ROLE_TABLE, .options = OPTIONS};

static uint64_t basis_of(const TableSink *sink) {
    const Table *table = &sink->tables[PART_ROWS];
    uint64_t hash = sink->has_ledger ? hash64(slice_of(sink->tables[PART_LEDGER].name),
                                              (uint64_t)sink->spec.input)
                                     : 0;
    /* A path that has gone leaves its rows to one that stays, which then has to sweep them. */
    for (size_t i = 0; sink->has_ledger && i < sink->spec.input_count; i++)
        hash += (uint64_t)sink->spec.inputs[i];
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        hash = hash64(slice_of(column->name), hash + 2 * (uint64_t)column->kind + column->is_key);
        hash += (uint64_t)column->number;
    }
    return hash;
}

TableSink *table_sink_open(Db *db, const TableSinkSpec *spec, Error *err) {
    static const Owner nobody = {0};
    SqlSink *sql = sql_open(db->kind == DB_POSTGRES ? &sql_dialect_postgres : &sql_dialect_sqlite,
                            NULL, &nobody);
    TableSink *sink = ARENA_NEW(&sql->arena, TableSink, 1);
    *sink = (TableSink){sql, *spec, .name = config_text(&spec->node->config, "table"),
                        .state.phase = PHASE_LIVE};
    sql->db = db;
    sql->in_transaction = sql->skips_unchanged = true;
    sql->tables = sink->parts;
    sql->table_count = PART_COUNT;
    if (!table_sink_open_book(sink, err) || !table_sink_find_table(sink, err) ||
        !table_sink_read_book(sink, err) || !table_sink_follow_key(sink, err) ||
        !table_sink_fit_table(sink, err) || !table_sink_enter_book(sink, err)) {
        error_wrap(err, "the table %s", sink->name);
        table_sink_close(sink);
        return NULL;
    }
    sink->facts.needs_origins = sink->has_ledger || sink->amends;
    sink->facts.basis = basis_of(sink);
    return sink;
}

void table_sink_close(TableSink *sink) {
    changes_free(&sink->changes);
    sql_close(&sink->sql->base);
}

const TableSinkFacts *table_sink_facts(const TableSink *sink) {
    return &sink->facts;
}

static void restamp(TableSink *sink) {
    randombytes_buf(&sink->stamp_of_rows, sizeof sink->stamp_of_rows);
}

static bool write_changes(TableSink *sink, Error *err) {
    SqlSink *sql = sink->sql;
    Error worse;
    if (sink->changes.run_count == 0 || sql_write(&sql->base, &sink->changes, err))
        return true;
    if (err->code == ERR_DATA && !sql->dialect->recover(sql, &worse))
        *err = worse;
    return false;
}

static bool check_cell(const TableSink *sink, const Column *column, CellState state, Error *err) {
    if (state == CELL_UNSENT)
        return error_set(err, ERR_DATA,
                         "the value for \"%s\" of %s is not of its own column's type", column->name,
                         sink->name);
    return state == CELL_PRESENT || !column->is_key ||
           error_set(err, ERR_DATA, "\"%s\" is NULL, but is in the key of %s", column->name,
                     sink->name);
}

static void copy_cell(Vector *to, size_t row, Image from, size_t column) {
    to->states[row] = (uint8_t)image_state(from, column);
    if (to->states[row] == CELL_PRESENT)
        to->values[row] = *image_value(from, column);
}

/* A row without a whole key was never written, so its delete is left out. */
static bool add_row(TableSink *sink, Image image, bool is_delete, Error *err) {
    const Table *table = &sink->tables[PART_ROWS];
    for (size_t i = 0; is_delete && i < table->key_count; i++)
        if (image_state(image, table->key[i]) != CELL_PRESENT)
            return true;
    Batch *batch = changes_next(&sink->changes, table);
    size_t row = batch_add_row(batch, is_delete ? OP_DELETE : OP_INSERT, 0, 0);
    for (size_t i = 0; i < table->column_count; i++) {
        if (is_delete && !table->columns[i].is_key)
            continue;
        if (!check_cell(sink, &table->columns[i], image_state(image, i), err))
            return false;
        copy_cell(&batch->after[i], row, image, i);
    }
    return true;
}

static Value origin_of(const TableSink *sink, Arena *arena, Uint128 origin) {
    origin ^= (uint64_t)sink->spec.input;
    return value_of_bytes(arena, (Slice){(const char *)&origin, sizeof origin});
}

/* A sweep has not written these keys, so it must not claim any that are not the input's already. */
static bool keep_own_keys(TableSink *sink, Arena *arena, Error *err) {
    if (sink->changes.batch_count == 0)
        return true;
    const Batch *batch = sink->changes.batches[0];
    Image *images = sql_new_images(arena, batch);
    size_t own = batch->table->key_count;
    size_t written[] = {own + LEDGER_ORIGIN, own + LEDGER_STAMP}, guarded = own + LEDGER_INPUT;
    return table_sink_amend(sink,
                            &(Amendment){&sink->parts[PART_LEDGER],
                                         {written, COUNT_OF(written)},
                                         {&guarded, 1},
                                         images,
                                         images,
                                         batch->row_count},
                            err);
}

static bool note_in_ledger(TableSink *sink, Arena *arena, const View *view, const Uint128 *origins,
                           Error *err) {
    const Table *table = &sink->tables[PART_ROWS];
    changes_reset(&sink->changes, PART_COUNT);
    for (size_t i = 0; i < view->row_count; i++) {
        Image image = {view->columns, view->rows[i]};
        if (view->ops[image.row] == OP_DELETE)
            continue;
        Batch *batch = changes_next(&sink->changes, &sink->tables[PART_LEDGER]);
        size_t row = batch_add_row(batch, OP_INSERT, 0, 0);
        for (size_t part = 0; part < table->key_count; part++) {
            size_t column = table->key[part];
            if (!check_cell(sink, &table->columns[column], image_state(image, column), err))
                return false;
            copy_cell(&batch->after[part], row, image, column);
        }
        Vector *own = batch->after + table->key_count;
        vector_set(&own[LEDGER_INPUT], row, (Value){.integer = sink->spec.input});
        vector_set(&own[LEDGER_STAMP], row, (Value){.integer = sink->stamp_of_rows});
        own[LEDGER_ORIGIN].states[row] = CELL_NULL;
        if (!sink->is_sole)
            vector_set(&own[LEDGER_ORIGIN], row, origin_of(sink, arena, origins[image.row]));
    }
    return sink->only_sweeps && !sink->is_sole ? keep_own_keys(sink, arena, err)
                                               : write_changes(sink, err);
}

/* Two statements that remove the keys whose rows of the ledger meet the condition. */
static void removal_sql(TableSink *sink, Arena *arena, const char *condition, const char *sql[2]) {
    const Table *ledger = &sink->tables[PART_LEDGER];
    const char *name = sink->parts[PART_LEDGER].mirror.sql_name;
    const char *key = sql_key_names(arena, ledger);
    sql[0] = arena_printf(arena, "DELETE FROM %s WHERE (%s) IN (SELECT %s FROM %s WHERE %s)",
                          sink->found.from, key, key, name, condition);
    sql[1] = arena_printf(arena, "DELETE FROM %s WHERE %s", name, condition);
}

/* Removes what these source rows gave before, unless they have just given it again. */
static bool retract(TableSink *sink, Arena *arena, const View *view, const Uint128 *origins,
                    Error *err) {
    Db *db = sink->sql->db;
    Buffer list = {0};
    for (size_t i = 0; i < view->row_count; i++) {
        buffer_add_text(&list, i ? ",\"" : db->kind == DB_POSTGRES ? "{\"" : "[\"");
        value_format(&list, TYPE_UUID, origin_of(sink, arena, origins[view->rows[i]]));
        buffer_add_char(&list, '"');
    }
    buffer_add_text(&list, db->kind == DB_POSTGRES ? "}" : "]");
    Params params = PARAMS(param_text(buffer_finish(&list, arena)), param_int(sink->stamp_of_rows));
    const char *sql[2];
    removal_sql(sink, arena,
                db->kind == DB_POSTGRES
                    ? "_zb_origin = ANY ($1) AND _zb_stamp <> $2"
                    : "_zb_origin IN (SELECT value FROM json_each($1)) AND _zb_stamp <> $2",
                sql);
    return db_exec(db, sql[0], params, err) && db_exec(db, sql[1], params, err);
}

static int compare_origins(const void *a, const void *b, void *context) {
    const Uint128 *origins = context;
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return origins[x] != origins[y] ? (origins[x] > origins[y]) - (origins[x] < origins[y])
                                    : (x > y) - (x < y);
}

/* One change may have become several rows. */
static void keep_last_of_each_origin(Arena *arena, View *view, const Uint128 *origins) {
    uint32_t *rows = memcpy(arena_alloc(arena, view->row_count * sizeof *rows), view->rows,
                            view->row_count * sizeof *rows);
    bool *is_last = ARENA_NEW(arena, bool, view->capacity);
    qsort_r(rows, view->row_count, sizeof *rows, compare_origins, (void *)origins);
    for (size_t i = view->row_count, last = i - 1; i-- > 0;) {
        last = origins[rows[i]] == origins[rows[last]] ? last : i;
        is_last[rows[i]] =
            view_former_row(view, rows[i], NULL) == view_former_row(view, rows[last], NULL);
    }
    size_t kept = 0;
    for (size_t i = 0; i < view->row_count; i++)
        if (is_last[view->rows[i]])
            rows[kept++] = view->rows[i];
    view->rows = rows;
    view->row_count = kept;
}

static const Uint128 *renumber_origins(Arena *arena, const View *view, const Uint128 *origins) {
    Uint128 *own = arena_alloc(arena, view->capacity * sizeof *own);
    for (size_t i = 0; i < view->row_count; i++)
        own[view->rows[i]] = origins[view_former_row(view, view->rows[i], NULL)];
    return own;
}

static bool has_older_rows(const View *view) {
    for (size_t i = 0; i < view->row_count; i++)
        if (view->ops[view->rows[i]] >= (view->table->inserts_replace ? OP_INSERT : OP_UPDATE))
            return true;
    return false;
}

/* The application may have changed or deleted a row since its entry. That must not be undone, and
 * the later entry will bring the row here again. */
static bool write_back(TableSink *sink, Arena *arena, const View *view, const View *source,
                       Error *err) {
    const SqlTable *part = &sink->parts[PART_ROWS];
    const Table *table = part->table;
    Vector *former = ARENA_NEW(arena, Vector, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        former[i] = view_reach_back(arena, view, source,
                                    (size_t)catalog_find_column(sink->sql->db->kind, source->table,
                                                                table->columns[i].name));
    Image *images = ARENA_NEW(arena, Image, view->row_count),
          *olds = ARENA_NEW(arena, Image, view->row_count);
    size_t count = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        if (view->ops[view->rows[i]] == OP_DELETE)
            continue;
        images[count] = (Image){view->columns, view->rows[i]};
        for (size_t j = 0; j < table->column_count; j++)
            if (!check_cell(sink, &table->columns[j], image_state(images[count], j), err))
                return false;
        olds[count++] = (Image){former, view->rows[i]};
    }
    ColumnList payload = sql_columns(arena, part, &part->mirror, COLUMNS_PAYLOAD);
    return table_sink_amend(sink, &(Amendment){part, payload, payload, images, olds, count}, err);
}

static bool write_view(TableSink *sink, Arena *arena, View *view, const View *source,
                       const Uint128 *origins, Error *err) {
    const Table *table = &sink->tables[PART_ROWS];
    Vector *columns = ARENA_NEW(arena, Vector, table->column_count);
    for (size_t i = 0; i < table->column_count; i++) {
        columns[i] = view->columns[i];
        if (view_cast(arena, view, &view->table->columns[i], &table->columns[i], &columns[i], err))
            continue;
        error_hint(err, "Correct that row, or change the type of that column of %s.", sink->name);
        return error_wrap(err, "writing to %s", sink->name);
    }
    view->columns = columns;
    bool is_written, asked = table_sink_append_by_copy(sink, arena, view, &is_written, err);
    if (!asked || is_written)
        return asked;
    if (sink->facts.needs_origins && view->numbering != NULL)
        origins = renumber_origins(arena, view, origins);
    bool retracts = sink->has_ledger && !sink->is_copying && has_older_rows(view);
    if (retracts || sink->amends)
        keep_last_of_each_origin(arena, view, origins);
    if (sink->amends)
        return sink->only_sweeps || write_back(sink, arena, view, source, err);
    if (!sink->is_copying)
        restamp(sink);
    if ((sink->has_ledger && !note_in_ledger(sink, arena, view, origins, err)) ||
        (retracts && !retract(sink, arena, view, origins, err)))
        return false;
    changes_reset(&sink->changes, PART_COUNT);
    for (size_t i = 0; !sink->only_sweeps && i < view->row_count; i++) {
        bool is_delete = view->ops[view->rows[i]] == OP_DELETE;
        if ((!is_delete || sink->is_sole) &&
            !add_row(sink, (Image){columns, view->rows[i]}, is_delete, err))
            return false;
    }
    return write_changes(sink, err);
}

bool table_sink_write(TableSink *sink, const View *view, const View *source, const Uint128 *origins,
                      Error *err) {
    Arena arena = {0};
    View own = *view;
    bool written = view->row_count == 0 || write_view(sink, &arena, &own, source, origins, err);
    arena_free(&arena);
    return written;
}

bool table_sink_begin_copy(TableSink *sink, bool only_sweep, Error *err) {
    sink->is_copying = true;
    sink->only_sweeps = only_sweep;
    restamp(sink);
    if (sink->spec.replaces && sink->facts.appends)
        return db_exec(sink->sql->db,
                       arena_printf(&sink->sql->scratch, "DELETE FROM %s", sink->found.from),
                       NO_PARAMS, err);
    return !sink->is_sole || (table_sink_has_rows(sink, &sink->has_ledger, err) &&
                              (!sink->has_ledger || table_sink_new_ledger(sink, err)));
}

bool table_sink_end_copy(TableSink *sink, Error *err) {
    SqlSink *sql = sink->sql;
    Arena *arena = &sql->scratch;
    const Table *ledger = &sink->tables[PART_LEDGER];
    const char *statements[2];
    sink->is_copying = sink->only_sweeps = false;
    if (!sink->has_ledger)
        return true;
    if (!sink->is_sole) {
        removal_sql(sink, arena,
                    arena_printf(arena, "_zb_input = %" PRId64 " AND _zb_stamp <> %" PRId64,
                                 sink->spec.input, sink->stamp_of_rows),
                    statements);
        return sql->dialect->run_together(sql, statements, COUNT_OF(statements), err);
    }
    sink->has_ledger = false;
    statements[0] = arena_printf(
        arena, "DELETE FROM %s AS mirror WHERE NOT EXISTS (SELECT 1 FROM %s AS seen WHERE %s)",
        sink->found.from, sink->parts[PART_LEDGER].mirror.sql_name,
        sql_each(arena, ledger, sql_key(ledger), "seen.@ = mirror.@", " AND "));
    return sql->dialect->run_together(sql, statements, 1, err) && table_sink_drop_ledger(sink, err);
}
