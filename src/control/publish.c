/* Storing workspaces' pipelines, and blueprints with the cursors and feeds that they need. */
#include <inttypes.h>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "control/control.h"
#include "engine/blueprint/track.h"
#include "engine/check.h"
#include "engine/stint.h"
#include "plan/workspace.h"
#include "sink/webhook/webhook.h"
#include "store/secret.h"

typedef struct {
    Track *tracks;
    Feed *feeds; /* by track */
    size_t count;
} Subscriber;

static bool describe_feeds(Store *store, Arena *arena, Links *links, const Plan *plan,
                           Subscriber *subscriber, Error *err) {
    if (!plan->is_blueprint)
        return true;
    subscriber->tracks = tracks_of(arena, store, plan, &subscriber->count);
    subscriber->feeds = ARENA_NEW(arena, Feed, subscriber->count);
    for (size_t i = 0; i < subscriber->count; i++) {
        const Track *track = &subscriber->tracks[i];
        if (track_role(track) != ROLE_TRIGGER)
            continue;
        if (links_are_worn(links))
            links_close(links);
        Db *db = links_get(links, track->from, LINK_WRITER, err);
        if (db == NULL ||
            !feed_describe(db, arena, track->head, track_realm(track), &subscriber->feeds[i],
                           err) ||
            !feed_check_rights(db, &subscriber->feeds[i], err))
            return false;
    }
    return true;
}

static bool store_one(Store *store, Arena *arena, Pipeline *pipeline, const Subscriber *subscriber,
                      bool runs, Error *err) {
    uint32_t *ids = ARENA_NEW(arena, uint32_t, subscriber->count);
    if (!registry_put(store, arena, pipeline, err))
        return false;
    if (pipeline->kind != KIND_BLUEPRINT)
        return true;
    for (size_t i = 0; i < subscriber->count; i++)
        ids[i] = subscriber->tracks[i].id;
    for (size_t i = 0; i < subscriber->count; i++) {
        const Track *track = &subscriber->tracks[i];
        const Feed *feed = &subscriber->feeds[i];
        /* A trigger that has only been renamed goes on where it was. */
        Subscription heir = {track->key, pipeline->name, track->id,
                             .feed = track_feed_id(arena, track, feed)};
        if ((track_is_local(track) && feed->facts.exists &&
             !cursors_inherit(&store->db, &heir, ids, subscriber->count, err)) ||
            !track_register(track, &store->db, feed, pipeline->version, pipeline->is_changed, err))
            return false;
    }
    const Plan *plan = subscriber->tracks->plan;
    return cursors_keep_only(&store->db, pipeline->name, ids, subscriber->count, err) &&
           (!(runs || pipeline->is_changed) || plan_node(plan, ROLE_SCHEDULE) != NULL ||
            tracks_request_reads(store, plan, &store->db, err));
}

/* The blueprint is stored by now, and whoever runs it will try again. */
static void attach_feeds(Arena *arena, Links *links, const Subscriber *subscriber) {
    for (size_t i = 0; i < subscriber->count; i++) {
        Findings findings = {.arena = arena};
        Error err;
        if (links_are_worn(links))
            links_close(links);
        if (subscriber->feeds[i].facts.exists &&
            !track_attach(&subscriber->tracks[i], links, &subscriber->feeds[i], &findings, &err)) {
            bool skips =
                text_equal(config_text(&subscriber->tracks[i].head->config, "start"), "latest");
            findings_add(
                &findings, FINDING_WARNING, "%s; that is tried again when it runs%s", err.message,
                skips ? ", and \"start\": \"latest\" skips what is written until then" : "");
            findings_hint(&findings, "%s", err.hint);
            links_roll_back(links);
        }
        for (size_t j = 0; j < findings.count; j++)
            finding_log(&findings.items[j]);
    }
}

static bool is_rebuilt(const Plan *plan, const Node *output, const Plan *former) {
    for (size_t i = 0; i < former->node_count; i++)
        if (text_equal(former->nodes[i].id, output->id))
            return workspace_recipe(former, &former->nodes[i]) != workspace_recipe(plan, output);
    return true;
}

static bool list_rebuilds(Store *store, Arena *arena, const Plan *plan, Pipeline *pipeline,
                          Error *err) {
    Pipeline *stored;
    size_t count;
    if (!registry_list(store, arena, plan->name, &stored, &count, err))
        return false;
    if (count == 0 || stored->kind != KIND_WORKSPACE)
        return true;
    Definition former;
    Error ignored;
    bool is_known = control_load(store, stored, &former, &ignored);
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        if (node_is_output(node) && (!is_known || is_rebuilt(plan, node, &former.plan)))
            ARENA_PUSH(arena, pipeline->rebuilds, pipeline->rebuild_count,
                       arena_strdup(arena, node->id));
    pipeline->is_edit = true;
    definition_free(&former);
    return true;
}

/* To run one is to read its sources without a tail again. */
static bool request_reruns(Store *store, Arena *arena, const Plan *plan, const Pipeline *pipeline,
                           Error *err) {
    Stint *stints;
    size_t count;
    if (!stints_list(arena, plan, pipeline->uid, store, &stints, &count, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (stints[i].leg->has_no_tail &&
            !leg_request_copies(store, arena, plan->name, stints[i].number, err))
            return false;
    return true;
}

static bool publish_all(Store *store, Arena *arena, Links *links,
                        const Definition *const *definitions, Pipeline *pipelines, size_t count,
                        bool runs, Error *err) {
    Subscriber *subscribers = ARENA_NEW(arena, Subscriber, count);
    for (size_t i = 0; i < count; i++) {
        pipelines[i] = (Pipeline){.uid = secret_random_id(arena, 8)};
        if (!control_seal(store, arena, definitions[i], &pipelines[i], err) ||
            (definitions[i]->plan.is_workspace &&
             !list_rebuilds(store, arena, &definitions[i]->plan, &pipelines[i], err)) ||
            !describe_feeds(store, arena, links, &definitions[i]->plan, &subscribers[i], err))
            return false;
    }
    if (!store_begin(store, err))
        return false;
    bool stored = true;
    for (size_t i = 0; stored && i < count; i++)
        stored = store_one(store, arena, &pipelines[i], &subscribers[i], runs, err);
    if (!store_end(store, stored, err))
        return false;
    for (size_t i = 0; runs && i < count; i++)
        if (definitions[i]->plan.is_workspace &&
            !request_reruns(store, arena, &definitions[i]->plan, &pipelines[i], err))
            return false;
    for (size_t i = 0; i < count && !event_is_set(links->stop); i++)
        attach_feeds(arena, links, &subscribers[i]);
    Error left;
    if (!tracks_drop_feeds(store, links, "", &left))
        log_warning("%s", left.message);
    return true;
}

bool control_publish_all(Store *store, Arena *arena, const Definition *const *definitions,
                         Pipeline *pipelines, size_t count, bool runs, const Event *stop,
                         Error *err) {
    Links links = {stop};
    bool published = publish_all(store, arena, &links, definitions, pipelines, count, runs, err);
    links_close(&links);
    return published;
}

/* The present address of the same place, or NULL: the node's own if it is still there. A webhook is
 * shown by its host alone, which does not tell one from another, so none is the same. */
static const Address *find_present_address(const Plan *present, const Node *node) {
    const Address *found = NULL;
    if (node->address.shown[0] == '\0' || webhook_is_address(node->address.shown))
        return NULL;
    for (const Node *other = present->nodes; other < present->nodes + present->node_count;
         other++) {
        if (!text_equal(other->address.shown, node->address.shown))
            continue;
        found = &other->address;
        if (text_equal(other->id, node->id))
            break;
    }
    return found;
}

/* A password may have been changed since, so a node that is still there keeps its present one. */
static void keep_present_secrets(Definition *earlier, const Definition *present) {
    for (size_t i = 0; i < earlier->plan.node_count; i++) {
        Node *node = &earlier->plan.nodes[i];
        const Address *address = find_present_address(&present->plan, node);
        if (address == NULL)
            continue;
        node->address.secret = address->secret;
        json_object_set_new(earlier->secrets, node->id, json_string(address->secret));
    }
}

static bool publish_again(Store *store, Arena *arena, const Definition *definition,
                          const Event *stop, Pipeline *pipeline, Error *err) {
    if (definition->plan.is_blueprint || definition->plan.is_workspace)
        return control_publish_all(store, arena, &definition, pipeline, 1, false, stop, err);
    return trial_pass(&(Trial){&definition->plan, store, pipeline->uid, stop}, err) &&
           control_publish(store, arena, definition, pipeline, err);
}

bool control_rollback(Store *store, Arena *arena, const char *name, int64_t version,
                      const Event *stop, Pipeline *pipeline, Error *err) {
    Edition *editions;
    size_t count, i = 0;
    if (!registry_get(store, arena, name, pipeline, err) ||
        !registry_history(store, arena, name, &editions, &count, err))
        return false;
    while (i < count && editions[i].version != version)
        i++;
    if (i == count) {
        error_set(err, ERR_MISSING, "pipeline %s has no version %" PRId64, name, version);
        return error_hint(err, "See tailrace history %s", name);
    }
    Pipeline former = {name, .definition = editions[i].definition,
                       .sealed_secrets = editions[i].sealed_secrets};
    Definition earlier = {0}, present = {0};
    bool done =
        control_load(store, &former, &earlier, err) && control_load(store, pipeline, &present, err);
    if (done)
        keep_present_secrets(&earlier, &present);
    earlier.text = editions[i].text;
    done = done && publish_again(store, arena, &earlier, stop, pipeline, err);
    pipeline->name = name;
    definition_free(&earlier);
    definition_free(&present);
    return done;
}
