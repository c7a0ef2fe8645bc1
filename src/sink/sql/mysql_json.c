/* Documents for MySQL's JSON type. Its parser reads every fraction as a double, and not always as
 * the nearest, so a document with a number that this could change is built by SQL instead. */
#include "sink/sql/mysql.h"

enum { MAX_SAFE_NUMBER_BYTES = 15, MAX_SAFE_INTEGER_BYTES = 18 };

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_mark(char c) {
    return c != '\0' && strchr("{}[],: ", c) != NULL;
}

/* A string, a mark, or a number or word. */
static Slice next_token(Scanner *in) {
    const char *start = in->at;
    char first = (char)scan_u8(in);
    if (first == '"') {
        while (scanner_left(in) > 0 && !scan_if(in, '"'))
            scan_bytes(in, *in->at == '\\' ? 2 : 1);
    } else if (!is_mark(first)) {
        while (scanner_left(in) > 0 && !is_mark(*in->at) && *in->at != '"')
            in->at++;
    }
    return (Slice){start, (size_t)(in->at - start)};
}

static bool is_number(Slice token) {
    for (size_t i = 0; i < token.size_bytes; i++) {
        char c = token.data[i];
        bool may_be_sign = i == 0 || token.data[i - 1] == 'e';
        if (!is_digit(c) && !(may_be_sign ? c == '-' : c == '.' || c == 'e'))
            return false;
    }
    return is_digit(token.data[token.size_bytes - 1]);
}

static bool has(Slice token, char c) {
    return memchr(token.data, c, token.size_bytes) != NULL;
}

static bool ends_in_point_zero(Slice number) {
    return number.size_bytes > 2 && memcmp(number.data + number.size_bytes - 2, ".0", 2) == 0;
}

static bool is_fragile(Slice token) {
    if (!is_number(token))
        return false;
    if (has(token, 'e'))
        return true;
    bool is_padded = token.data[token.size_bytes - 1] == '0' && !ends_in_point_zero(token);
    return has(token, '.') ? is_padded || token.size_bytes > MAX_SAFE_NUMBER_BYTES
                           : token.size_bytes > MAX_SAFE_INTEGER_BYTES;
}

/* Of a fragile number without an exponent: whether a double would be printed so. */
static bool is_double(Slice number) {
    Value value;
    const char *point = memchr(number.data, '.', number.size_bytes);
    if (point == NULL || !value_parse(NULL, TYPE_FLOAT64, number, &value) ||
        fabs(value.real) < 1e-15 || fabs(value.real) >= 1e15)
        return false;
    Buffer shortest = {0};
    value_format_positional(&shortest, TYPE_FLOAT64, value.real);
    number.size_bytes -= ends_in_point_zero(number) ? 2 : 0;
    bool is_same = slice_equal(buffer_slice(&shortest), number);
    buffer_free(&shortest);
    return is_same;
}

static void add_token(Buffer *out, Slice token) {
    char first = token.data[0];
    if (first == '{' || first == '[') {
        buffer_add_text(out, first == '{' ? "JSON_OBJECT(" : "JSON_ARRAY(");
    } else if (is_mark(first)) {
        buffer_add_text(out, first == '}' || first == ']' ? ")" : first == ' ' ? "" : ",");
    } else if (is_fragile(token)) {
        buffer_add_slice(out, token);
        buffer_add_text(out, !has(token, 'e') && is_double(token) ? "e0" : "");
    } else {
        my_sink_add_string(out, "CAST(", token);
        buffer_add_text(out, " AS JSON)");
    }
}

void my_sink_add_json(Buffer *out, Slice text) {
    bool is_safe = true;
    for (Scanner in = scanner_of(text); is_safe && scanner_left(&in) > 0;)
        is_safe = !is_fragile(next_token(&in));
    if (is_safe) {
        my_sink_add_string(out, "", text);
        return;
    }
    buffer_add_text(out, "CAST(");
    for (Scanner in = scanner_of(text); scanner_left(&in) > 0;) {
        Slice token = next_token(&in);
        bool is_key = scanner_left(&in) > 0 && *in.at == ':';
        if (is_key) {
            my_sink_add_string(out, "JSON_UNQUOTE(", token);
            buffer_add_char(out, ')');
        } else {
            add_token(out, token);
        }
    }
    buffer_add_text(out, " AS JSON)");
}
