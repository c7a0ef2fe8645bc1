/* Reads the log from the checkpoint to its end, for something other than its rows. */
#include "source/mysql/log.h"

/* May set *is_done. */
typedef bool EventVisitor(void *context, const MyEvent *event, Position commit, bool *is_done,
                          Error *err);

/* *end is where it stopped, or 0 if the log cannot be read. That is the stream's to report, or is
 * passed over by a new copy. */
static bool skim(const MySource *source, EventVisitor *visit, void *context, Position *end,
                 Error *err) {
    MyLog log;
    MyEvent event;
    MyPlace place = {0};
    Position commit = 0;
    my_place_copy(&place, &source->checkpoint);
    bool is_done = false, going = my_log_open(&log, source, &place, LOG_TO_ITS_END, err);
    while (going && !is_done) {
        *end = my_place_position(&place);
        going = my_log_next(&log, &event, &is_done, err) &&
                (is_done || (my_place_pass(&place, &event, &commit, err) &&
                             visit(context, &event, commit, &is_done, err)));
    }
    *end = going ? *end : 0;
    going =
        going || my_log_was_refused(&log) || err->code == ERR_DIVERGED || err->code == ERR_CONFIG;
    my_log_close(&log);
    my_place_free(&place);
    return going;
}

typedef struct {
    MyDdlVisitor *visit;
    void *context;
    bool is_mariadb;
    Arena arena;
} DdlSkim;

static bool visit_ddl(void *context, const MyEvent *event, Position commit, bool *is_done,
                      Error *err) {
    DdlSkim *ddl = context;
    MyStatement statement = {STATEMENT_HARMLESS};
    *is_done = false;
    arena_reset(&ddl->arena);
    if (my_event_is_statement(event) &&
        !my_event_statement(&ddl->arena, event, ddl->is_mariadb, &statement, err))
        return false;
    if (statement.kind == STATEMENT_DDL)
        ddl->visit(ddl->context, commit, &statement);
    return true;
}

bool my_skim_ddl(MySource *source, MyDdlVisitor *visit, void *context, Position *end, Error *err) {
    DdlSkim ddl = {visit, context, source->my.is_mariadb};
    *end = 0;
    bool read = my_place_position(&source->checkpoint) == 0 ||
                source->checkpoint.kind != source->log_kind ||
                skim(source, visit_ddl, &ddl, end, err);
    arena_free(&ddl.arena);
    return read;
}

static bool stop_at_own(void *context, const MyEvent *event, Position commit, bool *is_done,
                        Error *err) {
    (void)commit, (void)err;
    *is_done = my_event_is_gtid(event) && event->server == ((const MySource *)context)->server_id;
    return true;
}

bool my_skim_to_fork(MySource *source, Position *fork, Error *err) {
    return skim(source, stop_at_own, source, fork, err);
}
