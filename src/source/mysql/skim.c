/* Reads the log for its DDL alone. */
#include "source/mysql/log.h"

bool my_skim_ddl(MySource *source, MyDdlVisitor *visit, void *context, Position *end, Error *err) {
    *end = 0;
    if (my_place_position(&source->checkpoint) == 0 || source->checkpoint.kind != source->log_kind)
        return true;
    MyLog log;
    MyPlace place = {0};
    Arena arena = {0};
    Position commit = 0;
    my_place_copy(&place, &source->checkpoint);
    bool has_ended = false, going = my_log_open(&log, source, &place, LOG_TO_ITS_END, err);
    for (MyEvent event;
         going && (going = my_log_next(&log, &event, &has_ended, err)) && !has_ended;) {
        MyStatement statement = {STATEMENT_HARMLESS};
        arena_reset(&arena);
        going =
            my_place_pass(&place, &event, &commit, err) &&
            (!my_event_is_statement(&event) || my_event_statement(&arena, &event, &statement, err));
        if (going && statement.kind == STATEMENT_DDL)
            visit(context, commit, &statement);
    }
    *end = going ? my_place_position(&place) : 0;
    /* A log that cannot be read is the stream's to report, or is passed over by a new copy. */
    going =
        going || my_log_was_refused(&log) || err->code == ERR_DIVERGED || err->code == ERR_CONFIG;
    my_log_close(&log);
    my_place_free(&place);
    arena_free(&arena);
    return going;
}
