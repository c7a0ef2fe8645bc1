/* Values in the text of a SELECT's answer. */
#include "source/mysql/decoder.h"

static unsigned scan_digits(Scanner *in, size_t count) {
    Slice digits = scan_bytes(in, count);
    unsigned number = 0;
    for (size_t i = 0; i < digits.size_bytes; i++) {
        unsigned digit = (unsigned)(digits.data[i] - '0');
        in->failed |= digit > 9;
        number = number * 10 + digit;
    }
    return number;
}

static unsigned scan_part(Scanner *in, char mark) {
    in->failed |= !scan_if(in, mark);
    return scan_digits(in, 2);
}

/* What follows the hour. */
static void scan_minutes(Scanner *in, MyMoment *moment) {
    moment->minute = scan_part(in, ':');
    moment->second = scan_part(in, ':');
    if (!scan_if(in, '.') || scanner_left(in) > 6)
        return;
    size_t places = scanner_left(in);
    for (moment->microsecond = scan_digits(in, places); places < 6; places++)
        moment->microsecond *= 10;
}

static MyOutcome parse_date(TypeKind kind, Slice text, Value *value) {
    Scanner in = scanner_of(text);
    MyMoment moment = {.year = scan_digits(&in, 4)};
    moment.month = scan_part(&in, '-');
    moment.day = scan_part(&in, '-');
    if (kind != TYPE_DATE) {
        moment.hour = scan_part(&in, ' ');
        scan_minutes(&in, &moment);
    }
    return scanner_done(&in) ? my_moment_value(&moment, kind, value) : VALUE_MALFORMED;
}

static MyOutcome parse_time(MyDecoder *decoder, Arena *arena, Slice text, Value *value) {
    Scanner in = scanner_of(text);
    MyMoment moment = {.is_negative = scan_if(&in, '-')};
    moment.hour = scan_digits(&in, scanner_left(&in) > 2 && in.at[2] == ':' ? 2 : 3);
    scan_minutes(&in, &moment);
    *value = my_moment_interval(decoder, arena, &moment);
    return scanner_done(&in) ? VALUE_EXACT : VALUE_MALFORMED;
}

/* A FLOAT comes as the double that equals it. */
static MyOutcome parse_real(MyDecoder *decoder, TypeKind kind, Slice text, Value *value) {
    if (!value_parse(NULL, TYPE_FLOAT64, text, value) ||
        (kind == TYPE_FLOAT32 && (double)(float)value->real != value->real))
        return VALUE_MALFORMED;
    *value = my_real_value(decoder, value->real);
    return VALUE_EXACT;
}

static MyOutcome parse(MyDecoder *decoder, Arena *arena, const Column *column, Slice text,
                       Value *value) {
    const MyColumn *detail = my_column(column);
    switch (detail->family) {
    case MY_REAL:
        return parse_real(decoder, column->kind, text, value);
    case MY_DATE:
        return parse_date(column->kind, text, value);
    case MY_TIME:
        return parse_time(decoder, arena, text, value);
    case MY_TEXT:
    case MY_LABELS:
        return my_decode_text(decoder, arena,
                              detail->is_utf8 ? &my_charset_utf8
                                              : my_decoder_charset(decoder, detail->charset),
                              text, value);
    case MY_JSON:
        return my_decode_text(decoder, arena, &my_charset_utf8, text, value);
    case MY_BYTES:
        *value = value_of_bytes(arena, text);
        return VALUE_EXACT;
    case MY_INET4:
    case MY_INET6:
        if (text.size_bytes != (detail->family == MY_INET4 ? 4 : 16))
            return VALUE_MALFORMED;
        *value = my_decode_address(decoder, arena, text);
        return VALUE_EXACT;
    default:
        return value_parse(arena, column->kind, text, value) ? VALUE_EXACT : VALUE_MALFORMED;
    }
}

bool my_decode_selected(MyDecoder *decoder, const Slice *fields, Batch *batch, size_t row,
                        Error *err) {
    const Table *table = batch->table;
    for (size_t i = 0; i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        Vector *vector = &batch->after[i];
        if (fields[i].data == NULL) {
            vector->states[row] = CELL_NULL;
            continue;
        }
        MyOutcome outcome = parse(decoder, batch->arena, column, fields[i], &vector->values[row]);
        vector->states[row] = outcome <= VALUE_MENDED ? CELL_PRESENT : CELL_NULL;
        if (outcome == VALUE_MALFORMED)
            return error_set(err, ERR_SCHEMA, "the column \"%s\" of %s holds what is no %s",
                             column->name, table->label, column->native_type);
        if (outcome != VALUE_EXACT && !my_note_substitute(decoder, table, i, outcome, true, err))
            return false;
    }
    return true;
}
