/* One connection to MySQL or MariaDB, whose every wait can be cut short. One thread uses it at a
 * time. After ERR_STOPPED or ERR_TRANSIENT it is good only for closing.
 *
 * Its session is in UTC and utf8mb4, and quotes as the standard does, so sql.h applies. */
#pragma once

#include <mysql.h>

#include "base/event.h"
#include "base/thread.h"
#include "client/sql.h"

typedef struct {
    MYSQL *conn;
    const Event *stop; /* may be NULL */
    bool is_mariadb;
    int version;           /* 80400 for 8.4.0 */
    unsigned error_number; /* of the last failure */
    Thread sentry;         /* shuts the socket at the stop */
    Event closing;
    int socket;
} My;

/* secret is an Address's. *my must not move while it is open. */
MUST_USE bool my_connect(My *my, const char *secret, const Event *stop, Error *err);
/* Does nothing to a zeroed or closed My. */
void my_close(My *my);
/* From any thread: makes the call that is under way fail, and all later ones. */
void my_interrupt(const My *my);

/* sql may be several statements, and the last answer is kept. Parameters are written into it as
 * literals. rows may be NULL, and arena then too. */
MUST_USE bool my_query(My *my, Arena *arena, const char *sql, Params params, Rows *rows,
                       Error *err);
MUST_USE bool my_exec(My *my, const char *sql, Error *err);
/* Equal for two connections to one database of one server. */
MUST_USE bool my_fingerprint(My *my, Arena *arena, const char **fingerprint, Error *err);
/* Fills err from the connection. Returns false. */
bool my_fail(My *my, Error *err);

/* A SELECT's answer, a row at a time. Until done, the connection serves nothing else. */
MUST_USE bool my_rows_start(My *my, const char *select, Error *err);
/* The fields are text, and last until the next call. NULL has no data. */
MUST_USE bool my_rows_next(My *my, Slice *fields, size_t count, bool *done, Error *err);

/* The same, of a packet that has been read. */
MUST_USE bool my_row_split(Slice packet, Slice *fields, size_t count, bool *done, Error *err);

/* For the commands that libmariadb lacks. The answer is left to be read. */
MUST_USE bool my_send_command(My *my, uint8_t command, Slice arguments, Error *err);
/* Waits for a packet, which lasts until the next call. */
MUST_USE bool my_read_packet(My *my, Slice *packet, Error *err);
/* The protocol's last packet of an answer. */
static inline bool my_packet_is_end(Slice packet) {
    return packet.size_bytes < 9 && (uint8_t)packet.data[0] == 0xfe;
}

/* The protocol's integer of one to nine bytes. */
static inline uint64_t my_scan_length(Scanner *in) {
    uint8_t first = scan_u8(in);
    in->failed |= first == 0xfb || first == 0xff;
    return first < 0xfc ? first : scan_le(in, first == 0xfc ? 2 : first == 0xfd ? 3 : 8);
}
