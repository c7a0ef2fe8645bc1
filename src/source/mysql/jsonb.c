#include "source/mysql/jsonb.h"

#include <float.h>
#include <sodium.h>
#include <stdio.h>

#include "source/mysql/decoder.h"

enum {
    JSONB_LITERAL = 4,
    JSONB_INT16,
    JSONB_UINT16,
    JSONB_INT32,
    JSONB_UINT32,
    JSONB_INT64,
    JSONB_UINT64,
    JSONB_DOUBLE,
    JSONB_STRING,
    JSONB_OPAQUE = 15,
};

enum { MAX_DEPTH = 200 }; /* the server allows 100 */

/* A count, a size, an entry for each key, one for each value, and what the entries point at. */
typedef struct {
    Slice bytes;
    size_t count, offset_bytes;
    Scanner keys, values;
} Container;

typedef struct {
    Buffer *out;
    size_t unread_bytes; /* entries that point at the same bytes could make the text endless */
} Printer;

/* NOT NULL columns that were given no value hold nothing, which reads as null. */
Jsonb jsonb_of(Slice document) {
    if (document.size_bytes == 0)
        return (Jsonb){JSONB_LITERAL, {"", 1}};
    return (Jsonb){(uint8_t)document.data[0], {document.data + 1, document.size_bytes - 1}};
}

static bool container_start(const Jsonb *value, Container *container) {
    Scanner in = scanner_of(value->bytes);
    size_t width = value->type == JSONB_LARGE_OBJECT || value->type == JSONB_LARGE_ARRAY ? 4 : 2;
    size_t count = scan_le(&in, width), size_bytes = scan_le(&in, width);
    *container = (Container){{value->bytes.data, size_bytes}, count, width};
    container->keys = scanner_of(scan_bytes(&in, jsonb_is_object(value) ? count * (width + 2) : 0));
    container->values = scanner_of(scan_bytes(&in, count * (width + 1)));
    return !in.failed && size_bytes <= value->bytes.size_bytes;
}

/* Values that fit are held in place of their offset. */
static bool container_next(Container *container, Jsonb *member) {
    size_t width = container->offset_bytes;
    Scanner at_key = scanner_of(container->bytes), at_value = at_key;
    *member = (Jsonb){scan_u8(&container->values)};
    if (scanner_left(&container->keys) > 0) {
        scan_bytes(&at_key, my_little_endian(scan_bytes(&container->keys, width)));
        member->key = scan_bytes(&at_key, scan_le(&container->keys, 2));
    }
    member->bytes = scan_bytes(&container->values, width);
    if (member->type < JSONB_LITERAL || member->type > (width == 4 ? JSONB_UINT32 : JSONB_UINT16)) {
        scan_bytes(&at_value, my_little_endian(member->bytes));
        member->bytes = scan_bytes(&at_value, scanner_left(&at_value));
    }
    return !at_key.failed && !at_value.failed;
}

bool jsonb_open(Arena *arena, Jsonb *value) {
    Container container;
    if (value->members != NULL)
        return true;
    if (value->type > JSONB_LARGE_ARRAY || !container_start(value, &container))
        return false;
    value->count = container.count;
    value->capacity = container.count + 1;
    value->members = ARENA_NEW(arena, Jsonb, value->capacity);
    for (size_t i = 0; i < value->count; i++)
        if (!container_next(&container, &value->members[i]))
            return false;
    return true;
}

static bool spend(Printer *printer, size_t size_bytes) {
    return !__builtin_sub_overflow(printer->unread_bytes, size_bytes, &printer->unread_bytes);
}

static void print_string(Buffer *out, Slice text) {
    static const char specials[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    size_t plain = 0;
    buffer_add_char(out, '"');
    for (size_t i = 0; i < text.size_bytes; i++) {
        char c = text.data[i];
        if ((uint8_t)c >= ' ' && c != '"' && c != '\\')
            continue;
        buffer_add(out, text.data + plain, i - plain);
        plain = i + 1;
        const char *special = memchr(specials, c, sizeof specials - 1);
        buffer_add_char(out, '\\');
        if (special != NULL) {
            buffer_add_char(out, letters[special - specials]);
        } else {
            buffer_add_text(out, "u00");
            buffer_add_hex(out, (Slice){&c, 1});
        }
    }
    buffer_add(out, text.data + plain, text.size_bytes - plain);
    buffer_add_char(out, '"');
}

/* The fewest digits that read back as the number. Gives how many of them precede the point. */
static int shortest_digits(double real, char digits[DBL_DECIMAL_DIG + 1]) {
    char text[32] = "";
    int exponent;
    bool is_power_of_two = frexp(real, &exponent) == 0.5;
    for (int count = real < DBL_MIN ? 1 : DBL_DIG; count <= DBL_DECIMAL_DIG; count++) {
        snprintf(text, sizeof text, "%#.*e", count - 1, real);
        double read_back = strtod(text, NULL);
        /* Above a power of two, numbers lie twice as far apart: farther digits may do. */
        if (read_back < real && is_power_of_two && text[count] != '9' && text[count] != '.') {
            text[count]++;
            read_back = strtod(text, NULL);
        }
        if (read_back == real)
            break;
    }
    size_t count = strcspn(text, "e") - 1;
    digits[0] = text[0];
    memcpy(digits + 1, text + 2, count - 1);
    exponent = (int)strtol(text + count + 2, NULL, 10);
    while (count > 1 && digits[count - 1] == '0')
        count--;
    digits[count] = '\0';
    return exponent + 1;
}

static void print_double(Buffer *out, double real) {
    char digits[DBL_DECIMAL_DIG + 1];
    int point = shortest_digits(fabs(real), digits), count = (int)strlen(digits);
    if (signbit(real))
        buffer_add_char(out, '-');
    if (point <= -DBL_DIG || (point > DBL_DIG && count <= point)) {
        buffer_printf(out, "%c%s%se%d", digits[0], count > 1 ? "." : "", digits + 1, point - 1);
        return;
    }
    for (int i = point > 0 ? 0 : point - 1; i < count || i <= point; i++) {
        if (i == point)
            buffer_add_char(out, '.');
        buffer_add_char(out, (char)(i >= 0 && i < count ? digits[i] : '0'));
    }
}

static void print_moment(Buffer *out, uint8_t type, int64_t packed) {
    MyMoment moment = my_moment_unpack(packed, type != LOGGED_OLD_TIME);
    buffer_add_char(out, '"');
    if (type != LOGGED_OLD_TIME)
        buffer_printf(out, "%04u-%02u-%02u%s", moment.year, moment.month, moment.day,
                      type == LOGGED_DATE ? "" : " ");
    if (type != LOGGED_DATE)
        my_moment_print_time(out, &moment);
    buffer_add_char(out, '"');
}

static void print_base64(Buffer *out, uint8_t type, Slice bytes) {
    enum { LINE_BYTES = 57, VARIANT = sodium_base64_VARIANT_ORIGINAL };
    buffer_printf(out, "\"base64:type%u:", type);
    for (Scanner in = scanner_of(bytes); scanner_left(&in) > 0;) {
        char text[2 * LINE_BYTES];
        Slice line =
            scan_bytes(&in, scanner_left(&in) < LINE_BYTES ? scanner_left(&in) : LINE_BYTES);
        buffer_add_text(out, sodium_bin2base64(text, sizeof text, (const uint8_t *)line.data,
                                               line.size_bytes, VARIANT));
        buffer_add_text(out, scanner_left(&in) > 0 ? "\\n" : "");
    }
    buffer_add_char(out, '"');
}

/* A value of one of SQL's types. */
static bool print_opaque(Buffer *out, uint8_t type, Slice bytes) {
    Scanner in = scanner_of(bytes);
    switch (type) {
    case LOGGED_DECIMAL: {
        unsigned precision = scan_u8(&in), scale = scan_u8(&in);
        return my_decimal_print(out, precision, scale, scan_bytes(&in, scanner_left(&in)));
    }
    case LOGGED_DATE:
    case LOGGED_OLD_TIME:
    case LOGGED_OLD_DATETIME:
    case LOGGED_OLD_TIMESTAMP:
        print_moment(out, type, (int64_t)scan_le(&in, 8));
        return scanner_done(&in);
    case LOGGED_VAR_STRING:
        print_string(out, bytes);
        return true;
    default:
        print_base64(out, type, bytes);
        return true;
    }
}

static Slice scan_counted(Printer *printer, Scanner *in) {
    size_t size_bytes = scan_leb128(in);
    in->failed |= size_bytes > UINT32_MAX || !spend(printer, size_bytes);
    return scan_bytes(in, in->failed ? 0 : size_bytes);
}

static bool print_scalar(Printer *printer, const Jsonb *value) {
    static const char *const literals[] = {"null", "true", "false"};
    Buffer *out = printer->out;
    Scanner in = scanner_of(value->bytes);
    switch (value->type) {
    case JSONB_LITERAL: {
        uint8_t which = scan_u8(&in);
        in.failed |= which >= COUNT_OF(literals);
        buffer_add_text(out, in.failed ? "" : literals[which]);
        break;
    }
    case JSONB_INT16:
        buffer_add_int(out, (int16_t)scan_le(&in, 2));
        break;
    case JSONB_INT32:
        buffer_add_int(out, (int32_t)scan_le(&in, 4));
        break;
    case JSONB_INT64:
        buffer_add_int(out, (int64_t)scan_le(&in, 8));
        break;
    case JSONB_UINT16:
    case JSONB_UINT32:
    case JSONB_UINT64:
        buffer_add_digits(out, scan_le(&in, (size_t)2 << (value->type - JSONB_UINT16) / 2), 1);
        break;
    case JSONB_DOUBLE: {
        double real;
        scan_into(&in, &real, sizeof real);
        if (!isfinite(real))
            return false;
        print_double(out, real);
        break;
    }
    case JSONB_STRING:
        print_string(out, scan_counted(printer, &in));
        break;
    case JSONB_OPAQUE: {
        uint8_t type = scan_u8(&in);
        return print_opaque(out, type, scan_counted(printer, &in)) && !in.failed;
    }
    default:
        return false;
    }
    return !in.failed;
}

static bool print_value(Printer *printer, const Jsonb *value, int depth) {
    if (value->type > JSONB_LARGE_ARRAY)
        return print_scalar(printer, value);
    Container container = {.count = value->count};
    if (depth > MAX_DEPTH || (value->members == NULL && !container_start(value, &container)))
        return false;
    bool is_object = jsonb_is_object(value);
    buffer_add_char(printer->out, is_object ? '{' : '[');
    for (size_t i = 0; i < container.count; i++) {
        Jsonb member;
        if (value->members != NULL)
            member = value->members[i];
        else if (!container_next(&container, &member))
            return false;
        if (i > 0)
            buffer_add_text(printer->out, ", ");
        if (is_object) {
            print_string(printer->out, member.key);
            buffer_add_text(printer->out, ": ");
        }
        if (!spend(printer, 1 + member.key.size_bytes) || !print_value(printer, &member, depth + 1))
            return false;
    }
    buffer_add_char(printer->out, is_object ? '}' : ']');
    return true;
}

bool jsonb_print(Buffer *out, const Jsonb *value, size_t size_bytes) {
    return print_value(&(Printer){out, size_bytes}, value, 0);
}
