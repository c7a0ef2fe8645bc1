/* Makes sure that a destination's tables are ours to write. */
#include "base/json.h"
#include "base/text.h"
#include "engine/session.h"
#include "plan/workspace.h"
#include "store/views.h"

static ViewRecord view_of_carried(const Session *session, const Carried *carried) {
    const Table *table = carried->target->table;
    return (ViewRecord){table->name, session->job->plan->name, carried->way->end->id, table,
                        carried->state->shape};
}

static bool writes_view(const Carried *carried) {
    return !carried->destination->is_pool && node_is_view(carried->way->end);
}

bool carried_claim_view(Session *session, const Carried *carried, Store *store, bool only_checks,
                        Error *err) {
    ViewRecord view = view_of_carried(session, carried);
    return !writes_view(carried) || views_claim(store, &view, only_checks, err);
}

bool carried_inherit_view(Session *session, Carried *carried, Error *err) {
    const char *name = carried->target->table->name;
    return !writes_view(carried) || carried->state->shape[0] != '\0' ||
           views_shape(session->job->store, &session->arena, name, &carried->state->shape, err);
}

bool destinations_index_views(Session *session, Error *err) {
    EACH_TABLE(session, carried) {
        ViewRecord view = view_of_carried(session, carried);
        ColumnNames columns =
            names_of_list(&session->arena, json_object_get(carried->way->end->use, "indexes"));
        if (writes_view(carried) &&
            !views_index(session->job->store, &view, columns.names, columns.count, err))
            return false;
    }
    return true;
}

/* Whether the pipeline would read the table that it writes, were both in one database. */
static bool would_be_read(Session *session, const Node *source, const Table *table) {
    size_t count;
    const Plan *plan = session->job->plan;
    const Leg *legs = legs_of(&session->arena, plan, &count);
    const char *name = naming_apply(&session->arena, table->naming, table->name);
    const char *src =
        workspace_src(&session->arena, source, table->schema, name, table->in_default_schema);
    for (const Leg *leg = legs; leg < legs + count; leg++)
        for (size_t i = 0; leg->head == source && i < leg->way_count; i++)
            if (way_takes(plan, leg, &leg->ways[i], src, table->schema, name))
                return true;
    return false;
}

static bool check_apart(Session *session, const Destination *to, Error *err) {
    const Plan *plan = session->job->plan;
    const Store *store = session->job->store;
    const char *own = to->sink->fingerprint,
               *other = session->source ? session->source->fingerprint : NULL;
    bool is_source = own != NULL && other != NULL && text_equal(own, other);
    if (is_source && !plan->is_workspace) {
        error_set(err, ERR_CONFIG, "the destination is the same database as the source");
        return error_hint(err, "Give the address of another database.");
    }
    if (store != NULL && store->kind == DB_SQLITE && !to->holds_store &&
        text_equal(to->node->address.identity, store->address.identity)) {
        error_set(err, ERR_CONFIG, "the destination is the same file as the store");
        return error_hint(err, "SQLite has one writer at a time. Give either another path.");
    }
    for (const Node *node = plan->nodes;
         plan->is_workspace && node < plan->nodes + plan->node_count; node++) {
        if (node->driver->role != ROLE_SOURCE ||
            !((is_source && node == session->job->leg->head) ||
              text_equal(node->address.identity, to->node->address.identity)))
            continue;
        EACH_TABLE_OF(to, carried) {
            if (writes_view(carried) || !would_be_read(session, node, carried->target->table))
                continue;
            error_set(err, ERR_CONFIG,
                      "\"%s\" would write %s to a table that the pipeline reads from %s",
                      carried->way->end->id, carried->table->label, node_title(node));
            return error_hint(err, "Write to another database; or rename the table, and name the "
                                   "source's tables one by one.");
        }
    }
    return true;
}

void carried_refuse_rival(Session *session, const Carried *carried, const char *name) {
    const Edge *first = carried->way->first;
    if (first != NULL && first->is_optional && edge_names_table(first)) {
        findings_at(&session->findings, "actuation.source-table-ambiguous", first->path,
                    "more than one source has the table %s", first->tables);
        findings_hint(&session->findings, "Say whose is meant, as in %s.%s",
                      node_title(session->job->leg->head), first->tables);
        return;
    }
    findings_at(&session->findings,
                writes_view(carried) ? "actuation.view-fed-by-many-tables" : "dsl.composition",
                carried->way->end->path,
                "%s of \"%s\" would be written by two paths, of which one is from %s", name,
                carried->way->end->id, carried->table->label);
    findings_hint(
        &session->findings,
        "Rename one; or name both tables in the from of a union, which adds " SOURCE_COLUMN
        " to the key.");
}

/* Each leg has a sink of its own, which knows nothing of the others' tables. */
static void claim_table(Session *session, const Carried *carried) {
    Commons *commons = session->job->commons;
    const char *name = arena_printf(&session->arena, "%s %s", carried->destination->key,
                                    carried->target->name),
               *leg = session->job->leg->name;
    pthread_mutex_lock(&commons->lock);
    bool is_taken = json_object_get(commons->claims, name) != NULL &&
                    !text_equal(field_text(commons->claims, name), leg);
    if (!is_taken)
        json_object_set_new(commons->claims, name, json_string(leg));
    pthread_mutex_unlock(&commons->lock);
    if (is_taken)
        carried_refuse_rival(session, carried, carried->target->name);
}

static void check_is_empty(Session *session, const Carried *carried) {
    if (carried->state->generation > 0 || !carried->target->has_rows ||
        session->job->leg->skips_copy ||
        !carried_setting_is(session, carried, "on_full_load", "fail"))
        return;
    findings_add(&session->findings, FINDING_PROBLEM,
                 "the destination's table %s has rows that this pipeline did not put there",
                 carried->target->name);
    findings_hint(&session->findings,
                  "Add %s to replace them, or %s to keep them; or choose other names with %s.",
                  session_spell(session, "on_full_load", "clear"),
                  session_spell(session, "on_full_load", "append"),
                  session->job->plan->is_workspace ? "rename" : "--prefix");
}

bool destination_examine(Session *session, Destination *to, Error *err) {
    const Stint *job = session->job;
    EACH_TABLE_OF(to, carried)
        if (!carried_claim_view(session, carried, job->store, job->lease == NULL, err))
            return false;
    to->sink = to->driver->open(to->node, &to->owner, err);
    if (to->sink == NULL)
        return error_wrap(err, "the destination %s", to->node->address.shown);
    if ((!to->is_pool && !check_apart(session, to, err)) ||
        !of_sink(
            to->driver->inspect(to->sink, to->targets, to->table_count, &session->findings, err),
            err))
        return false;
    EACH_TABLE_OF(to, carried) {
        check_is_empty(session, carried);
        if (job->commons != NULL && !to->is_pool && !to->driver->keeps_history)
            claim_table(session, carried);
    }
    return true;
}
