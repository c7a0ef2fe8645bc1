/* An origin is {"kinds": {column: kind}, "guessed": {column: kind}}. The second keeps a
 * destination's types from changing with the values that one day's files happen to have. */
#include "base/json.h"
#include "client/pg_value.h"
#include "source/csv/parts.h"

static bool has_values(const CsvSource *source, size_t column) {
    for (const CsvFile *file = source->files; file < source->files + source->file_count; file++)
        for (const CsvSlot *slot = file->slots; slot < file->slots + file->slot_count; slot++)
            if (slot->column == column && slot->tally.fit_count + slot->tally.miss_count > 0)
                return true;
    return false;
}

static bool holds(TypeKind wide, TypeKind narrow) {
    return wide == TYPE_TEXT || (wide == TYPE_DECIMAL && narrow == TYPE_INT64) ||
           (csv_family_of_kind(wide) == FAMILY_MOMENT &&
            csv_family_of_kind(narrow) == FAMILY_MOMENT && wide > narrow);
}

static int number_of(const Table *table, size_t column) {
    for (uint64_t seed = 0;; seed++) {
        int number = (int)(hash64(slice_of(table->columns[column].name), seed) % INT32_MAX) + 1;
        size_t same = 0;
        while (same < column && table->columns[same].number != number)
            same++;
        if (same == column)
            return number;
    }
}

void csv_origin_settle(CsvSource *source, const char *earlier) {
    Table *table = &source->table;
    json_t *old = earlier ? json_loads(earlier, 0, NULL) : NULL, *kinds = json_object(),
           *guessed = json_object();
    for (size_t i = 0; i < table->column_count; i++) {
        Column *column = &table->columns[i];
        const json_t *former = json_object_get(json_object_get(old, "guessed"), column->name);
        json_int_t kind = json_is_integer(former) ? json_integer_value(former) : -1;
        bool is_guessed = source->choices[i] == CHOICE_GUESSED;
        if (is_guessed && kind >= 0 && kind <= TYPE_TEXT &&
            (holds((TypeKind)kind, column->kind) || !has_values(source, i)))
            column->kind = (TypeKind)kind;
        column->number = number_of(table, i);
        column->sql_type = pg_type_of(column->kind);
        column->detail = column;
        json_object_set_new(kinds, column->name, json_integer(column->kind));
        if (is_guessed)
            json_object_set_new(guessed, column->name, json_integer(column->kind));
    }
    json_decref(old);
    table->origin =
        json_finish(source->arena, json_pack("{so so}", "kinds", kinds, "guessed", guessed));
}
