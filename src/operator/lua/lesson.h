/* What is known of a script's results, and the table that follows from it. */
#pragma once

#include "plan/operator.h"

/* The values that a field has had: a bit for each TypeKind, and these. Lessons store them. */
typedef uint32_t Sorts;

enum {
    SORT_OWN = 1 << 24,  /* one that the input's column of that name holds, in place of its kind */
    SORT_LONG = 1 << 25, /* an integer that a double would round */
    SORT_NULL = 1 << 26,
    SORT_PRESUMED = 1 << 27, /* none, but the script seems to pass the column on */
};

typedef struct {
    const char *name;
    const Column *own; /* the input's column of that name, or NULL */
    Sorts sorts;
    bool is_new; /* no run has told yet whether the script returns it */
    int column;  /* of the output, or -1 */
} ScriptField;

typedef struct {
    json_t *stored;
    Arena *arena;
    const Table *input;
    Table *output;
    ScriptField *fields; /* the input's columns come first */
    size_t field_count;
    bool changes_key, repeats_key;
    bool is_outgrown; /* the output no longer follows from the rest */
} ScriptLesson;

void script_lesson_open(ScriptLesson *lesson, const Setup *setup, const Table *input);
/* The index of the field, which is added if need be. Moves the fields. */
size_t script_lesson_find(ScriptLesson *lesson, const char *name);
/* Notes more sorts. False if the output has no column that holds them. */
bool script_lesson_admit(ScriptLesson *lesson, ScriptField *field, Sorts sorts);
void script_lesson_store(const ScriptLesson *lesson);

/* Whether the field has the type of the input's column. */
static inline bool script_field_keeps_type(const ScriptField *field) {
    return field->own != NULL && (field->sorts & (SORT_OWN - 1)) == 0;
}
