#include "plan/sink.h"

#include "base/log.h"
#include "base/text.h"

const Option sink_naming_options[] = {SINK_PREFIX_OPTION, {0}};

const char *sink_prefix(const Node *node) {
    return node->prefix_is_in_namings ? "" : config_text(&node->config, "prefix");
}

const char *sink_flat_name(Arena *arena, const Node *node, const Table *table) {
    return naming_apply(
        arena, table->naming,
        arena_printf(arena, "%s%s_%s", sink_prefix(node), table->schema, table->name));
}

static const char **find_name(const char **names, size_t count, const char *name,
                              int (*compare)(const char *, const char *)) {
    for (size_t i = 0; i < count; i++)
        if (compare(names[i], name) == 0)
            return &names[i];
    return NULL;
}

/* It goes by what the table has, so it can be repeated. Whatever is not as expected costs a copy.
 */
ColumnSteps target_plan_columns(Arena *arena, Target *target, const Rows *columns,
                                int (*compare)(const char *, const char *)) {
    const Table *table = target->table;
    const char **former_names = target->reshape->former_names;
    const char **names = ARENA_NEW(arena, const char *, columns->count);
    for (size_t i = 0; i < columns->count; i++)
        names[i] = rows_text(columns, i, 0);
    ColumnSteps steps = {ARENA_NEW(arena, const char *, table->column_count),
                         ARENA_NEW(arena, bool, table->column_count)};
    for (size_t i = 0; i < table->column_count; i++) {
        const char *name = table->columns[i].name;
        const char **former = former_names[i] && strcmp(former_names[i], name) != 0
                                  ? find_name(names, columns->count, former_names[i], compare)
                                  : NULL;
        const char **holder = find_name(names, columns->count, name, compare);
        if (former != NULL && holder != NULL && holder != former) {
            target->needs_copy = true;
        } else if (former != NULL && strcmp(*former, name) != 0) {
            steps.rename_from[i] = *former;
            *former = name;
        }
    }
    for (size_t i = 0; i < table->column_count; i++) {
        steps.add[i] = find_name(names, columns->count, table->columns[i].name, compare) == NULL;
        target->needs_copy |= steps.add[i] != (former_names[i] == NULL);
    }
    return steps;
}

/* A reader has no other way to learn of a new name, or of a value that older rows have gained. */
static bool outdates_sent_rows(const Target *target) {
    bool outdates = target->reshape->former != NULL;
    for (size_t i = 0; i < target->table->column_count; i++) {
        const Column *column = &target->table->columns[i];
        const char *former = target->reshape->former_names[i];
        outdates |= former ? !text_equal(former, column->name) : column->fill != NULL;
    }
    return outdates;
}

void target_inspect_stream(Target *target) {
    target->exists = target->keeps_order = target->copy_survives = true;
    target->needs_copy = target->reshape != NULL && outdates_sent_rows(target);
}

bool target_name_is_taken(const Target *target, Error *err) {
    error_set(err, ERR_CONFIG, "%s was renamed to %s, but the destination has a table %s already",
              target->reshape->former->label, target->table->label, target->name);
    return error_hint(err, "Drop or rename that table, or keep the former name with --ddl ignore.");
}

bool target_was_filled(const Target *target, Error *err) {
    error_set(err, ERR_CONFIG, "something else has put rows in %s during the copy", target->name);
    return error_hint(err, "Empty it, or add --on-full-load clear or --on-full-load append.");
}

bool target_was_claimed(const Target *target, Error *err) {
    return error_set(err, ERR_OUTDATED, "another pipeline has copied into %s meanwhile",
                     target->name);
}

bool target_cannot_be_rebuilt(const Target *target, Error *err) {
    error_set(err, ERR_CONFIG,
              "%s needs other types or another key, but it holds rows from elsewhere",
              target->name);
    return error_hint(err, "Alter it yourself, or give those rows up with --on-full-load clear.");
}

bool target_would_hide_others(const Target *target, Error *err) {
    error_set(err, ERR_CONFIG,
              "another pipeline has written to %s, and a new copy of %s would hide that one's rows",
              target->name, target->table->label);
    return error_hint(err, "Give this pipeline its own tables with --prefix. Or stop the other, "
                           "and give its rows up with --on-full-load clear.");
}

void target_count_substitution(Target *target, const char *column, const char *what) {
    atomic_fetch_add(&target->substitutions, 1);
    if (!atomic_exchange(&target->warned, true))
        log_warning("%s%s%s: %s; status counts each such substitution", target->table->label,
                    column ? "." : "", column ? column : "", what);
}

void target_count_missing(Target *target, size_t count) {
    /* After a resumed copy, a row may be missing because the source no longer has it. */
    for (size_t i = 0; i < count && !target_was_resumed(target) && !target->may_lack_rows; i++)
        target_count_substitution(target, NULL,
                                  "a change found no row in the destination, so something else "
                                  "must have changed that table");
}

void target_count_truncate(Target *target) {
    target_count_substitution(
        target, NULL, "a TRUNCATE was passed over, since the table holds rows from elsewhere too");
}

static void check_columns(const Table *table, const char *const *reserved,
                          int (*compare)(const char *, const char *), Findings *findings) {
    for (size_t i = 0; i < table->column_count; i++) {
        const char *name = table->columns[i].name, *twin = NULL;
        for (size_t j = 0; j < i; j++)
            if (compare(name, table->columns[j].name) == 0)
                twin = table->columns[j].name;
        for (const char *const *own = reserved; *own != NULL; own++)
            if (compare(name, *own) == 0)
                twin = *own;
        if (twin == NULL)
            continue;
        findings_add(findings, FINDING_PROBLEM,
                     "the column \"%s\" of %s would clash with the destination's column \"%s\"",
                     name, table->label, twin);
        findings_hint(findings, "Rename the column, or leave the table out with --exclude.");
    }
}

void targets_check_names(const Target *targets, size_t count, const char *const *reserved,
                         int (*compare)(const char *, const char *), Findings *findings) {
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < i; j++) {
            if (compare(targets[i].name, targets[j].name) != 0)
                continue;
            findings_add(findings, FINDING_PROBLEM,
                         "the tables %s and %s would clash: both become %s",
                         targets[j].table->label, targets[i].table->label, targets[i].name);
            findings_hint(findings, "Leave one out with --exclude, and give it a pipeline of its "
                                    "own with another --name and --prefix.");
        }
        check_columns(targets[i].table, reserved, compare, findings);
    }
}
