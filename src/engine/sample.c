#include "engine/sample.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/session.h"
#include "engine/sheets.h"
#include "operator/join/join.h"
#include "plan/workspace.h"
#include "store/registry.h"

enum { MOST_SCANNED_ROWS = 100000, MOST_POOLED_ROWS = 1000000, MOST_TRIES = 32 };

typedef struct {
    const Plan *plan;
    Store *real_store;
    Lease lease;
    size_t row_count;
    const Event *stop;
    Findings *findings;
    Sheets sheets;
    json_t *taken; /* by selector and by place in an output: the leg that has a table for it */
} Sample;

static void show_batch(Sample *sample, const Node *node, const Batch *batch, size_t column_count) {
    Table table = *batch->table;
    View view = view_of(batch->arena, batch, 0, batch->row_count);
    table.column_count = column_count;
    view.table = &table;
    sheets_add(&sample->sheets, node, &view);
}

typedef struct {
    Sample *sample;
    Session *session;
    const Carried *carried;
    Router *router;
    Loader *loader; /* of a pool; else NULL */
    size_t scanned_count, given_count;
} Reading;

static bool has_enough(const Reading *reading) {
    return reading->loader != NULL ? reading->scanned_count >= MOST_POOLED_ROWS
                                   : reading->given_count >= reading->sample->row_count ||
                                         reading->scanned_count >= MOST_SCANNED_ROWS;
}

static bool take_batch(Reading *reading, Batch *batch, Error *err) {
    const Carried *carried = reading->carried;
    const Node *head = reading->session->job->leg->head;
    const Way *way = carried->way;
    Batch *out = batch;
    size_t own_count = carried->route ? carried->route->own_count : carried->table->column_count;
    batch->table = carried->table;
    if (way->first != NULL && head->driver != &step_join.base)
        show_batch(reading->sample, head, batch, batch->table->column_count);
    if (reading->router != NULL && !router_run(reading->router, batch, &out, NULL, err))
        return false;
    if (carried_ending(carried) != ENDING_ROWS)
        show_batch(reading->sample, way->end, out, own_count);
    for (size_t i = 0; i < way->step_count; i++)
        if (text_equal(way->steps[i]->driver->name, "union"))
            show_batch(reading->sample, way->steps[i], i == 0 ? batch : out,
                       i == 0 ? batch->table->column_count : own_count);
    reading->scanned_count += batch->row_count;
    reading->given_count += out->row_count;
    return reading->loader == NULL || out->row_count == 0 ||
           carried->destination->driver->loader_write(reading->loader, out, err);
}

/* Small batches first, so that a row which is not going to be shown is unlikely to fail. */
static bool read_rows(Reading *reading, Error *err) {
    Session *session = reading->session;
    const SourceDriver *driver = session->source_driver;
    const Table *table = reading->carried->surveyed;
    const char **specs;
    size_t count;
    if (!driver->plan_ranges(session->source, &session->arena, table, 1, &specs, &count, err))
        return false;
    Copier *copier = driver->copier_open(session->source, err);
    Arena arena = {0};
    bool going = copier != NULL;
    for (size_t i = 0; going && i < count && !has_enough(reading); i++) {
        going = driver->copier_start(copier, table, specs[i], err);
        for (bool done = false; going && !done && !has_enough(reading);) {
            Batch *batch = batch_for_bulk(&arena, table,
                                          reading->loader ? BATCH_BULK_ROWS
                                                          : reading->scanned_count +
                                                                reading->sample->row_count);
            going = event_check_stop(session->owner.stop, err) &&
                    driver->copier_read(copier, batch, 0, &done, err) &&
                    take_batch(reading, batch, err);
        }
    }
    if (copier != NULL)
        driver->copier_close(copier);
    arena_free(&arena);
    if (going && reading->loader != NULL && has_enough(reading))
        findings_add(&session->findings, FINDING_WARNING,
                     "only %s rows of %s were read, so documents may lack parts",
                     text_count(MOST_POOLED_ROWS).text, table->label);
    return going;
}

static bool sample_table(Sample *sample, Session *session, const Carried *carried, Error *err) {
    Destination *to = carried->destination;
    Routing routing = refusal_routing(session);
    routing.show = sheets_add;
    routing.show_context = &sample->sheets;
    sample->sheets.turn++;
    Reading reading = {sample, session, carried,
                       carried->route ? router_open(carried->route, &routing) : NULL};
    bool is_pooled = carried_ending(carried) == ENDING_ROWS;
    bool going = !is_pooled || (reading.loader = to->driver->loader_open(to->sink, err)) != NULL;
    going =
        going &&
        (sample->row_count == 0 || session->job->leg->is_of_events || read_rows(&reading, err)) &&
        (!is_pooled || to->driver->loader_seal(reading.loader, carried->target, err));
    if (reading.loader != NULL)
        to->driver->loader_close(reading.loader);
    router_close(reading.router);
    return going;
}

static bool begin_pools(Session *session, Error *err) {
    EACH_DESTINATION(session, to)
        if (to->is_pool && !destination_examine(session, to, err))
            return false;
    if (findings_have_problem(&session->findings))
        return true;
    if (!state_save(session->job->lease, &session->state, err))
        return false;
    EACH_TABLE(session, carried) {
        const Destination *to = carried->destination;
        if (to->is_pool &&
            !to->driver->copy_begin(to->sink, carried->target, &carried->state->generation, err))
            return false;
        carried->state->generation++;
        carried->state->phase = PHASE_COPYING;
    }
    return true;
}

static const char *selector_name(Arena *arena, const Edge *edge) {
    return arena_printf(arena, "%zu %s", edge->to, edge->tables ? edge->tables : "");
}

/* False if another leg has done so. */
static bool take(Sample *sample, const Session *session, const char *name) {
    const char *leg = session->job->leg->name, *other = field_text(sample->taken, name);
    bool is_free = other[0] == '\0' || text_equal(other, leg);
    json_object_set_new(sample->taken, name, json_string(leg));
    return is_free;
}

/* A run finds these too, but by then one of the legs may have written. */
static void check_rivals(Sample *sample, Session *session, const Carried *carried) {
    const Edge *first = carried->way->first;
    const Table *table = carried->target->table;
    Arena *arena = &session->arena;
    if (first != NULL && !take(sample, session, selector_name(arena, first)) &&
        first->is_optional && edge_names_table(first))
        carried_refuse_rival(session, carried, table->label);
    else if (!carried->destination->is_pool && !carried->destination->driver->keeps_history &&
             !take(sample, session,
                   arena_printf(arena, "%s %s.%s", carried->destination->key, table->schema,
                                naming_apply(arena, table->naming, table->name))))
        carried_refuse_rival(session, carried, naming_apply(arena, table->naming, table->name));
}

static void check_view(Sample *sample, Session *session, const Carried *carried) {
    Error err;
    if (sample->real_store == NULL ||
        carried_claim_view(session, carried, sample->real_store, true, &err))
        return;
    findings_at(&session->findings, "dsl.illegal-value", carried->way->end->path, "%s",
                err.message);
    findings_hint(&session->findings, "%s", err.hint);
}

static bool run_session(Sample *sample, Session *session, Error *err) {
    if (!session_examine_source(session, err))
        return false;
    EACH_TABLE(session, carried) {
        check_rivals(sample, session, carried);
        check_view(sample, session, carried);
    }
    if (findings_have_problem(&session->findings) || !begin_pools(session, err) ||
        findings_have_problem(&session->findings))
        return findings_have_problem(&session->findings);
    EACH_TABLE(session, carried)
        if (!sample_table(sample, session, carried, err))
            return false;
    EACH_DESTINATION(session, to)
        if (to->is_pool && !to->driver->copy_publish(to->sink, NULL, err))
            return false;
    return true;
}

/* Its findings go to the sample's. */
static bool sample_leg(Sample *sample, const Leg *leg, uint32_t number, Error *err) {
    Arena *arena = sample->findings->arena;
    Stint stint = stint_of(arena, sample->plan, "0", leg, number, sample->lease.store);
    stint.lease = &sample->lease;
    stint.real_store = sample->real_store;
    stint.is_sample = stint.once = true;
    sample->lease.leg = number;
    bool is_used;
    if (!stint_is_used(&stint, &is_used, err) || !is_used)
        return !is_used;
    Session session = {.job = &stint, .owner = stint_owner(&stint, sample->stop)};
    session_init(&session);
    session.findings = (Findings){.arena = arena};
    bool done = run_session(sample, &session, err);
    for (size_t i = 0; i < session.findings.count; i++) {
        Finding finding = session.findings.items[i];
        finding.path = finding.path ? finding.path : leg->head->path;
        finding.code = finding.code ? finding.code : "dsl.illegal-value";
        if (finding.severity == FINDING_PROBLEM ||
            (finding.severity == FINDING_WARNING && sample->row_count > 0))
            ARENA_PUSH(arena, sample->findings->items, sample->findings->count, finding);
    }
    session_close(&session);
    if (!done && err->code != ERR_OUTDATED) {
        /* A pipeline may be published while its source is away. */
        bool may_pass = err->code == ERR_TRANSIENT && sample->row_count == 0;
        findings_at(sample->findings, "dsl.illegal-value", leg->head->path, "%s%s", err->message,
                    may_pass ? "; its tables are checked when the pipeline runs" : "");
        findings_hint(sample->findings, "%s", err->hint);
        sample->findings->items[sample->findings->count - 1].severity =
            may_pass ? FINDING_WARNING : FINDING_PROBLEM;
    }
    return done;
}

/* By node. Nothing is read for a step whose rows go nowhere. */
static const bool *find_used(Arena *arena, const Plan *plan) {
    bool *is_used = ARENA_NEW(arena, bool, plan->node_count);
    for (size_t i = 0; i < plan->node_count; i++)
        is_used[i] = !node_gives_rows(&plan->nodes[i]);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++)
            if (is_used[edge->to] && !is_used[edge->from])
                has_grown = is_used[edge->from] = true;
    }
    return is_used;
}

/* A bare name or a pattern may be meant for any of several sources. */
static void check_selectors(Sample *sample) {
    const Plan *plan = sample->plan;
    Arena *arena = sample->findings->arena;
    const bool *is_used = find_used(arena, plan);
    for (const Edge *edge = plan->edges; edge < plan->edges + plan->edge_count; edge++) {
        const char *name = selector_name(arena, edge);
        bool is_fed = false;
        for (const Edge *other = plan->edges;
             edge->tables != NULL && workspace_is_pattern(edge->tables) &&
             other < plan->edges + plan->edge_count;
             other++)
            is_fed |= other->to == edge->to && plan->nodes[other->from].driver->role != ROLE_SOURCE;
        if (edge->tables == NULL || is_fed || !is_used[edge->to] ||
            json_object_get(sample->taken, name) != NULL)
            continue;
        json_object_set_new(sample->taken, name, json_true());
        findings_at(sample->findings,
                    workspace_is_pattern(edge->tables) ? "actuation.from-regex-empty"
                                                       : "dsl.missing-reference",
                    edge->path, "no source has a table %s", edge->tables);
        findings_hint(sample->findings, "tailrace discover lists a source's tables.");
    }
}

/* False if a script has taught it something, and all is to be done again. */
static bool sample_legs(Sample *sample) {
    size_t count, known = sample->findings->count;
    const Leg *legs = legs_of(sample->findings->arena, sample->plan, &count);
    bool *is_sound = ARENA_NEW(sample->findings->arena, bool, count), are_sound = true;
    json_decref(sheets_close(&sample->sheets));
    sheets_open(&sample->sheets, sample->plan, sample->row_count);
    json_object_clear(sample->taken);
    for (size_t i = 0; i < count; i++) {
        Error err = {0};
        size_t before = sample->findings->count;
        is_sound[i] = true;
        for (size_t j = 0; j < i; j++)
            is_sound[i] &= is_sound[j] || !leg_feeds(&legs[j], &legs[i]);
        is_sound[i] = is_sound[i] && sample_leg(sample, &legs[i], (uint32_t)i, &err);
        if (!is_sound[i] && err.code == ERR_OUTDATED) {
            sample->findings->count = known;
            return false;
        }
        for (size_t j = before; j < sample->findings->count; j++)
            is_sound[i] &= sample->findings->items[j].severity != FINDING_PROBLEM;
        are_sound &= is_sound[i];
    }
    if (are_sound)
        check_selectors(sample);
    return true;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place) {
    (void)facts, (void)type, (void)place;
    return remove(path);
}

static bool sample_in(Sample *sample, const char *folder, Error *err) {
    Arena *arena = sample->findings->arena;
    Store *store = store_open(arena_printf(arena, "%s/sample.db", folder), err);
    Pipeline pipeline = {sample->plan->name, KIND_WORKSPACE, "0", .definition = "{}",
                         .sealed_secrets = ""};
    const char *rival;
    bool is_held = store != NULL && registry_publish(store, arena, &pipeline, err) &&
                   lease_acquire(store, arena, pipeline.name, true, &sample->lease, &rival, err);
    int tries = 0;
    while (is_held && tries < MOST_TRIES && !sample_legs(sample))
        tries++;
    if (is_held)
        lease_release(&sample->lease);
    store_close(store);
    return is_held &&
           (tries < MOST_TRIES ||
            error_set(err, ERR_CONFIG, "the tables or a script's columns keep changing"));
}

json_t *sample_workspace(const Plan *plan, const Store *store, size_t row_count, const Event *stop,
                         Findings *findings) {
    Sample sample = {plan,
                     store->id ? (Store *)store : NULL,
                     .row_count = row_count,
                     .stop = stop,
                     .findings = findings,
                     .taken = json_object()};
    char *folder = arena_printf(findings->arena, "%s/tailrace-XXXXXX", path_temporary_folder());
    Error err;
    sheets_open(&sample.sheets, plan, row_count);
    if (mkdtemp(folder) == NULL) {
        findings_at(findings, "dsl.illegal-value", "", "cannot make the folder %s: %m", folder);
        findings_hint(findings, "Set TMPDIR to a folder that you can write to.");
    } else {
        if (!sample_in(&sample, folder, &err))
            findings_at(findings, "dsl.illegal-value", "", "%s", err.message);
        nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    }
    json_decref(sample.taken);
    return sheets_close(&sample.sheets);
}
