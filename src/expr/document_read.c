#include <float.h>
#include <stdlib.h>

#include "expr/compare.h"
#include "expr/dict.h"
#include "expr/digits.h"
#include "expr/document.h"
#include "expr/numeric.h"
#include "expr/utf8.h"

enum { DOUBLE_DIGITS = 17, REPLACEMENT_CHARACTER = 0xfffd };

static Datum read_value(Eval *eval, Scanner *in, int depth);

static Datum malformed(void) {
    return datum_error("the JSON is malformed");
}

static void skip_space(Scanner *in) {
    while (in->at < in->end &&
           (*in->at == ' ' || *in->at == '\n' || *in->at == '\t' || *in->at == '\r'))
        in->at++;
}

static bool scan_mark(Scanner *in, char mark) {
    skip_space(in);
    return scan_if(in, mark);
}

/* What follows \u. Half a surrogate pair is legal JSON, but no character. */
static uint32_t scan_code_point(Scanner *in) {
    uint32_t high = digits_scan_fixed(in, 4, 16);
    if (!utf8_is_surrogate(high))
        return high;
    Scanner ahead = *in;
    uint32_t low =
        scan_if(&ahead, '\\') && scan_if(&ahead, 'u') ? digits_scan_fixed(&ahead, 4, 16) : 0;
    if (ahead.failed || high >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
        return REPLACEMENT_CHARACTER;
    *in = ahead;
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

static Datum unescape(Eval *eval, Slice body) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    char *start = eval_alloc(eval, body.size_bytes), *out = start;
    if (start == NULL)
        return eval_exceeded(eval);
    for (Scanner in = scanner_of(body); in.at < in.end;) {
        if (!scan_if(&in, '\\')) {
            *out++ = *in.at++;
        } else if (scan_if(&in, 'u')) {
            uint32_t point = scan_code_point(&in);
            if (in.failed)
                return malformed();
            out = utf8_put(out, point);
        } else {
            const char *letter = memchr(letters, scan_u8(&in), sizeof letters - 1);
            if (letter == NULL)
                return malformed();
            *out++ = meanings[letter - letters];
        }
    }
    return datum_string((Slice){start, (size_t)(out - start)});
}

/* After the opening quote. */
static Datum read_string(Eval *eval, Scanner *in) {
    const char *start = in->at;
    bool has_escapes = false;
    for (; in->at < in->end && *in->at != '"'; in->at++) {
        if (*in->at == '\\' && scanner_left(in) > 1) {
            has_escapes = true;
            in->at++;
        }
    }
    Slice body = {start, (size_t)(in->at - start)};
    if (!scan_if(in, '"'))
        return malformed();
    return has_escapes ? unescape(eval, body) : datum_string(body);
}

/* Of digits with perhaps a point among them: how many lie between the zeros at both ends. */
static size_t significant_digits(const char *at, const char *end) {
    size_t count = 0, significant = 0;
    for (; at < end; at++) {
        count += *at != '.' && (count > 0 || *at != '0');
        significant = *at > '0' ? count : significant;
    }
    return significant;
}

static Datum read_number(Eval *eval, Scanner *in) {
    const char *start = in->at;
    scan_if(in, '-');
    Slice whole = digits_scan(in);
    bool valid = whole.size_bytes > 0 && (!scan_if(in, '.') || digits_scan(in).size_bytes > 0);
    const char *digits_end = in->at;
    if (scan_if(in, 'e') || scan_if(in, 'E')) {
        digits_scan_sign(in);
        valid &= digits_scan(in).size_bytes > 0;
    }
    if (!valid)
        return malformed();
    Slice text = {start, (size_t)(in->at - start)};
    int64_t integer;
    if (in->at == whole.data + whole.size_bytes)
        return text_to_int(text, &integer) ? datum_int(integer) : numeric_parse(eval, text);
    size_t digits = significant_digits(whole.data, digits_end);
    buffer_add_slice(eval_start_text(eval), text);
    double real = strtod(buffer_text(&eval->text), NULL);
    if (eval->keeps_digits && digits > DBL_DIG && digits <= DOUBLE_DIGITS) {
        Datum exact = numeric_parse(eval, text);
        if (!datum_equal(eval, exact, datum_double(real)))
            return exact;
    }
    return digits == 0 || (digits <= DOUBLE_DIGITS && isnormal(real)) ? datum_double(real)
                                                                      : numeric_parse(eval, text);
}

/* After the opening bracket: a list of the items, or of keys and values in turn. */
static Datum read_items(Eval *eval, Scanner *in, char closer, int depth) {
    Datum *items = NULL;
    size_t count = 0;
    if (scan_mark(in, closer))
        return datum_list(items, count);
    for (bool more = true; more;) {
        bool is_key = closer == '}' && count % 2 == 0;
        Datum item = read_value(eval, in, depth);
        if (datum_failed(item))
            return item;
        if (is_key && (item.kind != KIND_STRING || !scan_mark(in, ':')))
            return malformed();
        bool is_full = (count & (count - 1)) == 0;
        if (is_full && !eval_spend(eval, 0, 2 * count * sizeof item))
            return eval_exceeded(eval);
        ARENA_PUSH(eval->arena, items, count, item);
        more = is_key || scan_mark(in, ',');
    }
    return scan_if(in, closer) ? datum_list(items, count) : malformed();
}

static Datum read_object(Eval *eval, Scanner *in, int depth) {
    Datum pairs = read_items(eval, in, '}', depth);
    if (datum_failed(pairs))
        return pairs;
    Dict *dict = dict_new(eval, pairs.size / 2);
    if (dict == NULL)
        return eval_exceeded(eval);
    for (size_t i = 0; i < pairs.size; i += 2)
        dict_put(eval, dict, pairs.items[i], pairs.items[i + 1]);
    return datum_map(dict);
}

static Datum read_word(Scanner *in, const char *rest, Datum meaning) {
    return slice_is(scan_bytes(in, strlen(rest)), rest) ? meaning : malformed();
}

static Datum read_value(Eval *eval, Scanner *in, int depth) {
    if (!eval_descend(eval, depth))
        return eval_exceeded(eval);
    if (scan_mark(in, '"'))
        return read_string(eval, in);
    if (scan_if(in, '{'))
        return read_object(eval, in, depth + 1);
    if (scan_if(in, '['))
        return read_items(eval, in, ']', depth + 1);
    if (scan_if(in, 't'))
        return read_word(in, "rue", datum_bool(true));
    if (scan_if(in, 'f'))
        return read_word(in, "alse", datum_bool(false));
    if (scan_if(in, 'n'))
        return read_word(in, "ull", (Datum){.kind = KIND_NULL});
    return read_number(eval, in);
}

Datum datum_from_json(Eval *eval, Slice text) {
    if (!eval_scan(eval, text.size_bytes))
        return eval_exceeded(eval);
    Scanner in = scanner_of(text);
    Datum value = read_value(eval, &in, 0);
    skip_space(&in);
    return datum_failed(value) || scanner_done(&in) ? value : malformed();
}
