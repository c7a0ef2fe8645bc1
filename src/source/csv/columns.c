/* From the files' headers to the table's columns. */
#include <locale.h>
#include <wctype.h>

#include "base/text.h"
#include "expr/utf8.h"
#include "source/csv/parts.h"

static bool is_space(uint32_t point) {
    return point <= ' ' || point == 0xa0 || point == 0x202f || point == 0xfeff;
}

const char *csv_column_name(Arena *arena, Slice header) {
    locale_t locale = NULL;
    if (csv_plain_bytes(header) < header.size_bytes)
        locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    Buffer name = {0};
    bool follows_space = false;
    for (Scanner in = scanner_of(header); scanner_left(&in) > 0;) {
        uint32_t point = utf8_scan(&in);
        if (!is_space(point)) {
            char bytes[UTF8_MAX_BYTES];
            char *end = utf8_put(bytes, locale ? towlower_l(point, locale) : towlower(point));
            buffer_add_text(&name, follows_space && name.size_bytes > 0 ? "_" : "");
            buffer_add(&name, bytes, (size_t)(end - bytes));
        }
        follows_space = is_space(point);
    }
    if (locale != NULL)
        freelocale(locale);
    return buffer_finish(&name, arena);
}

static bool is_alike(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "_-");
        b += strspn(b, "_-");
        if (*a != *b || *a == '\0')
            return *a == *b;
    }
}

int csv_find_column(const Table *table, const char *name) {
    Arena arena = {0};
    int found = table_find_column(table, name), alike = -1;
    name = csv_column_name(&arena, slice_of(name));
    for (size_t i = 0; found < 0 && i < table->column_count; i++) {
        const char *own = csv_column_name(&arena, slice_of(table->columns[i].name));
        if (text_equal(own, name))
            found = (int)i;
        else if (alike < 0 && is_alike(own, name))
            alike = (int)i;
    }
    arena_free(&arena);
    return found < 0 ? alike : found;
}

static bool is_taken(const CsvFile *file, size_t slot, const char *name) {
    for (size_t i = 0; i < slot; i++)
        if (text_equal(file->slots[i].name, name))
            return true;
    return false;
}

static const char *final_name(const CsvSource *source, const CsvFile *file, size_t slot) {
    const Table *existing = csv_existing_table(source);
    const char *name = file->slots[slot].name;
    if (name[0] == '\0')
        name = arena_printf(source->arena, "column_%zu", slot + 1);
    int found = existing ? csv_find_column(existing, name) : -1;
    if (found < 0 && existing && !file->has_header && slot < existing->column_count)
        found = (int)slot;
    if (found >= 0 && !is_taken(file, slot, existing->columns[found].name))
        return existing->columns[found].name;
    const char *unique = name;
    for (size_t number = 2; is_taken(file, slot, unique); number++)
        unique =
            arena_printf(source->arena, "%s_%zu", name, number == 2 ? number : slot + number - 2);
    return unique;
}

/* SQLite holds these as text. Each name has that affinity, and tells a later import the kind. */
static const struct {
    TypeKind kind;
    const char *declared;
} HELD_AS_TEXT[] = {
    {TYPE_DECIMAL, "DECIMAL_TEXT"},
    {TYPE_DATE, "DATE_TEXT"},
    {TYPE_TIMESTAMP, "TIMESTAMP_TEXT"},
    {TYPE_TIMESTAMPTZ, "TIMESTAMPTZ_TEXT"},
};

const char *csv_sqlite_type(TypeKind kind) {
    for (size_t i = 0; i < COUNT_OF(HELD_AS_TEXT); i++)
        if (HELD_AS_TEXT[i].kind == kind)
            return HELD_AS_TEXT[i].declared;
    return NULL;
}

static TypeKind kind_held_in(const Column *column) {
    for (size_t i = 0; column->declared != NULL && i < COUNT_OF(HELD_AS_TEXT); i++)
        if (strcasecmp(HELD_AS_TEXT[i].declared, column->declared) == 0)
            return HELD_AS_TEXT[i].kind;
    return column->kind;
}

static bool adopt_kind(const CsvSource *source, Column *column) {
    const Table *existing = csv_existing_table(source);
    int found = existing ? table_find_column(existing, column->name) : -1;
    if (found < 0 || existing->columns[found].is_loose)
        return false;
    TypeKind kind = kind_held_in(&existing->columns[found]);
    column->kind = kind == TYPE_INT16 || kind == TYPE_INT32  ? TYPE_INT64
                   : csv_family_of_kind(kind) == FAMILY_NONE ? TYPE_TEXT
                                                             : kind;
    return true;
}

static bool choose_kinds(CsvSource *source, Error *err) {
    Table *table = &source->table;
    const Table *typed = &source->settings.typed;
    source->choices = ARENA_NEW(source->arena, Choice, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        source->choices[i] = source->settings.is_all_text             ? CHOICE_GIVEN
                             : adopt_kind(source, &table->columns[i]) ? CHOICE_ADOPTED
                                                                      : CHOICE_GUESSED;
    for (size_t i = 0; i < typed->column_count; i++) {
        int found = csv_find_column(table, typed->columns[i].name);
        if (found < 0) {
            error_set(err, ERR_CONFIG, "\"types\" names \"%s\", which is no column of %s",
                      typed->columns[i].name, table->label);
            return csv_hint_columns(table, err);
        }
        table->columns[found].kind = typed->columns[i].kind;
        source->choices[found] = CHOICE_GIVEN;
    }
    return true;
}

bool csv_hint_columns(const Table *table, Error *err) {
    Buffer names = {0};
    for (size_t i = 0; i < table->column_count; i++)
        buffer_item(&names, ", ", "%s", table->columns[i].name);
    error_format_hint(err, "Its columns are: %s", buffer_text(&names));
    buffer_free(&names);
    return false;
}

static void warn_of_gaps(const CsvSource *source, const CsvFile *file) {
    size_t column = 0;
    if (file->slot_count == 0) {
        csv_warn(source, arena_printf(source->arena, "%s is empty", file->path), "");
    } else if (file->slot_count < source->table.column_count) {
        while (is_taken(file, file->slot_count, source->table.columns[column].name))
            column++;
        csv_warn(source,
                 arena_printf(source->arena,
                              "%s lacks the column \"%s\", which is NULL in its rows", file->path,
                              source->table.columns[column].name),
                 "If it has that column under another name, correct its header.");
    }
}

bool csv_columns_gather(CsvSource *source, Error *err) {
    Table *table = &source->table;
    CsvFile *end = source->files + source->file_count;
    for (CsvFile *file = source->files; file < end; file++) {
        for (size_t i = 0; i < file->slot_count; i++) {
            file->slots[i].name = final_name(source, file, i);
            file->slots[i].column = table_put_column(
                source->arena, table,
                (Column){file->slots[i].name, .kind = TYPE_TEXT, .comparable = ""});
        }
        if (table->column_count > CSV_MAX_COLUMNS)
            return error_set(err, ERR_CONFIG, "the files of %s have more than %d columns in all",
                             table->label, CSV_MAX_COLUMNS);
    }
    if (table->column_count == 0)
        return error_set(err, ERR_CONFIG, "%s is empty%s", table->label,
                         source->settings.header_line > 1 ? " from the \"header\" line on" : "");
    for (const CsvFile *file = source->files; file < end; file++)
        warn_of_gaps(source, file);
    return choose_kinds(source, err);
}
