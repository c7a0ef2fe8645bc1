#include "source/postgres/pgoutput.h"

#include "base/fault.h"
#include "client/pg_value.h"
#include "data/calendar.h"

static int compare_oids(const void *a, const void *b) {
    uint32_t x = ((const PgRelation *)a)->oid, y = ((const PgRelation *)b)->oid;
    return (x > y) - (x < y);
}

void pgoutput_init(PgOutput *decoder, const StreamTable *tables, size_t count) {
    *decoder = (PgOutput){.relation_count = count};
    decoder->relations = ARENA_NEW(&decoder->arena, PgRelation, count);
    for (size_t i = 0; i < count; i++)
        pg_relation_init(&decoder->arena, &decoder->relations[i], &tables[i]);
    qsort(decoder->relations, count, sizeof(PgRelation), compare_oids);
}

void pgoutput_free(PgOutput *decoder) {
    arena_free(&decoder->arena);
}

/* NULL for a table that is not, or no longer, carried; and for a partition. */
static PgRelation *find_relation(const PgOutput *decoder, uint32_t oid) {
    return bsearch(&(PgRelation){.oid = oid}, decoder->relations, decoder->relation_count,
                   sizeof(PgRelation), compare_oids);
}

/* A shape that does not fit matters only once a change that we want comes in it. */
static void read_relation(PgOutput *decoder, Scanner *in) {
    decoder->announced = scan_be32(in);
    PgRelation *relation = find_relation(decoder, decoder->announced);
    if (relation != NULL)
        pg_relation_read(relation, in);
    else
        scan_bytes(in, scanner_left(in));
}

/* A partition is described before its first change, which bears its root's oid. */
static bool can_read(const PgOutput *decoder, const PgRelation *relation, uint32_t announced) {
    const PgTable *detail = pg_table(relation->wanted.table);
    bool leaf_is_known = !detail->partitioned || announced == 0 || announced == detail->oid;
    for (size_t i = 0; !leaf_is_known && i < detail->leaf_count; i++)
        leaf_is_known = detail->leaves[i].oid == announced;
    return leaf_is_known && relation->is_known &&
           (relation->is_present || decoder->commit < relation->wanted.logged_until);
}

static bool not_a_value(const Table *table, const Column *column, Error *err) {
    return error_set(err, ERR_DATA, "the source sent a value for %s.%s that is no %s", table->label,
                     column->name, column->sql_type);
}

/* A column that was added later reads as it does in the rows that were there then. */
static bool fill_later_columns(const PgRelation *relation, Batch *batch, Vector *vectors,
                               size_t row, Error *err) {
    for (size_t i = 0; i < batch->table->column_count; i++) {
        const Column *column = &batch->table->columns[i];
        if (column->number <= relation->last_number || column->is_derived)
            continue;
        vectors[i].states[row] = column->fill ? CELL_PRESENT : CELL_NULL;
        if (column->fill && !value_parse(batch->arena, column->kind, slice_of(column->fill),
                                         &vectors[i].values[row]))
            return not_a_value(batch->table, column, err);
    }
    return true;
}

static bool read_tuple(const PgRelation *relation, Scanner *in, Batch *batch, size_t row, bool old,
                       Error *err) {
    const Table *table = batch->table;
    Vector *vectors = old ? batch_before(batch) : batch->after;
    in->failed |= scan_be16(in) != relation->field_count;
    for (size_t field = 0; field < relation->field_count && !in->failed; field++) {
        char form = (char)scan_u8(in);
        Slice bytes = form == 't' || form == 'b' ? scan_bytes(in, scan_be32(in)) : (Slice){0};
        in->failed |= form != 't' && form != 'b' && form != 'n' && form != 'u';
        int index = relation->columns[field];
        if (index == FIELD_IGNORED || form == 'u' || in->failed)
            continue;
        const Column *column = &table->columns[index];
        if (form == 'n') {
            /* In an old row that is only a key, the other columns are placeholders. */
            if (!old || relation->sends_whole_rows)
                vectors[index].states[row] = CELL_NULL;
            continue;
        }
        Value value;
        if (form == 't' ? !value_parse(batch->arena, column->kind, bytes, &value)
                        : column->kind == TYPE_OTHER ||
                              !pg_value_decode(batch->arena, column->kind, bytes, &value))
            return not_a_value(table, column, err);
        vector_set(&vectors[index], row, value);
    }
    return relation->is_present || (old && !relation->sends_whole_rows) ||
           fill_later_columns(relation, batch, vectors, row, err);
}

/* Everything downstream relies on this. */
static bool check_key(Batch *batch, size_t row, Error *err) {
    const Table *table = batch->table;
    Op op = batch->ops[row];
    bool keyed = op == OP_INSERT || table->key_count > 0 || batch->before != NULL;
    for (size_t i = 0; i < table->key_count; i++) {
        size_t column = table->key[i];
        if (op != OP_INSERT)
            keyed &= image_state(batch_old_image(batch, row), column) == CELL_PRESENT;
        /* A long key that is unchanged comes only in the old row. */
        if (keyed && op == OP_UPDATE && batch->after[column].states[row] == CELL_UNSENT)
            vector_set(&batch->after[column], row,
                       *image_value(batch_old_image(batch, row), column));
        if (op != OP_DELETE)
            keyed &= batch->after[column].states[row] == CELL_PRESENT;
    }
    return keyed ||
           error_set(err, ERR_DATA, "the source sent a change to %s without its key", table->label);
}

/* Gives the batch with a new last row, or NULL if the change is not wanted. */
static Batch *add_change(PgOutput *decoder, const PgRelation *relation, Op op, Changes *changes) {
    /* Every change counts, so that ordinals do not depend on what is wanted this time. */
    decoder->ordinal++;
    decoder->announced = 0;
    if (relation == NULL || decoder->commit < relation->wanted.from)
        return NULL;
    changes->time_ms = (decoder->commit_time + CALENDAR_UNIX_US) / 1000;
    Batch *batch = changes_next(changes, relation->wanted.table);
    batch_add_row(
        batch, op,
        fault_has_bug("version_by_change")
            ? version_make(relation->wanted.generation, decoder->change_position, 1)
            : version_make(relation->wanted.generation, decoder->commit, decoder->ordinal),
        decoder->transaction);
    return batch;
}

static bool read_change(PgOutput *decoder, Scanner *in, Op op, Changes *changes, Error *err) {
    const PgRelation *relation = find_relation(decoder, scan_be32(in));
    uint32_t announced = decoder->announced;
    Batch *batch = add_change(decoder, relation, op, changes);
    if (batch == NULL) {
        scan_bytes(in, scanner_left(in));
        return true;
    }
    if (!can_read(decoder, relation, announced)) {
        decoder->misfit = batch->table;
        return error_set(err, ERR_SCHEMA, "the columns, key or partitions of %s have changed",
                         batch->table->label);
    }
    size_t row = batch->row_count - 1;
    bool has_old = op != OP_INSERT && (scan_if(in, 'K') || scan_if(in, 'O'));
    if (has_old && !read_tuple(relation, in, batch, row, true, err))
        return false;
    in->failed |= op == OP_DELETE ? !has_old : !scan_if(in, 'N');
    if (op != OP_DELETE && !read_tuple(relation, in, batch, row, false, err))
        return false;
    return in->failed || check_key(batch, row, err);
}

static void read_truncate(PgOutput *decoder, Scanner *in, Changes *changes) {
    uint32_t count = scan_be32(in);
    scan_u8(in); /* CASCADE and RESTART IDENTITY; each table that was emptied is listed */
    in->failed |= scanner_left(in) != (size_t)count * 4;
    for (uint32_t i = 0; i < count && !in->failed; i++)
        add_change(decoder, find_relation(decoder, scan_be32(in)), OP_TRUNCATE, changes);
}

bool pgoutput_decode(PgOutput *decoder, Slice message, Changes *changes, Error *err) {
    Scanner in = scanner_of(message);
    char type = (char)scan_u8(&in);
    in.failed |= decoder->in_transaction == (type == 'B');
    switch (in.failed ? '\0' : type) {
    case 'B':
        decoder->commit = scan_be64(&in);
        decoder->commit_time = pg_scan_time(&in);
        decoder->transaction = scan_be32(&in);
        decoder->ordinal = 0;
        decoder->in_transaction = true;
        break;
    case 'C':
        scan_u8(&in);
        in.failed |= scan_be64(&in) != decoder->commit;
        decoder->end = scan_be64(&in);
        scan_be64(&in);
        decoder->in_transaction = false;
        break;
    case 'R':
        read_relation(decoder, &in);
        break;
    case 'I':
    case 'U':
    case 'D':
        if (!read_change(decoder, &in,
                         type == 'I'   ? OP_INSERT
                         : type == 'U' ? OP_UPDATE
                                       : OP_DELETE,
                         changes, err))
            return false;
        break;
    case 'T':
        read_truncate(decoder, &in, changes);
        break;
    case 'Y': /* a type's name */
    case 'O': /* where a replicated transaction came from */
        return true;
    default:
        in.failed = true;
    }
    return scanner_done(&in) ||
           error_set(err, ERR_DATA, "the source sent a malformed or unknown message (0x%02x)",
                     (unsigned char)type);
}
