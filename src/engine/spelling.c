#include <ctype.h>

#include "base/hash.h"
#include "base/json.h"
#include "engine/graph.h"

enum { VARIOUS = -1, INTEGER = 1, DATE_BYTES = 10, SECONDS_END = 19, MICROSECOND_DIGITS = 6 };

bool spelling_may_keep_apart(const Column *from, const Column *to, const json_t *lesson) {
    return lesson != NULL && from->key_part > 0 && !from->blurs_key && to->blurs_key &&
           (from->is_loose || from->kind == TYPE_TEXT) &&
           (to->kind == TYPE_FLOAT64 || to->kind == TYPE_TIMESTAMPTZ) &&
           field_int(lesson, to->name) != VARIOUS;
}

static size_t count_digits(Slice text, size_t at) {
    size_t count = 0;
    while (at + count < text.size_bytes && isdigit((unsigned char)text.data[at + count]))
        count++;
    return count;
}

/* Equal for texts that differ only in the digits of their date and time. The hour 24 and the second
 * 60 are other names of the next ones. */
static int64_t spelling_of(Slice text, bool is_loose) {
    static const char form[] = "0000-00-00 00:00:00";
    if (is_loose && text.data[0] != '"')
        return count_digits(text, 0) == text.size_bytes ? INTEGER : VARIOUS;
    text = is_loose ? (Slice){text.data + 1, text.size_bytes - 2} : text;
    size_t end = text.size_bytes == DATE_BYTES ? DATE_BYTES : SECONDS_END;
    if (text.size_bytes < end)
        return VARIOUS;
    for (size_t i = 0; i < end; i++)
        if (form[i] == '0' ? !isdigit((unsigned char)text.data[i])
                           : form[i] != ' ' && text.data[i] != form[i])
            return VARIOUS;
    size_t fraction =
        end < text.size_bytes && text.data[end] == '.' ? 1 + count_digits(text, end + 1) : 0;
    if (end == SECONDS_END && (memcmp(text.data + 11, "24", 2) >= 0 || text.data[17] >= '6' ||
                               fraction > 1 + MICROSECOND_DIGITS))
        return VARIOUS;
    uint64_t seed =
        text.size_bytes << 8 | (end == SECONDS_END ? (uint8_t)text.data[DATE_BYTES] : 0);
    return (int64_t)(hash64((Slice){text.data + end + fraction, text.size_bytes - end - fraction},
                            seed) >>
                     2) +
           INTEGER + 1;
}

bool spelling_watch(const View *view, const Vector *vector, const Column *from, const char *name,
                    json_t *lesson, Error *err) {
    int64_t known = field_int(lesson, name), seen = known;
    for (size_t i = 0; seen != VARIOUS && i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        if (vector->states[row] != CELL_PRESENT)
            continue;
        int64_t spelling =
            spelling_of(value_bytes(TYPE_TEXT, &vector->values[row]), from->is_loose);
        seen = seen == 0 || seen == spelling ? spelling : VARIOUS;
    }
    if (seen == known)
        return true;
    json_object_set_new(lesson, name, json_integer(seen));
    return error_set(err, ERR_SCHEMA, "\"%s\" is spelt in a new way", name);
}
