/* Follows a table through DDL. Statements say which column became which, and the catalog says what
 * the types came to be. Where the two disagree, the table is copied. */
#include "base/text.h"
#include "source/mysql/origin.h"

static const char NEW_KEY[] = "its key is another, or was dropped and made again";
static const char NEW_VALUES[] = "its columns were altered in a way that may change its rows";
static const char UNEXPLAINED[] = "it has changed in a way that the binlog does not explain";

static void *copy_items(Arena *arena, const void *items, size_t size_bytes, size_t more_bytes) {
    void *copy = arena_zeroed(arena, size_bytes + more_bytes);
    return size_bytes > 0 ? memcpy(copy, items, size_bytes) : copy;
}

MyFollower my_follower_start(Arena *arena, const MySource *source, const MyOrigin *origin) {
    MyFollower follower = {arena, source, &origin->definition, *origin,
                           ARENA_NEW(arena, MyColumnTrail, (size_t)origin->highest_number + 1)};
    follower.origin.eras = NULL;
    follower.origin.era_count = 0;
    for (size_t i = 0; i < origin->era_count; i++)
        if (origin->eras[i].until > my_place_position(&source->checkpoint))
            ARENA_PUSH(arena, follower.origin.eras, follower.origin.era_count, origin->eras[i]);
    return follower;
}

static void note_break(MyFollower *follower, const char *why) {
    follower->why = follower->why ? follower->why : why;
}

static bool is_same_charset(const char *declared, const char *present) {
    return declared == NULL || (present != NULL && text_equal(declared, present));
}

/* Whether values may be lost through what the statement does not say: the table's character set,
 * or explicit_defaults_for_timestamp, without which a TIMESTAMP is NOT NULL. */
static bool is_open_ended(const MyFollower *follower, const MyColumnRecord *column,
                          const MyDeclaration *declared) {
    if (text_equal(declared->base, "timestamp"))
        return column->is_nullable && !declared->says_null;
    return !declared->is_strict && declared->charset == NULL && declared->collation == NULL &&
           !text_equal(declared->base, "json") &&
           my_declaration_of(follower->arena, column->type).charset != NULL;
}

static bool keeps_type(const MyFollower *follower, const MyColumnRecord *column,
                       const MyDeclaration *declared) {
    MyDeclaration present = my_declaration_of(follower->arena, column->type);
    if (follower->source->my.is_mariadb && text_equal(declared->base, "json"))
        return text_equal(present.base, "longtext");
    return text_equal(declared->type, present.type) &&
           strstr(declared->type, MY_VAGUE_NAME) == NULL &&
           is_same_charset(declared->charset, present.charset) &&
           is_same_charset(declared->collation, present.collation);
}

/* The catalog has only the last type, so there may be no other on the way. */
static bool redeclare(MyFollower *follower, MyColumnRecord *column, const MyDeclaration *declared) {
    MyColumnTrail *trail = &follower->trails[column->number];
    bool is_primary =
        column->key_part > 0 && text_equal(follower->origin.definition.key_index, "PRIMARY");
    bool is_nullable = !declared->is_required && !is_primary;
    bool is_open = is_open_ended(follower, column, declared);
    bool is_retyped =
        is_open || trail->declared_type != NULL || !keeps_type(follower, column, declared);
    const char *type = arena_printf(follower->arena, "%s %s %s", declared->type,
                                    declared->charset ? declared->charset : "",
                                    declared->collation ? declared->collation : "");
    if (declared->is_generated || column->is_generated || trail->added != NULL ||
        (declared->is_serial && !column->is_serial) || (column->is_nullable && !is_nullable) ||
        (trail->declared_type != NULL && !text_equal(trail->declared_type, type)))
        note_break(follower, NEW_VALUES);
    bool has_changed = is_retyped || is_nullable != column->is_nullable ||
                       declared->is_serial != column->is_serial;
    trail->declared_type = is_open ? "unknown" : is_retyped ? type : NULL;
    trail->is_redeclared = true;
    column->is_nullable = is_nullable;
    column->is_serial = declared->is_serial;
    follower->has_moved_column |= declared->is_moved;
    return has_changed;
}

static bool add_column(MyFollower *follower, const MyDefinition *before, const MyAction *action) {
    MyOrigin *origin = &follower->origin;
    Arena *arena = follower->arena;
    if (action->is_conditional && my_definition_find(before, action->name) != NULL)
        return false;
    MyDeclaration *added = copy_items(arena, &action->declaration, sizeof *added, 0);
    *added = (MyDeclaration){.default_kind = added->default_kind,
                             .number = added->number ? arena_strdup(arena, added->number) : NULL,
                             .string = added->string ? arena_strdup(arena, added->string) : NULL,
                             .is_required = added->is_required};
    if (action->declaration.is_generated || action->declaration.is_serial ||
        added->default_kind == DEFAULT_COMPUTED)
        note_break(follower, "a column was added whose values the server computes");
    int number = ++origin->highest_number;
    follower->trails = copy_items(arena, follower->trails, (size_t)number * sizeof(MyColumnTrail),
                                  sizeof(MyColumnTrail));
    follower->trails[number].added = added;
    origin->definition.columns[origin->definition.column_count++] = (MyColumnRecord){
        arena_strdup(arena, action->name), number, "", .is_nullable = !added->is_required};
    return true;
}

static bool may_have_column(const MyDefinition *definition, const char *name) {
    for (size_t i = 0; i < definition->column_count; i++)
        if (my_member_match(name, definition->columns[i].name) != NAME_DIFFERS)
            return true;
    return false;
}

/* A dropped column is left without a name until the statement's end. */
static bool alter_column(MyFollower *follower, const MyDefinition *before, const MyAction *action) {
    const MyColumnRecord *was = my_definition_find(before, action->name);
    if (was == NULL) {
        if (!action->is_conditional || may_have_column(before, action->name))
            note_break(follower, MY_NOT_UNDERSTOOD);
        return false;
    }
    MyColumnRecord *column = &follower->origin.definition.columns[was - before->columns];
    if (action->kind == ACTION_DROP_COLUMN) {
        if (column->key_part > 0)
            note_break(follower, NEW_KEY);
        column->name = "";
        return true;
    }
    bool is_renamed = !text_equal(was->name, action->new_name);
    follower->has_renamed_column |= is_renamed;
    column->name = arena_strdup(follower->arena, action->new_name);
    return (action->kind == ACTION_CHANGE_COLUMN &&
            redeclare(follower, column, &action->declaration)) ||
           is_renamed;
}

/* In the statement that adds a column, it sets what the old rows get. */
static void set_default(MyFollower *follower, const MyDefinition *before,
                        const MyStatement *statement, const char *name) {
    for (size_t i = 0; i < statement->action_count; i++)
        if (statement->actions[i].kind == ACTION_ADD_COLUMN &&
            my_member_match(name, statement->actions[i].name) != NAME_DIFFERS)
            note_break(follower, MY_NOT_UNDERSTOOD);
    const MyColumnRecord *column = my_definition_find(before, name);
    for (int number = 1; number <= follower->origin.highest_number; number++)
        follower->trails[number].has_new_default |= column == NULL || column->number == number;
}

static bool alter_index(MyFollower *follower, const MyDefinition *before, const MyAction *action) {
    MyMatch match = my_member_match(action->name, before->key_index);
    if (match == NAME_DIFFERS)
        return false;
    if (match == NAME_MAY_MATCH || action->kind == ACTION_DROP_INDEX)
        note_break(follower, NEW_KEY);
    else
        follower->origin.definition.key_index = arena_strdup(follower->arena, action->new_name);
    return true;
}

static bool is_vague(const char *name) {
    return name != NULL && text_equal(name, MY_VAGUE_NAME);
}

/* Tells whether the definition may have changed. */
static bool apply(MyFollower *follower, const MyDefinition *before, const MyStatement *statement,
                  const MyAction *action) {
    if (is_vague(action->new_name) || is_vague(action->new_table.schema) ||
        is_vague(action->new_table.name)) {
        note_break(follower, MY_NOT_UNDERSTOOD);
        return false;
    }
    switch (action->kind) {
    case ACTION_RENAME:
        follower->origin.definition.name =
            (MyName){arena_strdup(follower->arena, action->new_table.schema),
                     arena_strdup(follower->arena, action->new_table.name)};
        return false;
    case ACTION_ADD_COLUMN:
        return add_column(follower, before, action);
    case ACTION_DROP_COLUMN ... ACTION_RENAME_COLUMN:
        return alter_column(follower, before, action);
    case ACTION_SET_DEFAULT:
        set_default(follower, before, statement, action->name);
        return false;
    case ACTION_DROP_INDEX ... ACTION_RENAME_INDEX:
        return alter_index(follower, before, action);
    default:
        follower->is_dropped = action->kind == ACTION_DROP;
        note_break(follower, action->why);
        return false;
    }
}

static bool concerns(const MySource *source, const MyStatement *statement, MyName name) {
    for (size_t i = 0; i < statement->action_count; i++)
        if (my_name_match(source, statement->actions[i].table, name) != NAME_DIFFERS)
            return true;
    return statement->truncated.name != NULL &&
           my_name_match(source, statement->truncated, name) == NAME_MAY_MATCH;
}

static void remove_dropped(MyFollower *follower) {
    MyDefinition *now = &follower->origin.definition;
    size_t kept = 0;
    for (size_t i = 0; i < now->column_count; i++)
        if (now->columns[i].name[0] != '\0')
            now->columns[kept++] = now->columns[i];
    now->column_count = kept;
}

void my_follower_take(MyFollower *follower, Position commit, const MyStatement *statement) {
    MyDefinition *now = &follower->origin.definition, before = *now;
    if (follower->is_dropped || !concerns(follower->source, statement, now->name))
        return;
    follower->last_commit = commit;
    if (statement->truncated.name != NULL)
        note_break(follower, "it may have been truncated");
    now->columns =
        copy_items(follower->arena, now->columns, now->column_count * sizeof *now->columns,
                   statement->action_count * sizeof *now->columns);
    bool has_changed = false;
    for (size_t i = 0; i < statement->action_count && !follower->is_dropped; i++) {
        const MyAction *action = &statement->actions[i];
        MyMatch match = my_name_match(follower->source, action->table, now->name);
        if (match == NAME_MAY_MATCH)
            note_break(follower, action->why ? action->why : MY_NOT_UNDERSTOOD);
        if (match == NAME_MATCHES)
            has_changed |= apply(follower, &before, statement, action);
    }
    remove_dropped(follower);
    bool is_renamed = my_name_match(follower->source, now->name, before.name) != NAME_MATCHES;
    if (!has_changed && !is_renamed)
        return;
    follower->change = is_renamed ? "it was renamed, or another table has taken its name"
                                  : "its columns were altered";
    ARENA_PUSH(follower->arena, follower->origin.eras, follower->origin.era_count,
               ((MyEra){commit, before}));
}

const char *my_table_disturbed_by(const MySource *source, const Table *table, Position commit,
                                  const MyStatement *statement) {
    MyOrigin origin = *my_table(table)->origin;
    if (commit < origin.seen || !concerns(source, statement, origin.definition.name))
        return NULL;
    Arena arena = {0};
    origin.era_count = 0;
    MyFollower follower = my_follower_start(&arena, source, &origin);
    my_follower_take(&follower, commit, statement);
    arena_free(&arena);
    return follower.why ? follower.why : follower.change;
}

/* Applied to the present definition, such DDL may seem to do nothing. */
bool my_table_was_shaped_by(const MySource *source, const Table *table,
                            const MyStatement *statement) {
    MyName name = my_table(table)->name;
    for (size_t i = 0; i < statement->action_count; i++) {
        const MyAction *action = &statement->actions[i];
        bool is_of_column =
            action->kind >= ACTION_ADD_COLUMN && action->kind <= ACTION_RENAME_COLUMN;
        if ((is_of_column && my_name_match(source, action->table, name) != NAME_DIFFERS) ||
            (action->kind == ACTION_RENAME &&
             my_name_match(source, action->new_table, name) != NAME_DIFFERS))
            return true;
    }
    return my_table_disturbed_by(source, table, UINT64_MAX, statement) != NULL;
}

static void check_column(MyFollower *follower, const MyColumnRecord *expected,
                         const MyColumnRecord *found) {
    const MyColumnTrail *trail = &follower->trails[expected->number];
    if (expected->key_part != found->key_part)
        note_break(follower, NEW_KEY);
    if ((expected->is_nullable && !found->is_nullable) ||
        expected->is_generated != found->is_generated || (found->is_serial && !expected->is_serial))
        note_break(follower, NEW_VALUES);
    /* The catalog shows '?' in a label for what is beyond utf8mb3. */
    if ((trail->added != NULL && expected->is_nullable != found->is_nullable) ||
        (trail->declared_type != NULL && strchr(found->type, '?') != NULL))
        note_break(follower, NEW_VALUES);
    if (trail->added != NULL || text_equal(expected->type, found->type))
        return;
    if (!my_type_keeps_values(expected->type, found->type))
        note_break(follower, NEW_VALUES);
    if (!trail->is_redeclared)
        note_break(follower, UNEXPLAINED);
}

static bool was_dropped(const MyFollower *follower, const char *name) {
    const MyColumnRecord *former = my_definition_find(follower->first, name);
    return former != NULL &&
           my_definition_name(&follower->origin.definition, former->number) == NULL;
}

void my_follower_finish(MyFollower *follower, MyDefinition *found) {
    const MyDefinition *expected = &follower->origin.definition;
    const MyColumnRecord *last_old = NULL;
    int highest = follower->origin.highest_number;
    for (size_t i = 0; i < found->column_count; i++) {
        MyColumnRecord *column = &found->columns[i];
        const MyColumnRecord *same = my_definition_find(expected, column->name);
        if (same == NULL) {
            note_break(follower, UNEXPLAINED);
            column->number = ++highest;
            continue;
        }
        column->number = same->number;
        column->fill = same->fill;
        check_column(follower, same, column);
        if (follower->trails[same->number].added != NULL) {
            if (was_dropped(follower, column->name))
                note_break(follower, "a column was dropped and added again");
            continue;
        }
        /* Names that were swapped once more or less than it seems show only in the order. */
        if (last_old != NULL && same < last_old && follower->has_renamed_column &&
            !follower->has_moved_column)
            note_break(follower, UNEXPLAINED);
        last_old = same;
    }
    if (found->column_count != expected->column_count)
        note_break(follower, UNEXPLAINED);
    follower->origin.highest_number = highest;
    follower->origin.definition = *found;
}
