/* Whether the log is still the one that the checkpoint is in. A log's id is "system timeline
 * publication", with 0 for a publication of ours. stream.c checks the witness. */
#include "source/postgres/postgres.h"

typedef struct {
    uint64_t system, timeline, publication;
} LogId;

static LogId parse_id(const char *text) {
    char *rest;
    LogId id = {.system = strtoull(text, &rest, 10)};
    id.timeline = strtoull(rest, &rest, 10);
    id.publication = strtoull(rest, NULL, 10);
    return id;
}

static const char *find_gap(const PgSlotState *slot, Position checkpoint, LogId was, LogId is) {
    if (was.system != is.system)
        return "the source is another server than before";
    if (slot->publication.ownership == PUBLICATION_MISSING)
        return "the publication was dropped";
    if (was.publication != is.publication)
        return "the publication is another than before";
    if (!slot->exists)
        return was.timeline != is.timeline
                   ? "the source has failed over to a server without the slot"
                   : "the slot was dropped";
    if (slot->retention.is_lost)
        return "the source has removed log that the slot needed";
    /* The server would start from there without a word. */
    if (slot->retention.acknowledged == 0 || slot->retention.acknowledged > checkpoint)
        return "the slot has been moved past the checkpoint";
    return NULL;
}

/* A history has a line for each timeline that this one comes from: its number, and where it ended.
 */
static bool find_fork(PgSource *source, LogId was, LogId is, Position *fork, Error *err) {
    Rows rows = {0};
    *fork = 0;
    if (is.timeline > was.timeline &&
        !pg_query(&source->replication, &source->arena,
                  arena_printf(&source->arena, "TIMELINE_HISTORY %u", (unsigned)is.timeline),
                  NO_PARAMS, &rows, err))
        return false;
    for (const char *line = rows_text(&rows, 0, 1); *line != '\0'; line += strspn(line, "\n")) {
        char *rest;
        if (strtoull(line, &rest, 10) == was.timeline)
            *fork = pg_parse_lsn(rest);
        line += strcspn(line, "\n");
    }
    return true;
}

bool pg_read_log(Source *base, Position checkpoint, const char *log_id, LogState *log, Error *err) {
    PgSource *source = pg_source(base);
    PgSlotState slot;
    Rows system;
    if ((source->owner->script == NULL && !pg_evict_predecessors(source, err)) ||
        !pg_read_slot(source, &slot, err) ||
        !pg_query(&source->replication, &source->arena, "IDENTIFY_SYSTEM", NO_PARAMS, &system, err))
        return false;
    source->confirmed = slot.retention.acknowledged;
    *log = (LogState){
        .id = arena_printf(
            &source->arena, "%s %s %u", rows_text(&system, 0, 0), rows_text(&system, 0, 1),
            slot.publication.ownership == PUBLICATION_GIVEN ? slot.publication.oid : 0),
        .end = pg_parse_lsn(rows_text(&system, 0, 2)),
    };
    LogId was = parse_id(log_id), is = parse_id(log->id);
    log->gap = find_gap(&slot, checkpoint, was, is);
    if (log->gap == NULL && checkpoint > log->end)
        log->gap = "the source's log ends before the checkpoint, as after a restore or a failover";
    log->has_forked = log->gap == NULL && was.timeline != is.timeline;
    return !log->has_forked || find_fork(source, was, is, &log->end, err);
}
