#include <sodium.h>

#include "data/row_json.h"
#include "expr/dict.h"
#include "expr/document.h"
#include "expr/numeric.h"

enum { LONGEST_ESCAPE = 6, PRINTING_STEPS = 20 };

static bool write_value(Eval *eval, Buffer *out, Datum datum, int depth);

static bool write_string(Eval *eval, Buffer *out, Slice text) {
    size_t size_bytes = text.size_bytes;
    for (size_t i = 0; i < text.size_bytes; i++)
        size_bytes += (uint8_t)text.data[i] < ' ' ? LONGEST_ESCAPE - 1 : 0;
    if (!eval_spend(eval, size_bytes / EXPR_BYTES_PER_STEP, out->size_bytes + size_bytes))
        return false;
    row_json_add_string(out, text);
    return true;
}

static bool write_base64(Eval *eval, Buffer *out, Slice bytes) {
    size_t size_bytes = sodium_base64_encoded_len(bytes.size_bytes, sodium_base64_VARIANT_ORIGINAL);
    if (!eval_spend(eval, size_bytes / EXPR_BYTES_PER_STEP, out->size_bytes + size_bytes))
        return false;
    buffer_add_char(out, '"');
    char *room = buffer_extend(out, size_bytes);
    sodium_bin2base64(room, size_bytes, (const unsigned char *)bytes.data, bytes.size_bytes,
                      sodium_base64_VARIANT_ORIGINAL);
    room[size_bytes - 1] = '"'; /* in place of the NUL */
    return true;
}

/* For text that needs no escapes. */
static void write_quoted(Buffer *out, Datum datum) {
    buffer_add_char(out, '"');
    datum_format(out, datum);
    buffer_add_char(out, '"');
}

/* With a point or an exponent, so that it is read back as a double. */
static void write_double(Buffer *out, Datum datum) {
    size_t start = out->size_bytes;
    datum_format(out, datum);
    if (strpbrk(buffer_text(out) + start, ".e") == NULL)
        buffer_add_text(out, ".0");
}

static bool write_list(Eval *eval, Buffer *out, Datum list, int depth) {
    buffer_add_char(out, '[');
    for (size_t i = 0; i < list.size; i++) {
        if (i > 0)
            buffer_add_char(out, ',');
        if (!write_value(eval, out, list.items[i], depth))
            return false;
    }
    buffer_add_char(out, ']');
    return true;
}

static bool write_map(Eval *eval, Buffer *out, const Dict *dict, int depth) {
    buffer_add_char(out, '{');
    for (size_t i = 0; i < dict->count; i++) {
        if (i > 0)
            buffer_add_char(out, ',');
        if (dict->keys[i].kind != KIND_STRING)
            write_quoted(out, dict->keys[i]);
        else if (!write_string(eval, out, datum_slice(dict->keys[i])))
            return false;
        buffer_add_char(out, ':');
        if (!write_value(eval, out, dict->values[i], depth))
            return false;
    }
    buffer_add_char(out, '}');
    return true;
}

static bool write_value(Eval *eval, Buffer *out, Datum datum, int depth) {
    /* A list may hold one value many times over, so the text can far outgrow the memory used. */
    if (!eval_descend(eval, depth) ||
        !eval_spend(eval, datum.kind == KIND_DOUBLE ? PRINTING_STEPS : 0, out->size_bytes))
        return false;
    if (datum.kind == KIND_STRING)
        return write_string(eval, out, datum_slice(datum));
    if (datum.kind == KIND_BYTES)
        return write_base64(eval, out, datum_slice(datum));
    if (datum.kind == KIND_LIST)
        return write_list(eval, out, datum, depth + 1);
    if (datum.kind == KIND_MAP)
        return write_map(eval, out, datum.dict, depth + 1);
    if (datum_is(datum, K_TIMESTAMP | K_DURATION | K_TYPE) ||
        (datum.kind == KIND_DOUBLE && !isfinite(datum.real)) ||
        (datum.kind == KIND_DECIMAL && datum.numeric->class != DECIMAL_FINITE))
        write_quoted(out, datum);
    else if (datum.kind == KIND_DOUBLE)
        write_double(out, datum);
    else
        datum_format(out, datum);
    return true;
}

bool datum_to_json(Eval *eval, Buffer *out, Datum datum) {
    return write_value(eval, out, datum, 0);
}
