/* The binlog's events as a server sends them: checked, and taken out of compressed transactions. */
#pragma once

#include <zstd.h>

#include "source/mysql/events.h"
#include "source/mysql/mysql.h"

enum { MY_FIRST_OFFSET = 4 };

typedef struct {
    uint8_t type;
    uint16_t flags;
    uint32_t seconds, server;
    uint64_t offset, end; /* in its file; 0 if the server made it up */
    Slice body;           /* without the header and the checksum */
} MyEvent;

/* It must not move while it is open. */
typedef struct {
    My my;
    bool has_checksums;
    uint64_t offset;

    MyEvent payload; /* the compressed transaction that is being read */
    ZSTD_inBuffer packed;
    bool is_unpacking, is_compressed;
    ZSTD_DStream *zstd;
    Buffer unpacked;
} MyLog;

typedef enum { LOG_TO_ITS_END, LOG_FOLLOWED } MyLogExtent;

/* On a connection of its own, by the place's kind. The caller closes it, even if this fails. */
MUST_USE bool my_log_open(MyLog *log, const MySource *source, const MyPlace *from,
                          MyLogExtent extent, Error *err);
MUST_USE bool my_log_open_at(MyLog *log, const MySource *source, const char *file, uint64_t offset,
                             Error *err);
/* Waits for an event, which lasts until the next call. */
MUST_USE bool my_log_next(MyLog *log, MyEvent *event, bool *has_ended, Error *err);
/* After a failure: the server says that it cannot send the log from there. */
bool my_log_was_refused(const MyLog *log);
/* Does nothing to a zeroed or closed one. */
void my_log_close(MyLog *log);
/* Returns false. */
bool my_event_is_malformed(const MyEvent *event, Error *err);

/* framing.c: what events say of transactions. */
static inline bool my_event_is_gtid(const MyEvent *event) {
    return event->type == EVENT_GTID || event->type == EVENT_ANONYMOUS_GTID ||
           event->type == EVENT_TAGGED_GTID || event->type == EVENT_MARIADB_GTID;
}

static inline bool my_event_is_statement(const MyEvent *event) {
    return event->type == EVENT_QUERY || event->type == EVENT_COMPRESSED_QUERY ||
           event->type == EVENT_EXECUTE_LOAD;
}

uint64_t my_event_hash(const MyEvent *event);
/* Moves a place on. A GTID event moves its set at once, and gives its transaction's commit
 * position. Fails with ERR_DIVERGED if that does not rise. */
MUST_USE bool my_place_pass(MyPlace *place, const MyEvent *event, Position *commit, Error *err);
static inline bool my_event_lists_earlier(const MyEvent *event) {
    return event->type == EVENT_GTID_LIST || event->type == EVENT_PREVIOUS_GTIDS;
}

/* Adds the GTIDs that such an event says are in earlier files. */
MUST_USE bool my_place_take_earlier(MyPlace *place, const MyEvent *event, Error *err);
/* Of a GTID event: when its transaction first committed on any server, since 1970. MariaDB has only
 * the second in which the committing statement began. */
int64_t my_event_commit_us(const MyEvent *event);
/* From the start of a table map's body, up to the description of its columns. */
MyName my_scan_mapped_name(Arena *arena, Scanner *in);
MUST_USE bool my_event_statement(Arena *arena, const MyEvent *event, bool is_mariadb,
                                 MyStatement *statement, Error *err);
