/* A column's type follows from the set of sorts alone, so the order of the rows does not matter,
 * and the set only grows, so learning ends. */
#include "operator/lua/lesson.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"

enum {
    INTEGERS = 1 << TYPE_INT16 | 1 << TYPE_INT32 | 1 << TYPE_INT64,
    REALS = 1 << TYPE_FLOAT32 | 1 << TYPE_FLOAT64,
    NUMBERS = INTEGERS | REALS | 1 << TYPE_DECIMAL,
};

static TypeKind widest_kind(Sorts kinds, bool has_long) {
    if ((kinds & (kinds - 1)) == 0)
        return (TypeKind)__builtin_ctz(kinds);
    if ((kinds & ~INTEGERS) == 0)
        return TYPE_INT64;
    if ((kinds & ~(INTEGERS | REALS)) == 0 && !has_long)
        return TYPE_FLOAT64;
    if ((kinds & ~NUMBERS) == 0)
        return TYPE_DECIMAL;
    if ((kinds & ~(1 << TYPE_JSON | 1 << TYPE_JSONB)) == 0)
        return TYPE_JSON;
    return kinds == (1 << TYPE_TEXT | 1 << TYPE_BYTES) ? TYPE_BYTES : TYPE_TEXT;
}

static Column column_for(const ScriptField *field) {
    if (script_field_keeps_type(field))
        return *field->own;
    Sorts kinds = field->sorts & (SORT_OWN - 1);
    if (kinds == 0) /* nothing but NULL, of a type that any expression takes */
        return (Column){.name = field->name,
                        .kind = TYPE_JSON,
                        .sql_type = "text",
                        .declared = "",
                        .is_loose = true};
    if (field->own != NULL && (field->sorts & SORT_OWN) != 0)
        kinds |= 1U << field->own->kind;
    return (Column){.name = field->name,
                    .kind = widest_kind(kinds, (field->sorts & SORT_LONG) != 0),
                    .key_part = field->own ? field->own->key_part : 0};
}

size_t script_lesson_find(ScriptLesson *lesson, const char *name) {
    for (size_t i = 0; i < lesson->field_count; i++)
        if (text_equal(lesson->fields[i].name, name))
            return i;
    ScriptField field = {.name = arena_strdup(lesson->arena, name), .column = -1};
    ARENA_PUSH(lesson->arena, lesson->fields, lesson->field_count, field);
    return lesson->field_count - 1;
}

bool script_lesson_admit(ScriptLesson *lesson, ScriptField *field, Sorts sorts) {
    bool kept_type = script_field_keeps_type(field);
    field->sorts |= sorts;
    if (field->column < 0 || kept_type != script_field_keeps_type(field))
        return false;
    Column wanted = column_for(field);
    const Column *present = &lesson->output->columns[field->column];
    return wanted.kind == present->kind && wanted.is_loose == present->is_loose;
}

void script_lesson_store(const ScriptLesson *lesson) {
    json_t *fields = json_object();
    for (size_t i = 0; i < lesson->field_count; i++) {
        const ScriptField *field = &lesson->fields[i];
        if (field->own != NULL ? !field->is_new : field->sorts != 0)
            json_object_set_new(fields, field->name, json_integer(field->sorts));
    }
    json_object_set_new(lesson->stored, "fields", fields);
    json_object_set_new(lesson->stored, "changes_key", json_boolean(lesson->changes_key));
    json_object_set_new(lesson->stored, "repeats_key", json_boolean(lesson->repeats_key));
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static size_t first_mention(const char *script, const char *name) {
    for (const char *at = script; *at != '\0' && (at = strstr(at, name)) != NULL; at++)
        if ((at == script || !is_in_word(at[-1])) && !is_in_word(at[strlen(name)]))
            return (size_t)(at - script);
    return SIZE_MAX;
}

/* A Lua table has no order, but the script's text has. */
static int compare_fields(const void *a, const void *b, void *script) {
    const char *x = ((const ScriptField *)a)->name, *y = ((const ScriptField *)b)->name;
    size_t at_x = first_mention(script, x), at_y = first_mention(script, y);
    return at_x != at_y ? (at_x > at_y) - (at_x < at_y) : strcmp(x, y);
}

static void read_fields(ScriptLesson *lesson, json_t *stored) {
    const Table *input = lesson->input;
    for (size_t i = 0; i < input->column_count; i++) {
        const char *name = input->columns[i].name;
        ScriptField field = {name, &input->columns[i], (Sorts)field_int(stored, name),
                             .is_new = json_object_get(stored, name) == NULL, .column = -1};
        ARENA_PUSH(lesson->arena, lesson->fields, lesson->field_count, field);
    }
    const char *name;
    json_t *value;
    json_object_foreach(stored, name, value) {
        Sorts sorts = (Sorts)json_integer_value(value);
        /* Without a kind, it is a column that the input has lost, or one that was only NULL. */
        bool is_own_work = (sorts & (SORT_OWN - 1)) != 0 || sorts == SORT_NULL;
        if (is_own_work && table_find_column(input, name) < 0) {
            size_t index = script_lesson_find(lesson, name);
            lesson->fields[index].sorts = sorts;
        }
    }
}

static bool is_wished(const Wishes *wishes, const char *name) {
    for (size_t i = 0; wishes != NULL && i < wishes->count; i++)
        if (text_equal(wishes->names[i], name))
            return true;
    return false;
}

static void add_column(ScriptLesson *lesson, ScriptField *field) {
    Column column = column_for(field);
    column.blurs_key = column.key_part > 0 && (field->own->blurs_key || lesson->changes_key);
    column.identity = field->own ? field->own->identity : 0;
    if (lesson->repeats_key)
        column.key_part = column.identity = 0;
    field->column = (int)lesson->output->column_count;
    table_add_column(lesson->arena, lesson->output, column);
}

static void take_key(ScriptLesson *lesson, const json_t *key) {
    Table *output = lesson->output;
    output->identity_count = json_array_size(key);
    for (Column *column = output->columns; column < output->columns + output->column_count;
         column++) {
        column->identity = 0;
        for (size_t i = 0; i < json_array_size(key); i++)
            if (text_equal(json_string_value(json_array_get(key, i)), column->name))
                column->identity = (int)i + 1;
    }
}

static void warn_of_wish(const Setup *setup, const char *name) {
    findings_add(setup->findings, FINDING_WARNING,
                 "the script of \"%s\" has not returned \"%.100s\" yet, so it is NULL",
                 setup->node->id, name);
    findings_hint(setup->findings, "If it should have, check how the name is spelt.");
}

void script_lesson_open(ScriptLesson *lesson, const Setup *setup, const Table *input) {
    json_t *stored = json_object_get(setup->lesson, "fields");
    *lesson = (ScriptLesson){setup->lesson,
                             setup->arena,
                             input,
                             setup_new_table(setup, input),
                             .changes_key = field_is(setup->lesson, "changes_key"),
                             .repeats_key = field_is(setup->lesson, "repeats_key")};
    lesson->output->wishes = setup->wishes;
    lesson->output->is_partial |= !setup->is_running;
    if (!setup->is_running) /* the script may give any column another type */
        return;
    read_fields(lesson, stored);
    const json_t *key = json_object_get(setup->node->use, "key");
    for (size_t i = 0; i < json_array_size(key); i++)
        setup_wish_for(setup, lesson->output, json_string_value(json_array_get(key, i)));
    for (size_t i = 0; setup->wishes != NULL && i < setup->wishes->count; i++)
        script_lesson_find(lesson, setup->wishes->names[i]);
    if (lesson->field_count > input->column_count)
        qsort_r(lesson->fields + input->column_count, lesson->field_count - input->column_count,
                sizeof *lesson->fields, compare_fields,
                (void *)config_text(&setup->node->config, "script"));
    for (size_t i = 0; i < lesson->field_count; i++) {
        ScriptField *field = &lesson->fields[i];
        if (field->own == NULL && field->sorts == 0)
            warn_of_wish(setup, field->name);
        if (field->own == NULL || stored == NULL || field->sorts != 0 || field->own->key_part > 0 ||
            is_wished(setup->wishes, field->name))
            add_column(lesson, field);
    }
    if (key != NULL)
        take_key(lesson, key);
}
