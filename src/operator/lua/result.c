#include "operator/lua/result.h"

#include <stdlib.h>

#include "base/text.h"
#include "data/cast.h"
#include "data/decimal.h"
#include "operator/lua/fit.h"

/* How an input's column has fared, in rows that came back without it. */
typedef struct {
    size_t given_in; /* the last row that had it, as Reading counts them */
    bool was_cleared, was_left_null;
} Fate;

typedef struct {
    ScriptLesson *lesson;
    Arena *arena;
    const View *input;
    Scanner in;
    size_t *fields, field_count; /* by their numbers in the reply */
    Fate *fates;
    size_t read_count;
    uint64_t key_hash; /* of the row that is being read */
    bool has_key;

    Vector *columns;
    uint8_t *ops;
    uint32_t *rows, *former; /* former is NULL if the rows keep their numbers */
    size_t row_count, most_rows;
} Reading;

typedef struct {
    CellState state;
    TypeKind kind;
    Value value;
    bool is_untouched;
} Cell;

static uint32_t add_row(Reading *reading, uint32_t source, Op op) {
    uint32_t row = reading->former ? (uint32_t)reading->row_count : source;
    if (reading->former != NULL)
        reading->former[row] = source;
    reading->ops[row] = (uint8_t)op;
    return reading->rows[reading->row_count++] = row;
}

static void add_delete(Reading *reading, uint32_t source) {
    const ScriptLesson *lesson = reading->lesson;
    uint32_t row = add_row(reading, source, OP_DELETE);
    for (size_t i = 0; i < lesson->output->column_count; i++)
        reading->columns[i].states[row] = CELL_UNSENT;
    for (size_t i = 0; i < lesson->input->column_count; i++) {
        const ScriptField *field = &lesson->fields[i];
        const Vector *from = &reading->input->columns[i];
        if (field->own->key_part == 0 ||
            lesson->output->columns[field->column].kind != field->own->kind)
            continue;
        reading->columns[field->column].states[row] = from->states[source];
        if (from->states[source] == CELL_PRESENT)
            reading->columns[field->column].values[row] = from->values[source];
    }
}

static Cell copy_of(const Reading *reading, uint32_t source, size_t column) {
    const Vector *from = &reading->input->columns[column];
    Cell cell = {from->states[source], reading->input->table->columns[column].kind};
    if (cell.state == CELL_PRESENT)
        cell.value = from->values[source];
    return cell;
}

static bool is_sound(TypeKind kind, const Value *value) {
    switch (kind) {
    case TYPE_BOOL:
        return value->integer == 0 || value->integer == 1;
    case TYPE_DECIMAL:
        return decimal_split(value_bytes(kind, value)).class != DECIMAL_MALFORMED;
    case TYPE_JSONB:
        return value->blob->size_bytes > 0 && text_is_utf8(value_bytes(kind, value));
    default:
        return kind == TYPE_INT64 || kind == TYPE_FLOAT64 || kind == TYPE_TEXT ||
               kind == TYPE_BYTES;
    }
}

static Cell scan_cell(Reading *reading, uint32_t source, size_t field) {
    Scanner *in = &reading->in;
    uint8_t tag = scan_u8(in);
    if (tag == TAG_NULL)
        return (Cell){CELL_NULL};
    if (tag == TAG_COPY) {
        size_t column = scan_be16(in);
        in->failed |= column >= reading->input->table->column_count;
        Cell cell = in->failed ? (Cell){CELL_NULL} : copy_of(reading, source, column);
        cell.is_untouched = column == field;
        return cell;
    }
    Cell cell = {CELL_PRESENT, tag, frame_scan_value(in, reading->arena, tag)};
    in->failed |= !is_sound(cell.kind, &cell.value);
    if (cell.kind == TYPE_FLOAT64)
        cell.value = value_of_real(cell.value.real);
    return cell;
}

/* A text that was cut inside a character must not turn its column into one of bytes. */
static bool check_text(const ScriptField *field, Cell *cell, Error *err) {
    if (cell->is_untouched || cell->state != CELL_PRESENT || cell->kind != TYPE_TEXT ||
        text_is_utf8(value_bytes(TYPE_TEXT, &cell->value)))
        return true;
    cell->kind = TYPE_BYTES;
    if (field->own != NULL && (field->own->kind == TYPE_BYTES || field->own->is_loose))
        return true;
    error_set(err, ERR_DATA, "the script's \"%s\" is not UTF-8", field->name);
    return error_hint(err, "Cut text with utf8.offset. Return binary data as bytes(value).");
}

static bool is_long(const Cell *cell) {
    static const int64_t most = INT64_C(1) << 53;
    return cell->kind == TYPE_INT64 && (cell->value.integer > most || cell->value.integer < -most);
}

/* Alike for values that a database takes as equal: 1 and 1.00, or 0 and -0. */
static uint64_t hash_key_part(TypeKind kind, Value value, int column) {
    if ((kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64) && value.real == 0)
        value.real = 0;
    Slice bytes = value_bytes(kind, &value);
    if (kind == TYPE_DECIMAL && memchr(bytes.data, '.', bytes.size_bytes) != NULL) {
        while (bytes.data[bytes.size_bytes - 1] == '0')
            bytes.size_bytes--;
        bytes.size_bytes -= bytes.data[bytes.size_bytes - 1] == '.';
    }
    return hash64(bytes, (uint64_t)column);
}

static bool put_cell(Reading *reading, ScriptField *field, uint32_t row, Cell cell, Error *err) {
    ScriptLesson *lesson = reading->lesson;
    Value fitted = cell.value;
    Sorts sorts = SORT_NULL;
    if (cell.state == CELL_PRESENT) {
        bool is_own =
            field->own != NULL &&
            (cell.is_untouched || script_fit(reading->arena, field->own, cell.kind, &fitted));
        sorts = (is_own ? SORT_OWN : 1U << cell.kind) | (is_long(&cell) ? SORT_LONG : 0);
    }
    if ((sorts & ~field->sorts) != 0 || field->column < 0)
        lesson->is_outgrown |= !script_lesson_admit(lesson, field, sorts);
    if (field->own != NULL && field->own->key_part > 0) {
        lesson->is_outgrown |= !cell.is_untouched && !lesson->changes_key;
        lesson->changes_key |= !cell.is_untouched;
    }
    if (lesson->is_outgrown)
        return true;
    Vector *vector = &reading->columns[field->column];
    const Column *column = &lesson->output->columns[field->column];
    bool keeps_type = script_field_keeps_type(field);
    vector->states[row] = (uint8_t)cell.state;
    vector->values[row] = keeps_type ? fitted : cell.value;
    if (cell.state == CELL_PRESENT && !keeps_type && cell.kind != column->kind &&
        !cast_value(reading->arena, &(Column){.kind = cell.kind}, column, &vector->values[row],
                    &vector->states[row], err))
        return false;
    if (reading->former != NULL && column->key_part > 0 && vector->states[row] == CELL_PRESENT)
        reading->key_hash += hash_key_part(column->kind, vector->values[row], field->column);
    return true;
}

static bool meet_field(Reading *reading, Error *err) {
    ScriptLesson *lesson = reading->lesson;
    Slice name = frame_scan_text(&reading->in);
    char *text = arena_text(reading->arena, name);
    if (strlen(text) != name.size_bytes || !text_is_name(text, SCRIPT_MAX_NAME_BYTES)) {
        text_make_printable(text);
        return error_set(err, ERR_DATA,
                         "the script's field \"%.100s\" needs a name of 1 to %d printable bytes",
                         text, SCRIPT_MAX_NAME_BYTES);
    }
    size_t field = script_lesson_find(lesson, text);
    if (field >= lesson->input->column_count + SCRIPT_MAX_NEW_FIELDS) {
        lesson->field_count = field;
        error_set(err, ERR_DATA, "the script has returned more than %d new fields",
                  SCRIPT_MAX_NEW_FIELDS);
        return error_hint(err, "Put values whose names vary in a table, which becomes JSON.");
    }
    ARENA_PUSH(reading->arena, reading->fields, reading->field_count, field);
    return true;
}

/* A key's column that was left out comes along all the same. */
static bool settle_absent(Reading *reading, uint32_t source, uint32_t row, bool is_same_table,
                          Error *err) {
    for (size_t i = 0; i < reading->input->table->column_count; i++) {
        Fate *fate = &reading->fates[i];
        if (fate->given_in == reading->read_count)
            continue;
        ScriptField *field = &reading->lesson->fields[i];
        Cell cell = copy_of(reading, source, i);
        cell.is_untouched = true;
        fate->was_cleared |= cell.state != CELL_NULL;
        fate->was_left_null |= is_same_table;
        if (field->own->key_part > 0 && !put_cell(reading, field, row, cell, err))
            return false;
    }
    return true;
}

static bool read_row(Reading *reading, uint32_t source, Error *err) {
    Scanner *in = &reading->in;
    uint32_t row = add_row(reading, source, reading->input->ops[source]);
    bool is_same_table = scan_u8(in);
    reading->read_count++;
    reading->key_hash = 0;
    for (size_t number; (number = scan_be16(in)) != FIELD_END;) {
        in->failed |= number > reading->field_count;
        if (in->failed || (number == reading->field_count && !meet_field(reading, err)))
            return false;
        size_t index = reading->fields[number];
        ScriptField *field = &reading->lesson->fields[index];
        Cell cell = scan_cell(reading, source, index);
        if (in->failed || !check_text(field, &cell, err) ||
            !put_cell(reading, field, row, cell, err))
            return false;
        if (field->own != NULL)
            reading->fates[index].given_in = reading->read_count;
    }
    return settle_absent(reading, source, row, is_same_table, err);
}

static int compare_hashes(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static bool read_list(Reading *reading, uint32_t source, size_t count, Error *err) {
    ScriptLesson *lesson = reading->lesson;
    uint64_t *keys = arena_alloc(reading->arena, count * sizeof *keys);
    for (size_t i = 0; i < count; i++) {
        if (!read_row(reading, source, err))
            return false;
        keys[i] = reading->key_hash;
    }
    if (!reading->has_key || lesson->repeats_key)
        return true;
    qsort(keys, count, sizeof *keys, compare_hashes);
    /* Keys are compared in their columns' types, so only once those are settled. */
    for (size_t i = 1; i < count && !lesson->is_outgrown; i++)
        lesson->repeats_key |= keys[i] == keys[i - 1];
    lesson->is_outgrown |= lesson->repeats_key || !lesson->changes_key;
    lesson->changes_key = true;
    return true;
}

static bool read_calls(Reading *reading, Error *err) {
    const View *input = reading->input;
    for (size_t i = 0; i < input->row_count; i++) {
        uint32_t source = input->rows[i];
        Op op = input->ops[source];
        size_t count = op_has_new_image(op) ? scan_be32(&reading->in) : 0;
        bool is_new = op == OP_SNAPSHOT || (op == OP_INSERT && !input->table->inserts_replace);
        reading->in.failed |= reading->read_count + count > reading->most_rows ||
                              (count > 1 && reading->former == NULL);
        if (reading->in.failed || (count == 1 && !read_row(reading, source, err)) ||
            (count > 1 && !read_list(reading, source, count, err)))
            return false;
        if (count == 0 && !is_new)
            add_delete(reading, source);
    }
    reading->in.failed = !scanner_done(&reading->in);
    return !reading->in.failed;
}

/* NULL is nil, which no table holds. So a column that was NULL throughout counts as returned if the
 * script gave back the very table that it got, until a value of it is seen to be dropped. */
static void judge_absent(Reading *reading) {
    for (size_t i = 0; reading->read_count > 0 && i < reading->input->table->column_count; i++) {
        ScriptField *field = &reading->lesson->fields[i];
        const Fate *fate = &reading->fates[i];
        bool is_refuted = field->sorts == SORT_PRESUMED && fate->was_cleared;
        if (is_refuted)
            field->sorts = 0;
        else if (field->is_new && fate->was_left_null && !fate->was_cleared)
            field->sorts |= SORT_PRESUMED;
        reading->lesson->is_outgrown |= field->is_new || is_refuted;
        field->is_new = false;
    }
}

static void prepare(Reading *reading, size_t capacity, bool has_lists) {
    Arena *arena = reading->arena;
    const Table *input = reading->input->table, *output = reading->lesson->output;
    reading->fates = ARENA_NEW(arena, Fate, input->column_count);
    for (size_t i = 0; i < input->column_count; i++) {
        ARENA_PUSH(arena, reading->fields, reading->field_count, i);
        reading->has_key |= input->columns[i].key_part > 0;
    }
    reading->columns = ARENA_NEW(arena, Vector, output->column_count);
    for (size_t i = 0; i < output->column_count; i++)
        reading->columns[i] = (Vector){memset(arena_alloc(arena, capacity), CELL_NULL, capacity),
                                       arena_alloc(arena, capacity * sizeof(Value))};
    reading->ops = arena_zeroed(arena, capacity);
    reading->rows = arena_alloc(arena, capacity * sizeof(uint32_t));
    reading->former = has_lists ? ARENA_NEW(arena, uint32_t, capacity) : NULL;
}

bool script_read_result(ScriptLesson *lesson, ScriptProcess *process, Arena *arena, View *view,
                        Error *err) {
    Reading reading = {lesson, arena, view, scanner_of(buffer_slice(&process->reply))};
    reading.most_rows = scan_be32(&reading.in);
    bool has_lists = scan_u8(&reading.in);
    size_t capacity = has_lists ? reading.most_rows + view->row_count : view->capacity;
    size_t row_bytes = (lesson->output->column_count + 2) * (sizeof(Value) + 1);
    if (has_lists && reading.most_rows * row_bytes > process->memory_bytes) {
        error_set(err, ERR_DATA, "the script's %s rows need more than its %s of memory",
                  text_count(reading.most_rows).text, text_size(process->memory_bytes).text);
        return error_hint(err, "Correct the script, or raise the node's \"memory\".");
    }
    prepare(&reading, capacity, has_lists);
    bool is_read = read_calls(&reading, err);
    if (reading.in.failed)
        return script_disown(process, err);
    if (is_read)
        judge_absent(&reading);
    if (lesson->is_outgrown) { /* even after a bad row: the fields no longer match the output */
        script_lesson_store(lesson);
        return error_set(err, ERR_SCHEMA, "the script's rows have other columns than so far");
    }
    if (!is_read)
        return false;
    const Numbering *numbering = view->numbering;
    if (has_lists) {
        Numbering *own = ARENA_NEW(arena, Numbering, 1);
        *own = (Numbering){reading.former, numbering};
        numbering = own;
    }
    *view = (View){lesson->output,    reading.columns, reading.ops, reading.rows,
                   reading.row_count, capacity,        numbering};
    return true;
}
