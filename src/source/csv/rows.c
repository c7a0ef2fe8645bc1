/* From a record's fields to typed values. */
#include <inttypes.h>

#include "data/calendar.h"
#include "data/cast.h"
#include "source/csv/parts.h"

const char *csv_place(const void *state, Arena *arena, Version version) {
    const CsvSource *source = state;
    return arena_printf(arena, "%s:%" PRIu64, source->files[version_commit(version)].path,
                        version_ordinal(version));
}

static Value text_of(Arena *arena, const CsvField *field, Slice text) {
    if (!field->has_pairs)
        return value_of_bytes(arena, text);
    Blob *blob = blob_new(arena, field->text.size_bytes);
    blob->size_bytes = (uint32_t)csv_field_copy(field, blob->data);
    return (Value){.blob = blob};
}

static bool narrow_to_float(double *real) {
    float narrow = (float)*real;
    bool fits = (narrow != 0 || *real == 0) && (!isinf(narrow) || isinf(*real));
    *real = narrow;
    return fits;
}

static bool read_number(Arena *arena, TypeKind kind, int reading, Slice text, Value *value) {
    CsvNumber number;
    char digits[CSV_NUMBER_BYTES];
    double real;
    if (!csv_number_scan(text, reading, &number))
        return false;
    if (kind == TYPE_INT64)
        return csv_number_integer(&number, &value->integer);
    if (kind == TYPE_DECIMAL)
        *value = value_of_bytes(arena, csv_number_text(&number, digits));
    else if (csv_number_real(&number, &real) && (kind != TYPE_FLOAT32 || narrow_to_float(&real)))
        *value = value_of_real(real);
    else
        return false;
    return true;
}

static bool read_moment(TypeKind kind, const CsvSlot *slot, Slice text, Value *value) {
    CsvMoment moment;

    if (!csv_moment_scan(text, slot->reading, &moment))
        return (slice_is(text, "infinity") || slice_is(text, "-infinity")) &&
               calendar_parse(kind, text, &value->integer);
    value->integer =
        kind == TYPE_DATE ? moment.days : moment.days * CALENDAR_DAY_US + moment.time_us;
    return kind != TYPE_DATE || moment.time_us == 0;
}

static bool read_value(Arena *arena, const Column *column, const CsvSlot *slot,
                       const CsvField *field, Slice text, Value *value) {
    static const Column from = {.kind = TYPE_TEXT};
    Family family = csv_family_of_kind(column->kind);
    bool truth;
    if (family == FAMILY_NUMBER)
        return read_number(arena, column->kind, slot->reading, text, value);
    if (family == FAMILY_MOMENT)
        return read_moment(column->kind, slot, text, value);
    if (family == FAMILY_BOOLEAN && csv_boolean_scan(text, &truth)) {
        value->integer = truth;
        return true;
    }
    Error ignored;
    uint8_t state = CELL_PRESENT;
    *value = text_of(arena, field, text);
    return cast_value(arena, &from, column, value, &state, &ignored);
}

static const char *name_of(TypeKind kind) {
    switch (csv_family_of_kind(kind)) {
    case FAMILY_NUMBER:
        return kind == TYPE_INT64 ? "an integer" : "a number";
    case FAMILY_MOMENT:
        return kind == TYPE_DATE ? "a date" : "a timestamp";
    case FAMILY_BOOLEAN:
        return "a boolean";
    default:
        return "JSON";
    }
}

static const char *name_of_wanted(TypeKind kind, const CsvSlot *slot, Slice text) {
    CsvNumber number;
    bool is_real = kind == TYPE_FLOAT32 || kind == TYPE_FLOAT64;
    return is_real && csv_number_scan(text, slot->reading, &number) ? "within the range of its type"
                                                                    : name_of(kind);
}

static bool set_cell(const CsvSource *source, const CsvSlot *slot, const CsvField *field,
                     Batch *batch, size_t row, Error *err) {
    const Column *column = &source->table.columns[slot->column];
    Vector *vector = &batch->after[slot->column];
    bool is_text = column->kind == TYPE_TEXT;
    bool is_verbatim =
        is_text && (field->is_quoted || source->choices[slot->column] == CHOICE_GIVEN);
    Slice text = is_verbatim ? field->text : csv_trim(field->text);
    if (text.size_bytes == 0 && !(is_text && field->is_quoted)) {
        vector->states[row] = CELL_NULL;
        return true;
    }
    vector->states[row] = CELL_PRESENT;
    if (is_text)
        vector->values[row] = text_of(batch->arena, field, text);
    return is_text || read_value(batch->arena, column, slot, field, text, &vector->values[row]) ||
           error_set(err, ERR_DATA, "\"%s\" is not %s", csv_excerpt(batch->arena, text),
                     name_of_wanted(column->kind, slot, text));
}

static bool locate(const CsvFile *file, const CsvRecord *record, size_t field, Error *err) {
    if (field < file->slot_count)
        return error_wrap(err, "%s:%" PRIu64 ": column %zu (%s)", file->path, record->line,
                          field + 1, file->slots[field].name);
    return error_wrap(err, "%s:%" PRIu64 ": column %zu", file->path, record->line, field + 1);
}

bool csv_row_add(const CsvSource *source, size_t file_index, const CsvRecord *record, Batch *batch,
                 Error *err) {
    const CsvFile *file = &source->files[file_index];
    if (record->fault != NULL) {
        error_set(err, ERR_DATA, "%s", record->fault);
        return locate(file, record, record->faulty_field, err);
    }
    size_t row = batch_add_row(batch, OP_SNAPSHOT, version_make(0, file_index, record->line), 0);
    if (file->slot_count - file->left_out_count < source->table.column_count)
        for (size_t i = 0; i < source->table.column_count; i++)
            batch->after[i].states[row] = CELL_NULL;
    for (size_t i = 0; i < file->slot_count; i++) {
        if (file->slots[i].column != CSV_LEFT_OUT &&
            !set_cell(source, &file->slots[i], &record->fields[i], batch, row, err)) {
            batch->row_count--;
            return locate(file, record, i, err);
        }
    }
    return true;
}
