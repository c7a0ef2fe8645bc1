/* Gives the catalog's tables their origins. The first survey works out from the log how the stored
 * ones came to be these. Later ones only tell whether anything has changed since. */
#include "base/text.h"
#include "source/mysql/catalog.h"
#include "store/state.h"

enum { MAX_TRIES = 5, FIRST_WITH_INVISIBLE_KEYS = 80030 };

struct MySurveyor {
    MyCatalog first; /* with only the definitions, and both forms of the origins */
    size_t id_count;
};

/* A table that the store has. */
typedef struct {
    const TableState *state;
    const MyOrigin *origin;
    MyFollower follower;
    MyEntry *entry; /* what takes its place, or NULL */
} Known;

typedef struct {
    MySource *source;
    Arena *arena;
    Findings findings;
    MyCatalog catalog;
    Known *known;
    size_t known_count;
    Position head; /* from before the catalog was read */
    bool has_log;  /* the followers have been through it */
} Attempt;

#define EACH_KNOWN(attempt, item)                                                                  \
    for (Known * (item) = (attempt)->known; (item) < (attempt)->known + (attempt)->known_count;    \
         (item)++)

static bool is_carried(const Known *known) {
    return known->state->phase != PHASE_REMOVED;
}

static void give_origin(MyEntry *entry, const MyOrigin *origin, const char *text) {
    entry->table.id = origin->id;
    entry->table.origin = text;
    entry->detail->origin = origin;
    for (size_t i = 0; i < entry->table.column_count; i++) {
        entry->table.columns[i].number = origin->definition.columns[i].number;
        entry->table.columns[i].fill = origin->definition.columns[i].fill;
    }
}

/* Ids count as the store's tables do, which are never removed. */
static void give_new_origin(const MySource *source, Arena *arena, MyEntry *entry, MyOrigin first) {
    MyOrigin *origin = ARENA_NEW(arena, MyOrigin, 1);
    *origin = first;
    origin->definition = entry->definition;
    origin->server = source->server;
    for (size_t i = 0; i < entry->definition.column_count; i++)
        entry->definition.columns[i].number = ++origin->highest_number;
    give_origin(entry, origin, my_origin_format(arena, origin));
}

static void list_known(Attempt *attempt) {
    const PipelineState *state = attempt->source->owner->state;
    attempt->known_count = state ? state->table_count : 0;
    attempt->known = ARENA_NEW(attempt->arena, Known, attempt->known_count);
    for (size_t i = 0; i < attempt->known_count; i++) {
        const MyOrigin *origin = my_origin_parse(attempt->arena, state->tables[i].origin);
        attempt->known[i] = (Known){&state->tables[i], origin,
                                    my_follower_start(attempt->arena, attempt->source, origin)};
    }
}

/* What is wrong with the server's set-up is for inspect to say. */
static bool read_head(Attempt *attempt, Error *err) {
    MyPlace place = {0};
    if (attempt->source->owner->has_no_tail)
        return true;
    bool is_read = my_read_head(attempt->source, &attempt->source->my, &place, err);
    attempt->head = is_read ? my_place_position(&place) : 0;
    my_place_free(&place);
    return is_read || err->code == ERR_CONFIG;
}

/* DDL reaches the log and the catalog at different moments, and holds its lock until after both. */
static bool touch_known(Attempt *attempt, Error *err) {
    EACH_KNOWN(attempt, known) {
        if (is_carried(known) &&
            !my_touch(attempt->source, known->origin->definition.name, NULL, err))
            return false;
    }
    return true;
}

static bool is_unchanged(const Attempt *attempt, const Known *known) {
    const MyEntry *entry = my_catalog_find(&attempt->catalog, known->origin->definition.name);
    return entry != NULL && my_definition_equal(&known->origin->definition, &entry->definition);
}

/* A copy's snapshot is known to have the origin's definition. */
static void follow(void *context, Position commit, const MyStatement *statement) {
    Attempt *attempt = context;
    EACH_KNOWN(attempt, known) {
        if (is_carried(known) && commit >= known->origin->seen &&
            commit >= known->state->first_snapshot &&
            commit >= attempt->source->checkpoint.vetted_until)
            my_follower_take(&known->follower, commit, statement);
    }
}

static bool read_log(Attempt *attempt, Error *err) {
    Position end;
    if (!touch_known(attempt, err) || !my_skim_ddl(attempt->source, follow, attempt, &end, err))
        return false;
    attempt->has_log = end > 0;
    if (!attempt->has_log)
        list_known(attempt);
    return true;
}

static MyEntry *find_followed(const Attempt *attempt, const Known *known) {
    for (size_t i = 0; i < attempt->catalog.count && !known->follower.is_dropped; i++)
        if (my_name_match(attempt->source, known->follower.origin.definition.name,
                          attempt->catalog.entries[i].definition.name) == NAME_MATCHES)
            return &attempt->catalog.entries[i];
    return NULL;
}

/* As the engine does: by name, and only a table whose name is free is followed to its new one. */
static void match_tables(Attempt *attempt) {
    bool *taken = ARENA_NEW(attempt->arena, bool, attempt->catalog.count);
    for (int pass = 0; pass < 2; pass++)
        EACH_KNOWN(attempt, known) {
            const TableState *state = known->state;
            MyEntry *entry = NULL;
            if (pass == 0)
                entry = my_catalog_find(&attempt->catalog, (MyName){state->schema, state->name});
            else if (known->entry == NULL && is_carried(known) && state->shape[0] != '\0')
                entry = find_followed(attempt, known);
            if (entry == NULL || taken[entry - attempt->catalog.entries])
                continue;
            taken[entry - attempt->catalog.entries] = true;
            known->entry = entry;
        }
}

/* The log was reset, or is that of a server which may never have had what was seen. */
static bool is_of_another_log(const Attempt *attempt, const MyOrigin *origin) {
    const MySource *source = attempt->source;
    return origin->seen > attempt->head || (!text_equal(origin->server, source->server) &&
                                            origin->seen > my_place_position(&source->checkpoint));
}

static bool find_fills(Attempt *attempt, Known *known, Error *err) {
    MyFollower *follower = &known->follower;
    MyEntry *entry = known->entry;
    for (size_t i = 0; follower->why == NULL && i < entry->definition.column_count; i++) {
        MyColumnRecord *column = &entry->definition.columns[i];
        const MyColumnTrail *trail = &follower->trails[column->number];
        bool is_found = true;
        if (trail->added != NULL && !my_find_fill(attempt->source, attempt->arena, &entry->table, i,
                                                  trail, &column->fill, &is_found, err))
            return false;
        if (!is_found)
            follower->why = "a column was added whose value in the old rows cannot be told";
    }
    return true;
}

/* A table that takes another's place takes its id too, and its numbers by the columns' names. */
static bool carry_on(Attempt *attempt, Known *known, Error *err) {
    MyFollower *follower = &known->follower;
    MyEntry *entry = known->entry;
    bool is_same = my_definition_equal(&known->origin->definition, &entry->definition);
    const char *why = NULL;
    if (!is_carried(known) || is_of_another_log(attempt, known->origin))
        why = "the binlog is not the one that it was followed in";
    else if (!is_same && !attempt->has_log)
        why = attempt->source->owner->has_no_tail
                  ? "its columns or its key have changed"
                  : "it has changed, and the binlog no longer says how";
    else if (follower->is_dropped)
        why = "it was dropped and created again";
    else if (my_name_match(attempt->source, follower->origin.definition.name,
                           entry->definition.name) != NAME_MATCHES)
        why = "another table has taken its name";
    if (why != NULL) {
        Position last_commit = follower->last_commit;
        *follower = my_follower_start(attempt->arena, attempt->source, known->origin);
        follower->why = why;
        follower->last_commit = last_commit;
    }
    if (is_same && follower->why == NULL && follower->change == NULL) {
        give_origin(entry, known->origin, known->state->origin);
        return true;
    }
    MyOrigin *origin = &follower->origin;
    my_follower_finish(follower, &entry->definition);
    if (!find_fills(attempt, known, err))
        return false;
    origin->seen = attempt->head;
    origin->server = attempt->source->server;
    if (follower->why != NULL) {
        origin->break_count++;
        origin->why = follower->why;
        origin->era_count = 0;
        for (size_t i = 0; i < origin->definition.column_count; i++)
            origin->definition.columns[i].fill = NULL;
    }
    give_origin(entry, origin, my_origin_format(attempt->arena, origin));
    return true;
}

/* The catalog takes several queries, and the fills more, so they count only if nothing moved. */
static bool check_steady(Attempt *attempt, bool *is_steady, Error *err) {
    Findings findings = {attempt->arena};
    MyCatalog again;
    if (!my_read_catalog(attempt->source, &attempt->catalog, &again, &findings, err))
        return false;
    EACH_KNOWN(attempt, known) {
        const MyEntry *was = known->entry;
        MyName name = (was ? &was->definition : &known->follower.origin.definition)->name;
        const MyEntry *is = my_catalog_find(&again, name);
        was = my_catalog_find(&attempt->catalog, name);
        bool is_same = was && is ? my_definition_equal(&was->definition, &is->definition) &&
                                       was->defaults == is->defaults
                                 : was == is;
        *is_steady &=
            !is_carried(known) || (is_same && known->follower.last_commit < attempt->head);
    }
    return true;
}

static bool try_first(Attempt *attempt, bool *is_steady, Error *err) {
    MySource *source = attempt->source;
    list_known(attempt);
    if ((attempt->known_count > 0 &&
         (!read_head(attempt, err) || (!source->my.is_mariadb && !touch_known(attempt, err)))) ||
        !my_read_catalog(source, NULL, &attempt->catalog, &attempt->findings, err))
        return false;
    bool needs_log = false;
    EACH_KNOWN(attempt, known) {
        needs_log |= is_carried(known) && !is_unchanged(attempt, known);
    }
    needs_log &= attempt->head > 0;
    if (needs_log && !read_log(attempt, err))
        return false;
    match_tables(attempt);
    EACH_KNOWN(attempt, known) {
        if (known->entry != NULL && !carry_on(attempt, known, err))
            return false;
    }
    *is_steady = true;
    return !needs_log || check_steady(attempt, is_steady, err);
}

static void remember(const Attempt *attempt) {
    MySource *source = attempt->source;
    Arena *arena = &source->arena;
    MySurveyor *surveyor = source->surveyor = ARENA_NEW(arena, MySurveyor, 1);
    *surveyor =
        (MySurveyor){{ARENA_NEW(arena, MyEntry, attempt->catalog.count), attempt->catalog.count},
                     attempt->known_count};
    for (size_t i = 0; i < attempt->catalog.count; i++) {
        MyEntry *entry = &attempt->catalog.entries[i], *kept = &surveyor->first.entries[i];
        if (entry->table.origin == NULL)
            give_new_origin(source, attempt->arena, entry,
                            (MyOrigin){arena_printf(attempt->arena, "%zu", surveyor->id_count++),
                                       .seen = attempt->head, .why = ""});
        kept->table.origin = arena_strdup(arena, entry->table.origin);
        kept->detail = ARENA_NEW(arena, MyTable, 1);
        kept->detail->origin = my_origin_parse(arena, kept->table.origin);
        kept->definition = kept->detail->origin->definition;
    }
}

static bool survey_first(MySource *source, MyCatalog *catalog, Findings *findings, Error *err) {
    if (!source->my.is_mariadb && source->my.version >= FIRST_WITH_INVISIBLE_KEYS &&
        !my_exec(&source->my, "SET SESSION show_gipk_in_create_table_and_information_schema = ON",
                 err))
        return false;
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        Attempt attempt = {source, findings->arena, {findings->arena}};
        bool is_steady;
        if (!try_first(&attempt, &is_steady, err))
            return false;
        if (!is_steady)
            continue;
        remember(&attempt);
        *catalog = attempt.catalog;
        for (size_t i = 0; i < attempt.findings.count; i++)
            ARENA_PUSH(findings->arena, findings->items, findings->count,
                       attempt.findings.items[i]);
        return true;
    }
    return error_set(err, ERR_OUTDATED, "its tables keep being altered");
}

static bool survey_again(MySource *source, MyCatalog *catalog, Findings *findings, Error *err) {
    const MySurveyor *surveyor = source->surveyor;
    Arena *arena = findings->arena;
    if (!my_read_catalog(source, &surveyor->first, catalog, findings, err))
        return false;
    for (size_t i = 0; i < catalog->count; i++) {
        MyEntry *entry = &catalog->entries[i];
        const MyEntry *first = my_catalog_find(&surveyor->first, entry->definition.name);
        const MyOrigin *origin = first ? first->detail->origin : NULL;
        if (first != NULL && my_definition_equal(&first->definition, &entry->definition))
            give_origin(entry, origin, first->table.origin);
        else
            give_new_origin(
                source, arena, entry,
                (MyOrigin){origin ? origin->id : arena_printf(arena, "%zu", surveyor->id_count + i),
                           .break_count = origin ? origin->break_count + 1 : 0,
                           .why = "its columns or its key have changed"});
    }
    return true;
}

bool my_survey(Source *base, Survey *survey, Findings *findings, Error *err) {
    MySource *source = my_source(base);
    MyCatalog catalog;
    if (source->surveyor == NULL ? !survey_first(source, &catalog, findings, err)
                                 : !survey_again(source, &catalog, findings, err))
        return false;
    *survey = (Survey){ARENA_NEW(findings->arena, Table, catalog.count), catalog.count,
                       catalog.skipped, catalog.skipped_count};
    for (size_t i = 0; i < catalog.count; i++) {
        survey->tables[i] = catalog.entries[i].table;
        survey->tables[i].index = i;
    }
    return true;
}

bool my_survey_unchanged(MySource *source, Arena *arena, Survey *survey, Error *err) {
    if (!my_survey(&source->base, survey, &(Findings){arena}, err))
        return false;
    const MyCatalog *first = &source->surveyor->first;
    bool is_same = survey->table_count == first->count;
    for (size_t i = 0; is_same && i < first->count; i++)
        is_same = text_equal(survey->tables[i].origin, first->entries[i].table.origin);
    return is_same || error_set(err, ERR_OUTDATED, "its tables have changed");
}
