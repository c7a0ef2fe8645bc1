/* Works out where each of the source's tables goes. */
#include "base/json.h"
#include "base/text.h"
#include "engine/pool/pool.h"
#include "engine/session.h"
#include "plan/workspace.h"
#include "store/migrations.h"

typedef struct {
    Table *table, *surveyed;
    const Way *way;
    Route *route;
    size_t destination;
    const char *place, *lesson_name;
} Entry;

typedef struct {
    Session *session;
    Arena *arena;
    Entry *entries;
    size_t count;
} Listing;

bool session_wants_table(void *context, const char *schema, const char *name,
                         bool in_default_schema) {
    const Session *session = context;
    const Stint *job = session->job;

    bool is_ours = session->view_names != NULL && migrations_own_table(name), is_wanted = false;
    for (size_t i = 0; session->view_names != NULL && i < session->view_count; i++)
        is_ours |= in_default_schema && text_equal(session->view_names[i], name);
    Arena arena = {0};
    const char *src = workspace_src(&arena, job->leg->head, schema, name, in_default_schema);
    for (const Way *way = job->leg->ways; way < job->leg->ways + job->leg->way_count && !is_wanted;
         way++)
        is_wanted = way_takes(job->plan, job->leg, way, src, schema, name) &&
                    (!is_ours || edge_names_table(way->first));
    arena_free(&arena);
    return is_wanted;
}

static size_t find_destination(Session *session, const Node *end, bool is_pool) {
    Arena *arena = &session->arena;
    const Stint *job = session->job;
    Terminus *terminus = ARENA_NEW(arena, Terminus, 1);
    if (is_pool)
        *terminus = (Terminus){arena_printf(arena, "pool %s", end->id), .owner = session->owner};
    else
        *terminus = stint_terminus(arena, job, end, &session->owner);
    for (size_t i = 0; i < session->destination_count; i++)
        if (text_equal(session->destinations[i].key, terminus->key))
            return i;
    const Node *node = is_pool ? pool_sink_node(arena, job, end) : &terminus->node;
    ARENA_PUSH(arena, session->destinations, session->destination_count,
               ((Destination){
                   terminus->key, node, terminus->owner, sink_driver_of(node), .is_pool = is_pool,
                   .holds_store = !is_pool && node_is_view(end) && job->store->kind == DB_SQLITE}));
    return session->destination_count - 1;
}

/* Gives the table its name in an output, and says by what rule. */
static const char *place_in_output(Session *session, const Node *output, const char *key,
                                   Table *table) {
    Arena *arena = &session->arena;
    const char *schema = field_text(output->use, "schema");
    /* A nest or a join has its root's name, and can be told from that table by its own id. */
    const char *head = session->job->leg->head->id;
    bool is_by_id = session->job->leg->is_pool &&
                    json_object_get(json_object_get(json_object_get(output->use, "rename"), "map"),
                                    head) != NULL;
    const Naming *naming = table->naming = node_naming(arena, output, is_by_id ? head : table->src);
    if (naming == NULL)
        return arena_printf(arena, "%s %s", key, config_text(&output->config, "prefix"));
    if (node_is_view(output) || schema[0] != '\0') {
        table->schema = schema[0] ? schema : "public";
        table->schema_is_database = node_is_view(output);
        table->in_default_schema = true;
    }
    if (naming->fixed == NULL)
        return json_finish(arena, json_pack("[sssss]", key, schema, naming->letter_case,
                                            naming->prefix, naming->suffix));
    table->name = naming->fixed;
    return arena_printf(arena, "=%s",
                        json_finish(arena, json_pack("[sss]", key, table->schema, naming->fixed)));
}

static void add_entry(Listing *listing, RouteSetup *setup, Table *surveyed) {
    Session *session = listing->session;
    Arena *arena = listing->arena;
    const Node *end = setup->way->end;
    Entry entry = {surveyed, surveyed, setup->way};
    if (!session->is_plain) {
        entry.table = ARENA_NEW(arena, Table, 1);
        *entry.table = *surveyed;
        entry.lesson_name = json_finish(
            arena, json_pack("[sss]", end->id, setup->levels[setup->level].id, surveyed->label));
        entry.route = route_build(setup, entry.table,
                                  json_object_get(session->step_lessons, entry.lesson_name));
        surveyed->needs_exact_copy |= entry.route->appends ||
                                      entry.route->ending == ENDING_EVENTS ||
                                      entry.route->repeats_keys;
    }
    Ending ending = entry.route ? entry.route->ending : ENDING_DIRECT;
    bool is_pool = !node_is_output(end) || ending != ENDING_DIRECT;
    entry.destination = find_destination(session, end, is_pool);
    const char *key = session->destinations[entry.destination].key;
    entry.place =
        is_pool ? arena_printf(arena, "%s %s%s", key, setup->levels[setup->level].id,
                               ending == ENDING_EVENTS ? " events" : "")
                : place_in_output(session, end, key, entry.route ? entry.route->output : surveyed);
    ARENA_PUSH(arena, listing->entries, listing->count, entry);
}

static void refuse_missing(Session *session, const Way *way) {
    const Node *source = session->job->leg->head;
    const char *name = way->first->tables,
               *path = session->job->plan->is_workspace ? way->first->path : "";
    for (size_t i = 0; i < session->survey.skipped_count; i++) {
        const char *label = session->survey.skipped[i];
        if (!text_equal(label, name) && !text_equal(strchr(label, '.') + 1, name))
            continue;
        findings_at(&session->findings, "dsl.upsert-needs-key", path,
                    "the table %s cannot be followed", label);
        findings_hint(&session->findings, "Give it a primary key.");
        return;
    }
    const char **names = ARENA_NEW(&session->arena, const char *, session->survey.table_count);
    for (size_t i = 0; i < session->survey.table_count; i++)
        names[i] = session->survey.tables[i].src;
    findings_at(&session->findings, "dsl.missing-reference", path, "%s has no table %s to carry",
                session->job->plan->is_workspace ? node_title(source) : "the source", name);
    findings_suggest(&session->findings, name, names, session->survey.table_count);
}

/* A bare name may be in any of several sources. The last of them to look finds that none has it. */
static bool all_sources_lack(Session *session, const Edge *own, bool is_lacking) {
    const Plan *plan = session->job->plan;
    Commons *commons = session->job->commons;
    size_t count = 0;
    pthread_mutex_lock(&commons->lock);
    json_object_set_new(commons->lacks, own->path, json_boolean(is_lacking));
    for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++) {
        if (edge->to != own->to || edge->tables == NULL || !text_equal(edge->tables, own->tables))
            continue;
        is_lacking &= field_is(commons->lacks, edge->path);
        count++;
    }
    pthread_mutex_unlock(&commons->lock);
    return is_lacking && count > 1;
}

static void list_way(Listing *listing, const Way *way) {
    Session *session = listing->session;
    const Stint *job = session->job;
    RouteSetup setup = {job->plan, job->leg, way, .findings = &session->findings};
    setup.levels = levels_of(listing->arena, way->end, &setup.level_count);
    if (node_is_output(way->end) && !node_is_view(way->end)) {
        setup.keeps_history = sink_driver_of(way->end)->keeps_history;
        setup.wants_old_rows = sink_driver_of(way->end)->wants_old_rows || setup.keeps_history;
    }
    bool has_any = false;
    for (Table *table = session->survey.tables;
         table < session->survey.tables + session->survey.table_count; table++) {
        if (!way_takes(job->plan, job->leg, way, table->src, table->schema, table->name))
            continue;
        has_any = true;
        for (setup.level = 0; setup.level < setup.level_count; setup.level++)
            if (way->last == NULL || way->last->alias == NULL ||
                text_equal(way->last->alias, setup.levels[setup.level].alias))
                add_entry(listing, &setup, table);
    }
    /* One that was there, and has been dropped, is a schema change. But one that is to be masked
     * may have been renamed, and would then come as it is by another way. */
    if (!has_any && !job->leg->is_pool &&
        (!session->owner.is_settled ||
         field_is(job->plan->nodes[way->first->to].config.values, "is_strict")) &&
        !way->first->is_optional && edge_names_table(way->first))
        refuse_missing(session, way);
    if (job->commons != NULL && !job->leg->is_pool && way->first->is_optional &&
        edge_names_table(way->first) &&
        all_sources_lack(session, way->first, !has_any && !session->owner.is_settled))
        findings_at(&session->findings, "dsl.missing-reference", way->first->path,
                    "no source has a table %s to carry", way->first->tables);
}

static void refuse_twins(Session *session, const Entry *a, const Entry *b) {
    const Node *end = b->way->end;
    Findings *findings = &session->findings;
    if (a->surveyed == b->surveyed) {
        findings_at(
            findings, "dsl.composition", end->path, "%s reaches %s by two paths", b->table->label,
            a->way->end == end ? arena_printf(&session->arena, "\"%s\"", end->id) : "one table");
        findings_hint(findings,
                      "Take it from one step, or give each path an output with a name of its own.");
        return;
    }
    findings_at(findings,
                node_is_view(end) ? "actuation.view-fed-by-many-tables" : "dsl.composition",
                end->path, "%s and %s would both be written to one table of \"%s\"",
                a->table->label, b->table->label, end->id);
    findings_hint(findings, "Put a union before it, which adds " SOURCE_COLUMN
                            " to the key; or take just one.");
}

static void check_paths(Listing *listing) {
    json_t *seen = json_object();
    for (size_t i = 0; i < listing->count; i++) {
        const Entry *entry = &listing->entries[i];
        const char *name = arena_printf(listing->arena, "%s %zu", entry->place,
                                        entry->place[0] == '=' ? 0 : entry->surveyed->index);
        if (json_object_get(seen, name) != NULL)
            refuse_twins(listing->session, &listing->entries[field_count(seen, name)], entry);
        json_object_set_new(seen, name, json_integer((json_int_t)i));
    }
    json_decref(seen);
}

static void place_entry(Session *session, Destination *to, const Entry *entry) {
    Carried *carried = &session->tables[session->table_count];
    Target *target = &to->targets[to->table_count];
    const Route *route = entry->route;
    *carried = (Carried){entry->table,
                         entry->surveyed,
                         session->firsts[entry->surveyed->index],
                         entry->way,
                         entry->route,
                         .destination = to,
                         .place = entry->place,
                         .lesson_name = entry->lesson_name,
                         .target = target,
                         .origin = entry->table->origin};
    session->firsts[entry->surveyed->index] = carried;
    entry->table->index = session->table_count++;
    if (route != NULL)
        route->output->index = to->table_count;
    to->table_count++;
    target->table = route ? route->output : entry->table;
    target->copy_is_loose = session->source_driver->copies_loosely;
    target->may_lack_rows = session->job->leg->is_pool || session->job->leg->skips_copy ||
                            (route != NULL && route->drops_rows);
    target->may_repeat_keys = route != NULL && route->repeats_keys;
}

void session_carry(Session *session) {
    Arena *arena = &session->arena;
    const Leg *leg = session->job->leg;
    Listing listing = {session, arena};
    for (Table *table = session->survey.tables;
         !leg->is_pool && table < session->survey.tables + session->survey.table_count; table++)
        table->src =
            workspace_src(arena, leg->head, table->schema, table->name, table->in_default_schema);
    if (leg->is_tangled)
        findings_at(&session->findings, "dsl.too-large", leg->head->path,
                    "more than %d paths start at \"%s\"", PLAN_MAX_STAGES, node_title(leg->head));
    /* It is looked at even if the source has nothing for it. */
    if (!session->job->plan->is_workspace)
        find_destination(session, plan_node(session->job->plan, ROLE_SINK), false);
    for (size_t i = 0; session->source != NULL && !leg->is_tangled && i < leg->way_count; i++)
        list_way(&listing, &leg->ways[i]);
    check_paths(&listing);
    session->tables = ARENA_NEW(arena, Carried, listing.count);
    session->firsts = ARENA_NEW(arena, Carried *, session->survey.table_count);
    EACH_DESTINATION(session, to) {
        size_t own = (size_t)(to - session->destinations), count = 0;
        for (size_t i = 0; i < listing.count; i++)
            count += listing.entries[i].destination == own;
        to->tables = session->tables + session->table_count;
        to->targets = ARENA_NEW(arena, Target, count);
        for (size_t i = 0; i < listing.count; i++)
            if (listing.entries[i].destination == own)
                place_entry(session, to, &listing.entries[i]);
    }
}
