#include "source/postgres/pgoutput.h"

#include "base/fault.h"
#include "base/text.h"
#include "client/pg_value.h"
#include "source/postgres/postgres.h"

enum { IGNORED = -1, FLAG_IDENTITY = 1 };

struct PgRelation {
    uint32_t oid;
    StreamTable wanted;
    /* From its last Relation message. */
    bool described, fits;
    bool sends_whole_rows;
    int *columns; /* for each field that is sent: the table's column, or IGNORED */
    size_t field_count;
};

static int compare_oids(const void *a, const void *b) {
    uint32_t x = ((const PgRelation *)a)->oid, y = ((const PgRelation *)b)->oid;
    return (x > y) - (x < y);
}

void pgoutput_init(PgOutput *decoder, const StreamTable *tables, size_t count) {
    *decoder = (PgOutput){.relation_count = count};
    decoder->relations = ARENA_NEW(&decoder->arena, PgRelation, count);
    for (size_t i = 0; i < count; i++)
        decoder->relations[i] = (PgRelation){
            .oid = pg_table(tables[i].table)->oid,
            .wanted = tables[i],
            .columns = ARENA_NEW(&decoder->arena, int, tables[i].table->column_count),
        };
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
static void read_relation(const PgOutput *decoder, Scanner *in) {
    PgRelation *relation = find_relation(decoder, scan_be32(in));
    if (relation == NULL) {
        scan_bytes(in, scanner_left(in));
        return;
    }
    const Table *table = relation->wanted.table;
    const PgTable *detail = pg_table(table);
    scan_string(in); /* schema */
    scan_string(in); /* name */
    /* For a partitioned table this is the root's setting, but each leaf's is what counts. */
    char identity = (char)scan_u8(in);
    relation->sends_whole_rows = detail->partitioned ? detail->full_identity : identity == 'f';
    relation->field_count = scan_be16(in);
    relation->described = true;
    relation->fits = relation->field_count <= table->column_count &&
                     (table->key_count > 0 || relation->sends_whole_rows);
    size_t next = 0;
    for (size_t field = 0; field < relation->field_count && !in->failed; field++) {
        uint8_t flags = scan_u8(in);
        const char *name = scan_string(in);
        uint32_t type_oid = scan_be32(in);
        int32_t type_modifier = (int32_t)scan_be32(in);
        while (next < table->column_count && table->columns[next].is_derived &&
               !text_equal(table->columns[next].name, name))
            next++;
        relation->fits &=
            next < table->column_count && text_equal(table->columns[next].name, name) &&
            detail->columns[next].type_oid == type_oid &&
            detail->columns[next].type_modifier == type_modifier &&
            (identity == 'f' || detail->partitioned ||
             (flags & FLAG_IDENTITY) == pg_leaves_send(detail, table->columns[next].number));
        if (relation->fits)
            relation->columns[field] = table->columns[next].is_derived ? IGNORED : (int)next;
        next++;
    }
    for (; next < table->column_count; next++)
        relation->fits &= table->columns[next].is_derived;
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
        if (index == IGNORED || form == 'u' || in->failed)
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
            return error_set(err, ERR_DATA, "the source sent a value for %s.%s that is no %s",
                             table->label, column->name, column->sql_type);
        vector_set(&vectors[index], row, value);
    }
    return true;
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
    if (relation == NULL || decoder->commit < relation->wanted.from)
        return NULL;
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
    Batch *batch = add_change(decoder, relation, op, changes);
    if (batch == NULL) {
        scan_bytes(in, scanner_left(in));
        return true;
    }
    if (!relation->described || !relation->fits)
        return error_set(err, ERR_SCHEMA, "the columns or the key of %s have changed",
                         batch->table->label);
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
        decoder->commit_time = (int64_t)scan_be64(&in);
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
