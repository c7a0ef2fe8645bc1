#include "data/link.h"

#include "data/calendar.h"
#include "data/loose.h"

enum { MOST_BYTES = 200, SHORT_EXPONENT = 120 };

/* What a value starts with. */
enum {
    TAG_LEAST = 0x10,
    TAG_NEGATIVE,
    TAG_ZERO,
    TAG_POSITIVE,
    TAG_MOST,
    TAG_NAN,
    TAG_TEXT = 0x20,
    TAG_MOMENT = 0x30,
    TAG_TIME,
    TAG_NULL = 0xfe
};

static int family_of(TypeKind kind) {
    if (kind <= TYPE_FLOAT64 || kind == TYPE_DECIMAL)
        return TAG_ZERO;
    return kind == TYPE_TIME ? TAG_TIME : kind <= TYPE_TIMESTAMPTZ ? TAG_MOMENT : TAG_TEXT;
}

bool link_can_match(const Column *a, const Column *b) {
    return a->is_loose || b->is_loose || family_of(a->kind) == family_of(b->kind);
}

/* As its sign, the place of its point, and pairs of its significant digits, which a 0 ends. */
static void add_number(Buffer *out, Slice text) {
    bool is_negative = text.size_bytes > 0 && text.data[0] == '-';
    const char *at = text.data + is_negative, *end = text.data + text.size_bytes;
    if (at < end && (*at == 'N' || *at == 'I')) {
        buffer_add_char(out, (char)(*at == 'N' ? TAG_NAN : is_negative ? TAG_LEAST : TAG_MOST));
        return;
    }
    const char *point = memchr(at, '.', (size_t)(end - at));
    point = point ? point : end;
    while (at < end && (*at == '0' || *at == '.'))
        at++;
    while (at < end && (end[-1] == '0' || end[-1] == '.'))
        end--;
    buffer_add_char(out, (char)(at == end ? TAG_ZERO : is_negative ? TAG_NEGATIVE : TAG_POSITIVE));
    if (at == end)
        return;
    size_t start = out->size_bytes;
    int64_t exponent = point - at + (at > point);
    bool is_short = exponent > -SHORT_EXPONENT && exponent < SHORT_EXPONENT;
    buffer_add_char(out, (char)(is_short ? exponent + 128 : exponent < 0 ? 0 : UINT8_MAX));
    if (!is_short)
        buffer_add_be32(out, (uint32_t)(exponent - INT32_MIN));
    while (at < end) {
        int pair = 0;
        for (int i = 0; i < 2; i++) {
            at += at < end && *at == '.';
            pair = pair * 10 + (at < end ? *at++ - '0' : 0);
        }
        buffer_add_char(out, (char)(pair + 1));
    }
    buffer_add_char(out, 0);
    for (size_t i = start; is_negative && i < out->size_bytes; i++)
        out->data[i] = (char)~out->data[i];
}

static void add_integer(Buffer *out, int64_t value) {
    char text[24], *at = text + sizeof text;
    for (uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value; rest > 0; rest /= 10)
        *--at = (char)('0' + rest % 10);
    if (value < 0)
        *--at = '-';
    add_number(out, (Slice){at, (size_t)(text + sizeof text - at)});
}

static void add_text(Buffer *out, Slice text) {
    buffer_add_char(out, TAG_TEXT);
    for (size_t i = 0; i < text.size_bytes; i++) {
        buffer_add_char(out, text.data[i]);
        if (text.data[i] == 0)
            buffer_add_char(out, (char)UINT8_MAX);
    }
    buffer_add_char(out, 0);
}

/* As days and the time of day, since a date can be later than any timestamp. */
static void add_moment(Buffer *out, TypeKind kind, int64_t value) {
    int64_t days = value, rest = 0;
    if (kind != TYPE_DATE && (value == INT64_MIN || value == INT64_MAX)) {
        days = value < 0 ? INT32_MIN : INT32_MAX;
    } else if (kind != TYPE_DATE) {
        rest = (value % CALENDAR_DAY_US + CALENDAR_DAY_US) % CALENDAR_DAY_US;
        days = floor_divide(value, CALENDAR_DAY_US);
    }
    buffer_add_char(out, (char)family_of(kind));
    buffer_add_be32(out, (uint32_t)(days - INT32_MIN));
    buffer_add_be64(out, (uint64_t)rest);
}

static void add_value(Buffer *out, TypeKind kind, Value value) {
    Buffer text = {0};
    if (kind <= TYPE_INT64) {
        add_integer(out, value.integer);
    } else if (kind <= TYPE_FLOAT64) {
        if (isfinite(value.real))
            value_format_positional(&text, kind, value.real);
        else
            value_format(&text, kind, value);
        add_number(out, buffer_slice(&text));
    } else if (kind <= TYPE_TIMESTAMPTZ) {
        add_moment(out, kind, value.integer);
    } else if (kind == TYPE_UUID) {
        value_format(&text, kind, value);
        add_text(out, buffer_slice(&text));
    } else {
        (kind == TYPE_DECIMAL ? add_number : add_text)(out, value_bytes(kind, &value));
    }
    buffer_free(&text);
}

static bool add_loose(Buffer *out, Value value) {
    Arena arena = {0};
    TypeKind kind;
    bool is_present = loose_unwrap(&arena, &value, &kind);
    if (is_present)
        add_value(out, kind, value);
    arena_free(&arena);
    return is_present;
}

bool link_add(Buffer *out, const Table *table, Link link, Image image) {
    bool is_whole = true;
    for (size_t i = 0; i < link.count; i++) {
        const Column *column = &table->columns[link.columns[i]];
        bool is_present = image_state(image, link.columns[i]) == CELL_PRESENT;
        if (is_present && column->is_loose)
            is_present = add_loose(out, *image_value(image, link.columns[i]));
        else if (is_present)
            add_value(out, column->kind, *image_value(image, link.columns[i]));
        if (!is_present)
            buffer_add_char(out, (char)TAG_NULL);
        is_whole &= is_present;
    }
    return is_whole;
}

Slice link_value(Arena *arena, Buffer *scratch, const Table *table, Link link, Image image,
                 bool keeps_null) {
    scratch->size_bytes = 0;
    if (!link_add(scratch, table, link, image) && !keeps_null)
        return (Slice){NULL, 0};
    if (scratch->size_bytes > MOST_BYTES) {
        Uint128 hash = hash128(buffer_slice(scratch));
        scratch->size_bytes = MOST_BYTES;
        buffer_add(scratch, &hash, sizeof hash);
    }
    return (Slice){arena_text(arena, buffer_slice(scratch)), scratch->size_bytes};
}

int link_compare(Slice a, Slice b) {
    int order = memcmp(a.data, b.data, a.size_bytes < b.size_bytes ? a.size_bytes : b.size_bytes);
    return order != 0 ? order : (a.size_bytes > b.size_bytes) - (a.size_bytes < b.size_bytes);
}
