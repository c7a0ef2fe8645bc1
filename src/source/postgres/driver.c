#include "base/memory.h"
#include "client/pg_address.h"
#include "plan/selection.h"
#include "source/postgres/postgres.h"

enum { OLDEST_VERSION = 140000 };

bool pg_source_connect(const PgSource *source, Pg *pg, PgMode mode, Error *err) {
    /* With this path every name that the server prints has its schema. */
    return pg_connect(pg, source->node->address.secret, mode, source->owner->stop, err) &&
           pg_exec(pg, "SET search_path = pg_catalog", err);
}

static void close_source(Source *base) {
    PgSource *source = pg_source(base);
    PQclear(source->lookup.row);
    PQclear(source->derivation.row);
    pg_close(&source->lookup.pg);
    pg_close(&source->derivation.pg);
    pg_close(&source->replication);
    pg_close(&source->pg);
    arena_free(&source->arena);
    free(source);
}

static bool check_version(PgSource *source, Error *err) {
    source->version = PQserverVersion(source->pg.conn);
    if (source->version >= OLDEST_VERSION)
        return true;
    error_set(err, ERR_CONFIG, "the server is PostgreSQL %d", source->version / 10000);
    return error_hint(err, "Tailrace reads PostgreSQL %d and later.", OLDEST_VERSION / 10000);
}

static Source *open_source(const Node *node, const Owner *owner, Error *err) {
    PgSource *source = memory_zeroed(sizeof *source);
    source->base.driver = source_driver_of(node);
    source->node = node;
    source->owner = owner;

    source->slot = pg_slot_name(&source->arena, owner->pipeline);
    source->publication = config_text(&node->config, "publication");
    if (source->publication[0] == '\0')
        source->publication = source->slot;
    if (pg_source_connect(source, &source->pg, PG_ORDINARY, err) && check_version(source, err) &&
        (owner->has_no_tail || pg_enlist(source, &source->pg, err)) &&
        pg_fingerprint(&source->pg, &source->arena, &source->base.fingerprint, err))
        return &source->base;
    close_source(&source->base);
    return NULL;
}

static bool is_shutting_down(const Error *err) {
    return strstr(err->message, "is shutting down") != NULL;
}

static const Option OPTIONS[] = {
    SELECTION_OPTIONS,
    {"publication", OPTION_TEXT, "NAME", NULL,
     "Carry the tables of this ready-made publication, and create none", 0, 0},
    {"backlog", OPTION_CHOICE, "pull|stream", "pull",
     "How to read a large backlog: pull is faster, and takes a temporary slot and files in the "
     "source",
     0, 0},
    {0},
};

const SourceDriver source_postgres = {
    .base = {"postgres_source", ROLE_SOURCE, "postgres://user:password@host:5432/database", OPTIONS,
             pg_is_address, pg_resolve_address, .resolve_guest = pg_resolve_guest},
    .open = open_source,
    .close = close_source,
    .survey = pg_survey,
    .inspect = pg_inspect,
    .compare = pg_compare,
    .read_log = pg_read_log,
    .attach = pg_attach,
    .release = pg_release,
    .leftovers = pg_leftovers,
    .retention = pg_retention,
    .drop_log = pg_drop_log,
    .protect = pg_protect,
    .fork_log = pg_fork_log,
    .snapshot_obstacle = pg_snapshot_obstacle,
    .is_shutting_down = is_shutting_down,
    .head = pg_head,
    .snapshot = pg_snapshot,
    .plan_ranges = pg_plan_ranges,
    .copier_open = pg_copier_open,
    .snapshot_done = pg_snapshot_done,
    .copier_start = pg_copier_start,
    .copier_read = pg_copier_read,
    .copier_close = pg_copier_close,
    .stream_open = pg_stream_open,
    .stream_next = pg_stream_next,
    .stream_wait = pg_stream_wait,
    .stream_acknowledge = pg_stream_acknowledge,
    .stream_close = pg_stream_close,
    .lookup_start = pg_lookup_start,
    .lookup_next = pg_lookup_next,
    .derive = pg_derive,
};
