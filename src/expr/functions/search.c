/* Finding things in strings. Positions count code points. */
#include "expr/function.h"
#include "expr/pattern.h"
#include "expr/utf8.h"

static Datum length(Eval *eval, const Call *call) {
    Slice text = datum_slice(call->operands[0]);
    return eval_scan(eval, text.size_bytes) ? datum_int((int64_t)utf8_length(text))
                                            : eval_exceeded(eval);
}

static Datum contains(Eval *eval, const Call *call) {
    Datum text = call->operands[0], part = call->operands[1];
    if (!eval_scan(eval, text.size))
        return eval_exceeded(eval);
    return datum_bool(memmem(text.data, text.size, part.data, part.size) != NULL);
}

/* The variant says whether at the end. */
static Datum has_affix(Eval *eval, const Call *call) {
    Datum text = call->operands[0], part = call->operands[1];
    if (part.size > text.size)
        return datum_bool(false);
    if (!eval_scan(eval, part.size))
        return eval_exceeded(eval);
    size_t offset = call->variant ? text.size - part.size : 0;
    return datum_bool(memcmp(text.data + offset, part.data, part.size) == 0);
}

static const void *prepare_pattern(Eval *eval, Datum text, Datum *failure) {
    return text.kind == KIND_STRING ? pattern_compile(eval, text, failure) : NULL;
}

static Datum matches(Eval *eval, const Call *call) {
    Datum failure;
    const Pattern *pattern =
        call->prepared ? call->prepared : pattern_compile(eval, call->operands[1], &failure);
    return pattern ? pattern_match(eval, pattern, call->operands[0]) : failure;
}

/* The byte at which that position starts, as an int. The string's end is a position too. */
static Datum offset_of(Eval *eval, Datum text, int64_t position) {
    Scanner in = scanner_of(datum_slice(text));
    int64_t passed = 0;
    for (; passed < position && in.at < in.end; passed++)
        utf8_scan(&in);
    if (!eval_spend(eval, (size_t)passed / 4, 0))
        return eval_exceeded(eval);
    if (passed != position)
        return eval_fail(eval, "the string has no position %s",
                         eval_quote(eval, datum_int(position)));
    return datum_int(in.at - text.data);
}

static Datum position_of(Datum text, const char *found) {
    if (found == NULL)
        return datum_int(-1);
    return datum_int((int64_t)utf8_length((Slice){text.data, (size_t)(found - text.data)}));
}

static Datum index_of(Eval *eval, const Call *call) {
    Datum text = call->operands[0], part = call->operands[1];
    Datum from = offset_of(eval, text, call->count > 2 ? call->operands[2].integer : 0);
    if (datum_failed(from))
        return from;
    if (!eval_scan(eval, text.size))
        return eval_exceeded(eval);
    return position_of(
        text, memmem(text.data + from.natural, text.size - from.natural, part.data, part.size));
}

static Datum last_index_of(Eval *eval, const Call *call) {
    Datum text = call->operands[0], part = call->operands[1];
    Datum from =
        call->count > 2 ? offset_of(eval, text, call->operands[2].integer) : datum_int(text.size);
    if (datum_failed(from))
        return from;
    int64_t last = (int64_t)text.size - part.size;
    for (int64_t at = from.integer < last ? from.integer : last; at >= 0; at--) {
        if (!eval_spend(eval, 1 + part.size / EXPR_BYTES_PER_STEP, 0))
            return eval_exceeded(eval);
        if (memcmp(text.data + at, part.data, part.size) == 0)
            return eval_scan(eval, (size_t)at) ? position_of(text, text.data + at)
                                               : eval_exceeded(eval);
    }
    return position_of(text, NULL);
}

static Datum substring(Eval *eval, const Call *call) {
    Datum text = call->operands[0], start = offset_of(eval, text, call->operands[1].integer);
    Datum end =
        call->count > 2 ? offset_of(eval, text, call->operands[2].integer) : datum_int(text.size);
    if (datum_failed(start) || datum_failed(end))
        return datum_failed(start) ? start : end;
    if (end.natural < start.natural)
        return datum_error("the substring ends before it starts");
    return datum_string((Slice){text.data + start.natural, end.natural - start.natural});
}

static Datum char_at(Eval *eval, const Call *call) {
    Datum rest = substring(eval, call);
    if (datum_failed(rest))
        return rest;
    Scanner in = scanner_of(datum_slice(rest));
    utf8_scan(&in);
    return datum_string((Slice){rest.data, (size_t)(in.at - rest.data)});
}

const Overload search_overloads[] = {
    {"size", AS_EITHER, {K_STRING}, K_INT, length, 0, NULL},
    {"contains", AS_METHOD, {K_STRING, K_STRING}, K_BOOL, contains, 0, NULL},
    {"startsWith", AS_METHOD, {K_STRING, K_STRING}, K_BOOL, has_affix, false, NULL},
    {"endsWith", AS_METHOD, {K_STRING, K_STRING}, K_BOOL, has_affix, true, NULL},
    {"matches", AS_EITHER, {K_STRING, K_STRING}, K_BOOL, matches, 0, prepare_pattern},
    {"indexOf", AS_METHOD, {K_STRING, K_STRING}, K_INT, index_of, 0, NULL},
    {"indexOf", AS_METHOD, {K_STRING, K_STRING, K_INT}, K_INT, index_of, 0, NULL},
    {"lastIndexOf", AS_METHOD, {K_STRING, K_STRING}, K_INT, last_index_of, 0, NULL},
    {"lastIndexOf", AS_METHOD, {K_STRING, K_STRING, K_INT}, K_INT, last_index_of, 0, NULL},
    {"substring", AS_METHOD, {K_STRING, K_INT}, K_STRING, substring, 0, NULL},
    {"substring", AS_METHOD, {K_STRING, K_INT, K_INT}, K_STRING, substring, 0, NULL},
    {"charAt", AS_METHOD, {K_STRING, K_INT}, K_STRING, char_at, 0, NULL},
    {0},
};
