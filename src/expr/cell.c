#include "expr/cell.h"

#include "data/calendar.h"
#include "expr/document.h"
#include "expr/instant.h"
#include "expr/numeric.h"

enum { SECOND_US = 1000000, WIDENING_STEPS = 50 };

struct Document {
    Document *next;
    size_t column;
    Datum value;
};

Kinds cell_kinds(TypeKind type) {
    switch (type) {
    case TYPE_BOOL:
        return K_BOOL;
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64:
        return K_INT;
    case TYPE_FLOAT32:
    case TYPE_FLOAT64:
        return K_DOUBLE;
    case TYPE_DATE:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return K_TIMESTAMP;
    case TYPE_DECIMAL:
        return K_DECIMAL;
    case TYPE_BYTES:
        return K_BYTES;
    case TYPE_JSON:
    case TYPE_JSONB:
        return K_JSON;
    default:
        return K_STRING;
    }
}

TypeKind cell_type_for(Kinds kinds) {
    static const struct {
        Kinds holds;
        TypeKind type;
    } types[] = {{K_STRING | K_DURATION | K_TYPE, TYPE_TEXT},
                 {K_BOOL, TYPE_BOOL},
                 {K_INT, TYPE_INT64},
                 {K_REAL, TYPE_FLOAT64},
                 {K_NUMBER, TYPE_DECIMAL},
                 {K_BYTES, TYPE_BYTES},
                 {K_TIMESTAMP, TYPE_TIMESTAMPTZ}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if ((kinds & ~(types[i].holds | K_NULL)) == 0)
            return types[i].type;
    return TYPE_JSON;
}

static Datum read_document(Eval *eval, size_t column, Slice text) {
    Document *document = eval->documents;
    while (document != NULL && document->column != column)
        document = document->next;
    if (document == NULL) {
        document = ARENA_NEW(eval->arena, Document, 1);
        *document = (Document){eval->documents, column, datum_from_json(eval, text)};
        eval->documents = document;
    }
    return document->value;
}

static Datum read_as_text(Eval *eval, TypeKind type, Value value) {
    value_format(eval_start_text(eval), type, value);
    return eval_take_text(eval);
}

static Datum read_instant(Eval *eval, TypeKind type, Value value) {
    int64_t seconds = type == TYPE_DATE ? value.integer * DAY_SECONDS : value.integer / SECOND_US;
    int64_t nanos = type == TYPE_DATE ? 0 : value.integer % SECOND_US * 1000;
    Datum instant = instant_make(seconds + CALENDAR_UNIX_DAYS * DAY_SECONDS, nanos);
    if (!datum_failed(instant))
        return instant;
    value_format(eval_start_text(eval), type, value);
    return eval_fail(eval, "%s is outside the years 1 to 9999, which expressions can hold",
                     eval->manner.hides_values ? EVAL_HIDDEN : buffer_text(&eval->text));
}

/* Kept out of line, so that reading the plain kinds needs no stack frame. */
__attribute__((noinline)) static Datum read_converting(Eval *eval, const Column *column,
                                                       size_t index, Value value) {
    Datum datum;
    switch (column->kind) {
    case TYPE_FLOAT32:
        return eval_spend(eval, WIDENING_STEPS, 0) ? datum_double(value_widen_float(value.real))
                                                   : eval_exceeded(eval);
    case TYPE_TIME:
    case TYPE_UUID:
        return read_as_text(eval, column->kind, value);
    case TYPE_DECIMAL:
        datum = numeric_parse(eval, value_bytes(column->kind, &value));
        break;
    case TYPE_JSON:
    case TYPE_JSONB:
        datum = read_document(eval, index, value_bytes(column->kind, &value));
        break;
    default:
        datum = read_instant(eval, column->kind, value);
    }
    return datum_failed(datum) ? eval_fail(eval, "column \"%s\": %s", column->name, datum.data)
                               : datum;
}

static Datum read_gap(Eval *eval, const Column *column, size_t index) {
    const Manner *manner = &eval->manner;
    if (manner->explain_gap != NULL)
        return datum_error(manner->explain_gap(manner->context, index, eval->image.row));
    return eval_fail(eval, "the source did not send the value of column \"%s\"", column->name);
}

Datum cell_read(Eval *eval, const Column *column, size_t index) {
    CellState state = image_state(eval->image, index);
    if (state == CELL_NULL)
        return (Datum){.kind = KIND_SQL_NULL};
    if (state == CELL_UNSENT)
        return read_gap(eval, column, index);
    Value value = *image_value(eval->image, index);
    switch (column->kind) {
    case TYPE_BOOL:
        return datum_bool(value.integer != 0);
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64:
        return datum_int(value.integer);
    case TYPE_FLOAT64:
        return datum_double(value.real);
    case TYPE_BYTES:
        return datum_of_slice(KIND_BYTES, value_bytes(TYPE_BYTES, &value));
    case TYPE_TEXT:
    case TYPE_OTHER:
        return datum_string(value_bytes(TYPE_TEXT, &value));
    default:
        return read_converting(eval, column, index, value);
    }
}

static Value fixed_value(Eval *eval, Datum datum, TypeKind type) {
    if (type == TYPE_FLOAT64)
        return value_of_real(number_to_double(eval, datum));
    if (type == TYPE_TIMESTAMPTZ)
        return (Value){.integer =
                           datum.integer * SECOND_US + datum.nanos / 1000 - CALENDAR_UNIX_US};
    return (Value){.integer = datum.integer};
}

static bool blob_value(Eval *eval, Datum datum, TypeKind type, Arena *arena, Value *value) {
    if (type == TYPE_JSON) {
        if (!datum_to_json(eval, eval_start_text(eval), datum))
            return false;
    } else if (datum_is(datum, K_STRING | K_BYTES)) {
        *value = value_of_bytes(arena, datum_slice(datum));
        return true;
    } else {
        datum = number_widen(eval, datum, KIND_DECIMAL);
        if (datum_failed(datum))
            return false;
        datum_format(eval_start_text(eval), datum);
    }
    *value = value_of_bytes(arena, buffer_slice(&eval->text));
    return true;
}

bool cell_write(Eval *eval, Datum datum, TypeKind type, Arena *arena, Vector *vector) {
    size_t row = eval->image.row;
    if (datum_is(datum, K_NULL | K_SQL_NULL)) {
        vector->states[row] = CELL_NULL;
        return true;
    }
    Value value;
    if (!type_is_blob(type))
        value = fixed_value(eval, datum, type);
    else if (!blob_value(eval, datum, type, arena, &value))
        return false;
    vector_set(vector, row, value);
    return true;
}
