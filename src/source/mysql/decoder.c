/* What selected and logged values have in common. */
#include "source/mysql/decoder.h"

#include "base/memory.h"
#include "base/text.h"

static bool add_charset(MyDecoder *decoder, My *my, const char *name, Error *err) {
    for (size_t i = 0; i < decoder->charset_count; i++)
        if (text_equal(decoder->charsets[i].name, name))
            return true;
    MyNamedCharset named = {arena_strdup(&decoder->arena, name), my_charset_load(my, name, err)};
    ARENA_PUSH(&decoder->arena, decoder->charsets, decoder->charset_count, named);
    return named.charset != NULL;
}

MyDecoder *my_decoder_open(My *my, const Table *const *tables, size_t count, const Owner *owner,
                           Error *err) {
    MyDecoder *decoder = memory_zeroed(sizeof *decoder);
    decoder->owner = owner;
    decoder->is_mariadb = my->is_mariadb;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < tables[i]->column_count; j++) {
            const char *name = my_column(&tables[i]->columns[j])->charset;
            if (name != NULL && !add_charset(decoder, my, name, err)) {
                my_decoder_close(decoder);
                return NULL;
            }
        }
    }
    return decoder;
}

const MyCharset *my_decoder_charset(const MyDecoder *decoder, const char *name) {
    for (size_t i = 0; i < decoder->charset_count; i++)
        if (text_equal(decoder->charsets[i].name, name))
            return decoder->charsets[i].charset;
    return my_charset_built_in(name);
}

bool my_decoder_learn_collations(MyDecoder *decoder, My *my, Error *err) {
    /* From MariaDB 10.10, a collation may have a number for each of several character sets. */
    const char *sql = my->is_mariadb && my->version >= 101000
                          ? "SELECT id, character_set_name FROM "
                            "information_schema.collation_character_set_applicability"
                          : "SELECT id, character_set_name FROM information_schema.collations";
    Rows rows;
    bool learnt = my_query(my, &decoder->scratch, sql, NO_PARAMS, &rows, err);
    for (size_t i = 0; learnt && i < rows.count; i++) {
        MyCollation collation = {(uint64_t)rows_int(&rows, i, 0),
                                 my_decoder_charset(decoder, rows_text(&rows, i, 1))};
        if (collation.charset != NULL)
            ARENA_PUSH(&decoder->arena, decoder->collations, decoder->collation_count, collation);
    }
    arena_free(&decoder->scratch);
    return learnt;
}

void my_decoder_close(MyDecoder *decoder) {
    if (decoder == NULL)
        return;
    buffer_free(&decoder->rows);
    buffer_free(&decoder->column);
    buffer_free(&decoder->printed);
    buffer_free(&decoder->text);
    arena_free(&decoder->scratch);
    arena_free(&decoder->arena);
    free(decoder);
}

MyOutcome my_decode_text(MyDecoder *decoder, Arena *arena, const MyCharset *charset, Slice bytes,
                         Value *value) {
    if (my_charset_passes(charset, bytes)) {
        *value = value_of_bytes(arena, bytes);
        return VALUE_EXACT;
    }
    bool is_whole = my_charset_convert(charset, bytes, &decoder->text);
    *value = my_take_value(arena, &decoder->text);
    return is_whole ? VALUE_EXACT : VALUE_MENDED;
}

static void add_inet4(Buffer *out, const char *bytes) {
    for (size_t i = 0; i < 4; i++) {
        buffer_add_text(out, i > 0 ? "." : "");
        buffer_add_digits(out, (uint8_t)bytes[i], 1);
    }
}

/* Unlike inet_ntop, MariaDB leaves out even a single group of zeros. */
static void add_inet6(Buffer *out, const char *bytes) {
    enum { GROUPS = 8 };
    unsigned groups[GROUPS], gap = GROUPS, gap_size = 0;
    for (unsigned i = 0, zeros = 0; i < GROUPS; i++) {
        groups[i] = (unsigned)my_big_endian(bytes + (size_t)2 * i, 2);
        zeros = groups[i] == 0 ? zeros + 1 : 0;
        if (zeros > gap_size) {
            gap_size = zeros;
            gap = i + 1 - zeros;
        }
    }
    bool ends_in_inet4 = gap == 0 && (gap_size == 6 || (gap_size == 5 && groups[5] == 0xffff));
    for (unsigned i = 0; i < GROUPS; i++) {
        if (i == gap) {
            buffer_add_text(out, i == 0 ? "::" : ":");
            i += gap_size - 1;
        } else if (i == 6 && ends_in_inet4) {
            add_inet4(out, bytes + 12);
            return;
        } else {
            buffer_printf(out, "%x%s", groups[i], i + 1 < GROUPS ? ":" : "");
        }
    }
}

Value my_decode_address(MyDecoder *decoder, Arena *arena, Slice bytes) {
    (bytes.size_bytes == 4 ? add_inet4 : add_inet6)(&decoder->text, bytes.data);
    return my_take_value(arena, &decoder->text);
}

bool my_note_substitute(const MyDecoder *decoder, const Table *table, size_t index,
                        MyOutcome outcome, bool is_new, Error *err) {
    const Column *column = &table->columns[index];
    const Owner *owner = decoder->owner;
    bool is_date = outcome == VALUE_NO_DATE;
    if (column->is_key) {
        error_set(err, ERR_DATA, "the key column \"%s\" of %s holds %s", column->name, table->label,
                  is_date ? "a zero or impossible date" : "bytes that are no character");
        return error_hint(err, "A key is never substituted. Mend the row in the source and run "
                               "`tailrace recopy`, or leave the table out with --exclude.");
    }
    if (is_new && owner != NULL && owner->count_substitution != NULL)
        owner->count_substitution(owner->context, table, column->name,
                                  is_date ? "a zero or impossible date was replaced by NULL"
                                          : "bytes that are no character were replaced by '?'");
    return true;
}
