/* A run is stored as its table's id, its generation, and the size of its rows, each in 32 bits.
 * A row is its operation, version, transaction and time, and then its old and new image. An image
 * is a state per column, followed where present by eight bytes, or by a length and a blob. */
#include "data/changes.h"

void changes_encode_image(Buffer *out, const Table *table, const Vector *columns, size_t row) {
    for (size_t i = 0; i < table->column_count; i++) {
        CellState state = columns ? columns[i].states[row] : CELL_UNSENT;
        buffer_add_char(out, (char)state);
        if (state != CELL_PRESENT)
            continue;
        Slice bytes = value_bytes(table->columns[i].kind, &columns[i].values[row]);
        if (type_is_blob(table->columns[i].kind))
            buffer_add_be32(out, (uint32_t)bytes.size_bytes);
        buffer_add_slice(out, bytes);
    }
}

void changes_encode(Buffer *out, const Run *run, uint32_t table_id) {
    const Batch *batch = run->batch;
    buffer_add_be32(out, table_id);
    buffer_add_be32(out, version_generation(batch->versions[run->first_row]));
    buffer_add_be32(out, 0);
    size_t start = out->size_bytes;
    for (size_t row = run->first_row; row < run->first_row + run->row_count; row++) {
        buffer_add_char(out, (char)batch->ops[row]);
        buffer_add(out, &batch->versions[row], sizeof(Version));
        buffer_add_be32(out, batch->transactions[row]);
        buffer_add_be64(out, (uint64_t)batch->times_ms[row]);
        changes_encode_image(out, batch->table, batch->before, row);
        changes_encode_image(out, batch->table, batch->after, row);
    }
    buffer_set_be32(out, start - 4, (uint32_t)(out->size_bytes - start));
}

void changes_decode_image(Scanner *in, Batch *batch, size_t row, bool old) {
    for (size_t i = 0; i < batch->table->column_count; i++) {
        uint8_t state = scan_u8(in);
        in->failed |= state > CELL_PRESENT;
        if (state == CELL_UNSENT || in->failed)
            continue;
        Vector *vector = &(old ? batch_before(batch) : batch->after)[i];
        TypeKind kind = batch->table->columns[i].kind;
        vector->states[row] = state;
        if (state == CELL_PRESENT && type_is_blob(kind)) {
            Slice bytes = scan_bytes(in, scan_be32(in));
            in->failed |= kind == TYPE_UUID && bytes.size_bytes != 16;
            vector->values[row] = value_of_bytes(batch->arena, bytes);
        } else if (state == CELL_PRESENT) {
            scan_into(in, &vector->values[row], sizeof(Value));
        }
    }
}

static bool decode_rows(Changes *changes, const Table *table, Slice rows) {
    Scanner in = scanner_of(rows);
    while (scanner_left(&in) > 0 && !in.failed) {
        uint8_t op = scan_u8(&in);
        Version version;
        scan_into(&in, &version, sizeof version);
        if (op > OP_TRUNCATE)
            return false;
        Batch *batch = changes_next(changes, table);
        size_t row = batch_add_row(batch, op, version, scan_be32(&in));
        batch->times_ms[row] = (int64_t)scan_be64(&in);
        changes_decode_image(&in, batch, row, true);
        changes_decode_image(&in, batch, row, false);
    }
    return !in.failed;
}

bool changes_decode(Changes *changes, Slice encoded, TableFinder *find, void *context, Error *err) {
    Scanner in = scanner_of(encoded);
    while (scanner_left(&in) > 0) {
        uint32_t table_id = scan_be32(&in), generation = scan_be32(&in);
        Slice rows = scan_bytes(&in, scan_be32(&in));
        const Table *table = find(context, table_id, generation);
        if (in.failed || (table != NULL && !decode_rows(changes, table, rows)))
            return error_set(err, ERR_DATA, "stored changes are damaged");
    }
    return true;
}
