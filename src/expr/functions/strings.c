/* Making strings from strings. */
#include <locale.h>
#include <pthread.h>
#include <sodium.h>
#include <wctype.h>

#include "expr/function.h"
#include "expr/utf8.h"

enum { TO_UPPER = 1, ONLY_ASCII = 2, HASHING_STEPS = 30 };

static locale_t unicode_locale;

static void load_unicode_locale(void) {
    unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static char *put(char *out, Datum text) {
    return (char *)memcpy(out, text.data, text.size) + text.size;
}

static Datum concatenate(Eval *eval, const Call *call) {
    Datum a = call->operands[0], b = call->operands[1];
    size_t size_bytes = (size_t)a.size + b.size;
    char *data = eval_alloc(eval, size_bytes);
    if (data == NULL)
        return eval_exceeded(eval);
    put(put(data, a), b);
    return datum_of_slice(a.kind, (Slice){data, size_bytes});
}

/* Eight bytes at a time, as far as they are ASCII. */
static void change_ascii_case(Buffer *out, Scanner *in, bool to_upper) {
    const uint64_t ones = UINT64_MAX / 0xff, highs = 0x80 * ones, first = to_upper ? 'a' : 'A';
    for (uint64_t word; scanner_left(in) >= sizeof word; in->at += sizeof word) {
        memcpy(&word, in->at, sizeof word);
        if (word & highs)
            return;
        uint64_t letters = (word + (0x80 - first) * ones) & ~(word + (0x80 - first - 26) * ones);
        word ^= (letters & highs) >> 2;
        buffer_add(out, &word, sizeof word);
    }
}

static Datum change_case(Eval *eval, const Call *call) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    bool to_upper = call->variant & TO_UPPER, only_ascii = call->variant & ONLY_ASCII;
    pthread_once(&once, load_unicode_locale);
    if (unicode_locale == (locale_t)0)
        return datum_error("changing case needs the C.UTF-8 locale, which is not installed");
    Scanner in = scanner_of(datum_slice(call->operands[0]));
    if (!eval_spend(eval, scanner_left(&in) / 4, scanner_left(&in)))
        return eval_exceeded(eval);
    Buffer *out = eval_start_text(eval);
    change_ascii_case(out, &in, to_upper);
    while (in.at < in.end) {
        uint32_t point = utf8_scan(&in);
        if (point < 0x80 || !only_ascii)
            point =
                to_upper ? towupper_l(point, unicode_locale) : towlower_l(point, unicode_locale);
        char *room = buffer_reserve(out, UTF8_MAX_BYTES);
        out->size_bytes += (size_t)(utf8_put(room, point) - room);
    }
    return eval_take_text(eval);
}

/* Unicode's White_Space. */
static bool is_space(uint32_t point) {
    return (point >= '\t' && point <= '\r') || point == ' ' || point == 0x85 || point == 0xa0 ||
           point == 0x1680 || (point >= 0x2000 && point <= 0x200a) || point == 0x2028 ||
           point == 0x2029 || point == 0x202f || point == 0x205f || point == 0x3000;
}

static Datum trim(Eval *eval, const Call *call) {
    Scanner in = scanner_of(datum_slice(call->operands[0]));
    if (!eval_spend(eval, scanner_left(&in) / 4, 0))
        return eval_exceeded(eval);
    Slice kept = {in.at, 0};
    while (in.at < in.end) {
        if (!is_space(utf8_scan(&in)))
            kept.size_bytes = (size_t)(in.at - kept.data);
        else if (kept.size_bytes == 0)
            kept.data = in.at;
    }
    return datum_string(kept);
}

static Datum sha256(Eval *eval, const Call *call) {
    Datum input = call->operands[0];
    if (!eval_spend(eval, HASHING_STEPS + input.size / 4, 0))
        return eval_exceeded(eval);
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)input.data, input.size);
    buffer_add_hex(eval_start_text(eval), (Slice){(const char *)hash, sizeof hash});
    return eval_take_text(eval);
}

/* Where the next cut is in what is left. An empty separator cuts after each character. */
static const char *find_cut(Scanner rest, Datum separator) {
    if (separator.size > 0)
        return memmem(rest.at, scanner_left(&rest), separator.data, separator.size);
    utf8_scan(&rest);
    return rest.at < rest.end ? rest.at : NULL;
}

/* A list of the pieces between the first most_cuts separators, or all of them if it is negative. */
static Datum cut(Eval *eval, Datum text, Datum separator, int64_t most_cuts) {
    Scanner rest = scanner_of(datum_slice(text));
    Datum *pieces = NULL;
    size_t count = 0;
    if (!eval_scan(eval, text.size))
        return eval_exceeded(eval);
    for (bool more = true; more;) {
        const char *end = (int64_t)count == most_cuts ? NULL : find_cut(rest, separator);
        more = end != NULL;
        Slice piece = scan_bytes(&rest, (size_t)((more ? end : rest.end) - rest.at));
        scan_bytes(&rest, separator.size);
        if (!eval_spend(eval, 1, count * sizeof *pieces))
            return eval_exceeded(eval);
        ARENA_PUSH(eval->arena, pieces, count, datum_string(piece));
    }
    return datum_list(pieces, count);
}

static Datum glue(Eval *eval, Datum list, Datum separator) {
    size_t size_bytes = 0;
    if (!eval_spend(eval, list.size, 0))
        return eval_exceeded(eval);
    for (size_t i = 0; i < list.size; i++) {
        Datum item = list.items[i];
        if (item.kind == KIND_SQL_NULL)
            return item;
        if (item.kind != KIND_STRING)
            return eval_fail(eval, "cannot join an item of type %s", kind_name(item.kind));
        size_bytes += (size_t)item.size + (i > 0 ? separator.size : 0);
    }
    char *data = eval_alloc(eval, size_bytes), *out = data;
    if (data == NULL)
        return eval_exceeded(eval);
    for (size_t i = 0; i < list.size; i++)
        out = put(i > 0 ? put(out, separator) : out, list.items[i]);
    return datum_string((Slice){data, size_bytes});
}

static Datum split(Eval *eval, const Call *call) {
    Datum text = call->operands[0], separator = call->operands[1];
    int64_t most = call->count > 2 ? call->operands[2].integer : -1;
    if (most == 0 || (text.size == 0 && separator.size == 0))
        return datum_list(NULL, 0);
    return cut(eval, text, separator, most < 0 ? -1 : most - 1);
}

static Datum join(Eval *eval, const Call *call) {
    return glue(eval, call->operands[0],
                call->count > 1 ? call->operands[1] : datum_string(slice_of("")));
}

/* The empty string is found at both ends, as well as between characters. */
static Datum insert_everywhere(Eval *eval, Datum text, Datum addition, int64_t most) {
    Scanner rest = scanner_of(datum_slice(text));
    Buffer *out = eval_start_text(eval);
    for (int64_t made = 0; made != most && !rest.failed; made++) {
        if (!eval_spend(eval, 1, out->size_bytes + addition.size))
            return eval_exceeded(eval);
        const char *start = rest.at;
        utf8_scan(&rest);
        buffer_add_slice(out, datum_slice(addition));
        buffer_add(out, start, (size_t)(rest.at - start));
    }
    buffer_add(out, rest.at, scanner_left(&rest));
    return eval_take_text(eval);
}

static Datum replace(Eval *eval, const Call *call) {
    Datum text = call->operands[0], old = call->operands[1], replacement = call->operands[2];
    int64_t most = call->count > 3 ? call->operands[3].integer : -1;
    if (old.size == 0)
        return insert_everywhere(eval, text, replacement, most);
    Datum pieces = cut(eval, text, old, most);
    return datum_failed(pieces) ? pieces : glue(eval, pieces, replacement);
}

const Overload string_overloads[] = {
    {"+", AS_FUNCTION, {K_STRING, K_STRING}, K_STRING, concatenate, 0, NULL},
    {"+", AS_FUNCTION, {K_BYTES, K_BYTES}, K_BYTES, concatenate, 0, NULL},
    {"lower", AS_EITHER, {K_STRING}, K_STRING, change_case, 0, NULL},
    {"upper", AS_EITHER, {K_STRING}, K_STRING, change_case, TO_UPPER, NULL},
    {"lowerAscii", AS_METHOD, {K_STRING}, K_STRING, change_case, ONLY_ASCII, NULL},
    {"upperAscii", AS_METHOD, {K_STRING}, K_STRING, change_case, ONLY_ASCII | TO_UPPER, NULL},
    {"trim", AS_EITHER, {K_STRING}, K_STRING, trim, 0, NULL},
    {"sha256", AS_FUNCTION, {K_STRING | K_BYTES}, K_STRING, sha256, 0, NULL},
    {"split", AS_METHOD, {K_STRING, K_STRING}, K_LIST, split, 0, NULL},
    {"split", AS_METHOD, {K_STRING, K_STRING, K_INT}, K_LIST, split, 0, NULL},
    {"join", AS_METHOD, {K_LIST}, K_STRING, join, 0, NULL},
    {"join", AS_METHOD, {K_LIST, K_STRING}, K_STRING, join, 0, NULL},
    {"replace", AS_METHOD, {K_STRING, K_STRING, K_STRING}, K_STRING, replace, 0, NULL},
    {"replace", AS_METHOD, {K_STRING, K_STRING, K_STRING, K_INT}, K_STRING, replace, 0, NULL},
    {0},
};
