#include "source/mysql/charsets.h"

#include <stdatomic.h>

#include "base/memory.h"
#include "base/text.h"
#include "expr/utf8.h"

/* Tables hold code points, and these. */
enum { NOT_A_CODE = 0x110000, UNASSIGNED };
enum { PAIR_COUNT = 1 << 15, GB_BASIC_COUNT = 4 * 12600, GB_FIRST_SUPPLEMENTARY = 15 * 12600 };
enum { EUC_THIRD_SET = 0x8f };

typedef enum { UTF8, UCS2, UTF16, UTF16LE, UTF32, TABLES, TABLES_EUC, TABLES_GB } Encoding;

struct MyCharset {
    Encoding encoding;
    bool keeps_ascii;
    uint32_t *singles, *pairs; /* the first of a pair has its high bit set */
    uint32_t *longer;          /* by the pair after EUC_THIRD_SET, or by gb_index */
    MyCharset *next;
    int version; /* of the server that told them; negative for MariaDB */
    char name[64];
};

const MyCharset my_charset_utf8 = {UTF8};

const MyCharset *my_charset_built_in(const char *name) {
    static const MyCharset wide[] = {{UCS2, .name = "ucs2"},
                                     {UTF16, .name = "utf16"},
                                     {UTF16LE, .name = "utf16le"},
                                     {UTF32, .name = "utf32"}};
    for (size_t i = 0; i < COUNT_OF(wide); i++)
        if (text_equal(name, wide[i].name))
            return &wide[i];
    return text_after(name, "utf8") || text_equal(name, "binary") ? &my_charset_utf8 : NULL;
}

/* codes selects a place in the table and the bytes for it, from a table of all bytes. */
static bool load_table(My *my, const char *name, const char *codes, uint32_t **table, size_t count,
                       Error *err) {
    Arena arena = {0};
    Rows rows;
    bool loaded = my_query(
        my, &arena,
        arena_printf(&arena,
                     "WITH two (n) AS (SELECT 0 UNION SELECT 1 UNION SELECT 2 UNION SELECT 3),"
                     " bytes (n) AS (SELECT DISTINCT a.n * 64 + b.n * 16 + c.n * 4 + d.n"
                     "  FROM two a, two b, two c, two d), codes (place, code) AS (%s)"
                     " SELECT place, HEX(CONVERT(CONVERT(code USING %s) USING utf32)) FROM codes",
                     codes, sql_name(&arena, name)),
        NO_PARAMS, &rows, err);
    *table = memory_resize(NULL, count * sizeof **table);
    for (size_t i = 0; i < count; i++)
        (*table)[i] = NOT_A_CODE;
    for (size_t i = 0; loaded && i < rows.count; i++) {
        size_t place = (size_t)rows_int(&rows, i, 0);
        uint32_t point = (uint32_t)strtoul(rows_text(&rows, i, 1), NULL, 16);
        if (place < count && rows_cell(&rows, i, 1).size_bytes == 8)
            (*table)[place] = point == '?' || point >= NOT_A_CODE ? UNASSIGNED : point;
    }
    arena_free(&arena);
    return loaded;
}

static bool load_tables(My *my, MyCharset *charset, Error *err) {
    const char *name = charset->name;
    Arena arena = {0};
    Rows rows;
    bool loaded =
        my_query(
            my, &arena,
            "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = $1",
            PARAMS(param_text(name)), &rows, err) &&
        load_table(my, name, "SELECT n, CHAR(n) FROM bytes", &charset->singles, 256, err);
    int64_t most_bytes = rows_int(&rows, 0, 0);
    arena_free(&arena);
    if (!loaded)
        return false;
    charset->singles['?'] = '?';
    charset->keeps_ascii = true;
    for (uint32_t i = 0; i < 0x80; i++)
        charset->keeps_ascii &= charset->singles[i] == i;
    charset->encoding = most_bytes == 3 ? TABLES_EUC : most_bytes == 4 ? TABLES_GB : TABLES;
    return (most_bytes < 2 ||
            load_table(my, name,
                       "SELECT (a.n - 128) * 256 + b.n, CHAR(a.n, b.n) FROM bytes a, bytes b"
                       " WHERE a.n >= 128 AND b.n >= 64",
                       &charset->pairs, PAIR_COUNT, err)) &&
           (charset->encoding != TABLES_EUC ||
            load_table(my, name,
                       "SELECT (a.n - 128) * 256 + b.n, CHAR(143, a.n, b.n) FROM bytes a, bytes b"
                       " WHERE a.n > 160 AND b.n > 160",
                       &charset->longer, PAIR_COUNT, err)) &&
           (charset->encoding != TABLES_GB ||
            load_table(my, name,
                       "SELECT a.n * 1260 + b.n * 10 + c.n, CHAR(129 + a.n DIV 10, 48 + a.n MOD 10,"
                       " 129 + b.n, 48 + c.n) FROM bytes a, bytes b, bytes c"
                       " WHERE a.n < 40 AND b.n < 126 AND c.n < 10",
                       &charset->longer, GB_BASIC_COUNT, err));
}

/* No lock is held while a server is asked, so two threads may both load one. */
const MyCharset *my_charset_load(My *my, const char *name, Error *err) {
    static MyCharset *_Atomic loaded;
    const MyCharset *known = my_charset_built_in(name);
    int version = my->is_mariadb ? -my->version : my->version;
    for (const MyCharset *each = loaded; known == NULL && each != NULL; each = each->next)
        if (each->version == version && text_equal(each->name, name))
            known = each;
    if (known != NULL)
        return known;
    MyCharset *charset = memory_zeroed(sizeof *charset);
    charset->version = version;
    text_copy(charset->name, sizeof charset->name, name);
    if (load_tables(my, charset, err)) {
        while (!atomic_compare_exchange_weak(&loaded, &charset->next, charset))
            continue;
        return charset;
    }
    free(charset->singles);
    free(charset->pairs);
    free(charset->longer);
    free(charset);
    error_wrap(err, "reading the character set %s", name);
    return NULL;
}

static bool is_ascii(Slice text) {
    uint64_t bits = 0, word;
    size_t at = 0;
    for (; at + sizeof word <= text.size_bytes; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        bits |= word;
    }
    for (; at < text.size_bytes; at++)
        bits |= (uint8_t)text.data[at];
    return (bits & 0x8080808080808080U) == 0;
}

bool my_charset_passes(const MyCharset *charset, Slice text) {
    if (charset->encoding == UTF8)
        return is_ascii(text) || text_is_utf8(text);
    return charset->keeps_ascii && is_ascii(text);
}

/* Each of these consumes at least one byte. */

static uint32_t scan_utf8(Scanner *in) {
    static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    uint8_t first = scan_u8(in);
    if (first < 0xc0 || first > 0xf7)
        return first < 0x80 ? first : NOT_A_CODE;
    unsigned more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : 1;
    uint32_t point = first & (0x3fU >> more);
    for (unsigned i = 0; i < more; i++) {
        if (scanner_left(in) == 0 || !utf8_continues(*in->at))
            return NOT_A_CODE;
        point = point << 6 | (scan_u8(in) & 0x3fU);
    }
    return point < lowest[more] ? NOT_A_CODE : point;
}

static uint32_t scan_unit(Scanner *in, Encoding encoding) {
    uint32_t unit = encoding == UTF32     ? scan_be32(in)
                    : encoding == UTF16LE ? (uint32_t)scan_le(in, 2)
                                          : scan_be16(in);
    return in->failed ? NOT_A_CODE : unit;
}

static uint32_t scan_utf16(Scanner *in, Encoding encoding) {
    uint32_t high = scan_unit(in, encoding);
    if (high >> 10 != 0xd800 >> 10)
        return high;
    Scanner ahead = *in;
    uint32_t low = scan_unit(&ahead, encoding);
    if (low >> 10 != 0xdc00 >> 10)
        return NOT_A_CODE;
    *in = ahead;
    return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

/* The place of four bytes among all such codes, or -1. */
static int32_t gb_index(const uint8_t *at) {
    if (at[0] < 0x81 || at[0] == 0xff || at[1] < '0' || at[1] > '9' || at[2] < 0x81 ||
        at[2] == 0xff || at[3] < '0' || at[3] > '9')
        return -1;
    return (((at[0] - 0x81) * 10 + at[1] - '0') * 126 + at[2] - 0x81) * 10 + at[3] - '0';
}

static uint32_t pair_in(const uint32_t *table, const uint8_t *at) {
    return table != NULL && at[0] >= 0x80 ? table[(at[0] - 0x80) << 8 | at[1]] : NOT_A_CODE;
}

static uint32_t scan_by_tables(Scanner *in, const MyCharset *charset) {
    const uint8_t *at = (const uint8_t *)in->at;
    size_t left = scanner_left(in), size_bytes = 1;
    uint32_t point = charset->singles[at[0]];
    if (point >= NOT_A_CODE && left >= 2) {
        int32_t index = charset->encoding == TABLES_GB && left >= 4 ? gb_index(at) : -1;
        if (index >= 0) {
            size_bytes = 4;
            point = index < GB_BASIC_COUNT           ? charset->longer[index]
                    : index < GB_FIRST_SUPPLEMENTARY ? UNASSIGNED
                    : index - GB_FIRST_SUPPLEMENTARY < 0x100000
                        ? (uint32_t)(index - GB_FIRST_SUPPLEMENTARY) + 0x10000
                        : UNASSIGNED;
        } else if (charset->encoding == TABLES_EUC && at[0] == EUC_THIRD_SET && left >= 3) {
            size_bytes = 3;
            point = pair_in(charset->longer, at + 1);
        } else {
            size_bytes = 2;
            point = pair_in(charset->pairs, at);
        }
    }
    in->at += point == NOT_A_CODE ? 1 : size_bytes;
    return point;
}

bool my_charset_convert(const MyCharset *charset, Slice text, Buffer *out) {
    Encoding encoding = charset->encoding;
    bool is_whole = true;
    for (Scanner in = scanner_of(text); scanner_left(&in) > 0;) {
        uint32_t point = encoding >= TABLES                      ? scan_by_tables(&in, charset)
                         : encoding == UTF8                      ? scan_utf8(&in)
                         : encoding == UCS2 || encoding == UTF32 ? scan_unit(&in, encoding)
                                                                 : scan_utf16(&in, encoding);
        bool is_character = point < NOT_A_CODE && !utf8_is_surrogate(point);
        /* tis620 has U+FFFD for its gaps. */
        is_whole &= is_character && (point != 0xfffd || encoding != TABLES);
        char *end = utf8_put(buffer_reserve(out, UTF8_MAX_BYTES), is_character ? point : '?');
        out->size_bytes = (size_t)(end - out->data);
    }
    return is_whole;
}
