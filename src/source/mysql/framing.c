/* The events that tell where in the log they are, and those that hold statements. */
#include "base/text.h"
#include "source/mysql/inflate.h"
#include "source/mysql/log.h"
#include "source/mysql/tokens.h"

uint64_t my_event_hash(const MyEvent *event) {
    return hash64(event->type == EVENT_FORMAT ? slice_of("") : event->body, event->seconds);
}

/* The low bits that are set in its first byte count the bytes that follow. */
static uint64_t scan_varint(Scanner *in) {
    uint8_t first = scan_u8(in);
    size_t more = (size_t)__builtin_ctz(~(unsigned)first);
    return more == 8 ? scan_le(in, 8) : (scan_le(in, more) << 8 | first) >> (more + 1);
}

/* A version, a size and the last field that matters; then fields, each after its number. */
static void scan_tagged(Scanner *in, GtidRange *gtid) {
    enum { FIELD_FLAGS, FIELD_UUID, FIELD_NUMBER, FIELD_TAG };
    for (int i = 0; i < 3; i++)
        scan_varint(in);
    in->failed |= scan_varint(in) != FIELD_FLAGS;
    scan_varint(in);
    in->failed |= scan_varint(in) != FIELD_UUID;
    for (size_t i = 0; i < sizeof gtid->uuid; i++)
        gtid->uuid[i] = (uint8_t)scan_varint(in);
    in->failed |= scan_varint(in) != FIELD_NUMBER;
    gtid->last = scan_varint(in) >> 1;
    in->failed |= scan_varint(in) != FIELD_TAG;
    uint64_t size_bytes = scan_varint(in);
    in->failed |= size_bytes >= GTID_TAG_BYTES;
    scan_into(in, gtid->tag, in->failed ? 0 : size_bytes);
}

static bool read_gtid(const MyEvent *event, GtidRange *gtid) {
    Scanner in = scanner_of(event->body);
    *gtid = (GtidRange){.server = event->server};
    if (event->type == EVENT_MARIADB_GTID) {
        gtid->last = scan_le(&in, 8);
        gtid->domain = (uint32_t)scan_le(&in, 4);
    } else if (event->type == EVENT_TAGGED_GTID) {
        scan_tagged(&in, gtid);
    } else {
        scan_u8(&in);
        scan_into(&in, gtid->uuid, sizeof gtid->uuid);
        gtid->last = scan_le(&in, 8);
    }
    gtid->first = gtid->last;
    return !in.failed && gtid->last <= INT64_MAX;
}

static uint64_t scan_tagged_commit(Scanner *in) {
    enum { FIELD_LAST_COMMITTED = 4, FIELD_IMMEDIATE_TIME = 6, FIELD_ORIGINAL_TIME };
    uint64_t time_us = 0;
    scan_tagged(in, &(GtidRange){0});
    for (uint64_t field = FIELD_LAST_COMMITTED;
         field <= FIELD_ORIGINAL_TIME && scanner_left(in) > 0 && scan_varint(in) == field;
         field++) {
        uint64_t value = scan_varint(in);
        time_us = field >= FIELD_IMMEDIATE_TIME && value != 0 ? value : time_us;
    }
    return time_us;
}

/* The top bit of this server's time says that the original one follows. */
static uint64_t scan_commit(Scanner *in) {
    enum { TIME_AT = 42, TIME_BYTES = 7 };
    const uint64_t top_bit = UINT64_C(1) << (8 * TIME_BYTES - 1);
    scan_bytes(in, TIME_AT);
    uint64_t here = scan_le(in, TIME_BYTES),
             original = here & top_bit ? scan_le(in, TIME_BYTES) : 0;
    return original != 0 ? original : here & ~top_bit;
}

int64_t my_event_commit_us(const MyEvent *event) {
    Scanner in = scanner_of(event->body);
    uint64_t time_us = event->type == EVENT_MARIADB_GTID  ? 0
                       : event->type == EVENT_TAGGED_GTID ? scan_tagged_commit(&in)
                                                          : scan_commit(&in);
    return in.failed || time_us == 0 || time_us > INT64_MAX ? event->seconds * INT64_C(1000000)
                                                            : (int64_t)time_us;
}

static bool scan_gtid_list(GtidSet *set, Slice body) {
    Scanner in = scanner_of(body);
    for (uint64_t count = scan_le(&in, 4) & 0xfffffff; count > 0 && !in.failed; count--) {
        GtidRange gtid = {.domain = (uint32_t)scan_le(&in, 4)};
        gtid.server = (uint32_t)scan_le(&in, 4);
        gtid.last = scan_le(&in, 8);
        gtid_set_advance(set, &gtid);
    }
    return !in.failed;
}

bool my_place_take_earlier(MyPlace *place, const MyEvent *event, Error *err) {
    return place->kind == LOG_BY_FILE ||
           (event->type == EVENT_GTID_LIST ? scan_gtid_list(&place->gtids, event->body)
                                           : gtid_set_decode(&place->gtids, event->body)) ||
           my_event_is_malformed(event, err);
}

static bool enter(MyPlace *place, const MyEvent *event, Position *commit, Error *err) {
    GtidRange gtid;
    uint64_t total = place->gtids.total;
    if (!read_gtid(event, &gtid))
        return my_event_is_malformed(event, err);
    if (place->kind == LOG_BY_FILE) {
        place->offset = event->offset;
        *commit = my_place_position(place);
        return true;
    }
    if (event->type == EVENT_ANONYMOUS_GTID)
        return error_set(err, ERR_DIVERGED, "the binlog has a transaction without a GTID");
    if (event->type == EVENT_MARIADB_GTID)
        gtid_set_advance(&place->gtids, &gtid);
    else
        gtid_set_add(&place->gtids, &gtid);
    *commit = my_place_position(place) - 1;
    return place->gtids.total > total ||
           error_set(err, ERR_DIVERGED, "the binlog has a GTID that is out of order");
}

static bool rotate(MyPlace *place, const MyEvent *event, Error *err) {
    Scanner in = scanner_of(event->body);
    uint64_t offset = scan_le(&in, 8);
    Slice file = scan_bytes(&in, scanner_left(&in));
    if (in.failed || file.size_bytes >= sizeof place->file || !text_is_utf8(file))
        return my_event_is_malformed(event, err);
    if (slice_is(file, place->file))
        return true;
    memcpy(place->file, file.data, file.size_bytes);
    place->file[file.size_bytes] = '\0';
    place->offset = offset;
    place->witness_offset = 0;
    return true;
}

bool my_place_pass(MyPlace *place, const MyEvent *event, Position *commit, Error *err) {
    if (event->type == EVENT_ROTATE)
        return rotate(place, event, err);
    bool is_gtid = my_event_is_gtid(event);
    if (is_gtid && !enter(place, event, commit, err))
        return false;
    if (is_gtid || (event->type == EVENT_FORMAT && place->witness_offset == 0)) {
        place->witness_offset = is_gtid ? event->offset : MY_FIRST_OFFSET;
        place->witness_hash = my_event_hash(event);
    }
    place->offset = event->end > place->offset ? event->end : place->offset;
    return true;
}

static const char *scan_name(Arena *arena, Scanner *in) {
    const char *name = arena_text(arena, scan_bytes(in, my_scan_length(in)));
    in->failed |= !scan_if(in, '\0');
    return name;
}

MyName my_scan_mapped_name(Arena *arena, Scanner *in) {
    enum { ID_AND_FLAGS_BYTES = 8 };
    scan_bytes(in, ID_AND_FLAGS_BYTES);
    const char *schema = scan_name(arena, in);
    return (MyName){schema, scan_name(arena, in)};
}

/* Those of utf8mb3 and utf8mb4, in either family. */
static bool is_utf8_collation(uint64_t id) {
    return id == 33 || id == 45 || id == 46 || id == 76 || id == 83 || (id >= 192 && id <= 247) ||
           (id >= 255 && id <= 323) || (id >= 2048 && id < 2560);
}

typedef struct {
    uint64_t sql_mode;
    bool is_utf8;
    bool is_void; /* the start or the rollback of an ALTER that MariaDB logs in two phases */
} Session;

/* A variable does not tell its size, so the first that is unknown ends them. */
static Session scan_session(Scanner *in) {
    enum { FLAGS, SQL_MODE, AUTO_INCREMENT = 3, CHARSET, TIME_ZONE, CATALOG, LOCALE };
    enum { DATABASE_CHARSET = 8, UPDATED_TABLES, WRITTEN_BYTES, INVOKER };
    enum { MICROSECONDS = 128, XID, GTID_FLAGS, COLLATIONS };
    enum { STARTS_ALTER = 2, ROLLS_BACK_ALTER = 8 };
    static const uint8_t sizes_bytes[256] = {
        [FLAGS] = 4,          [AUTO_INCREMENT] = 4, [LOCALE] = 2,       [DATABASE_CHARSET] = 2,
        [UPDATED_TABLES] = 8, [WRITTEN_BYTES] = 4,  [MICROSECONDS] = 3, [XID] = 8};
    Session session = {.is_utf8 = true};
    while (scanner_left(in) > 0) {
        uint8_t code = scan_u8(in);
        if (sizes_bytes[code] > 0) {
            scan_bytes(in, sizes_bytes[code]);
        } else if (code == SQL_MODE) {
            session.sql_mode = scan_le(in, 8);
        } else if (code == CHARSET) {
            session.is_utf8 = is_utf8_collation(scan_le(in, 2));
            scan_bytes(in, 4);
        } else if (code == CATALOG || code == TIME_ZONE) {
            scan_bytes(in, scan_u8(in));
        } else if (code == INVOKER) {
            scan_bytes(in, scan_u8(in));
            scan_bytes(in, scan_u8(in));
        } else if (code == COLLATIONS) {
            scan_bytes(in, (size_t)4 * scan_u8(in));
        } else {
            session.is_void =
                code == GTID_FLAGS && (scan_u8(in) & (STARTS_ALTER | ROLLS_BACK_ALTER)) != 0;
            break;
        }
    }
    return session;
}

bool my_event_statement(Arena *arena, const MyEvent *event, bool is_mariadb, MyStatement *statement,
                        Error *err) {
    enum { LOAD_HEADER_BYTES = 13, USES_TEMPORARY_TABLE = 4 };
    Scanner in = scanner_of(event->body);
    scan_bytes(&in, 8);
    size_t schema_bytes = scan_u8(&in);
    scan_bytes(&in, 2);
    size_t session_bytes = scan_le(&in, 2);
    scan_bytes(&in, event->type == EVENT_EXECUTE_LOAD ? LOAD_HEADER_BYTES : 0);
    Scanner variables = scanner_of(scan_bytes(&in, session_bytes));
    Slice schema = scan_bytes(&in, schema_bytes);
    scan_u8(&in);
    Slice text = scan_bytes(&in, scanner_left(&in));
    /* Every transaction of MySQL has one. */
    *statement = (MyStatement){STATEMENT_BEGIN, "BEGIN"};
    if (!in.failed && slice_is(text, "BEGIN"))
        return true;
    Buffer inflated = {0};
    bool is_packed = event->type == EVENT_COMPRESSED_QUERY;
    bool valid = !in.failed && (!is_packed || my_inflate(text, &inflated));
    Session session = scan_session(&variables);
    session.sql_mode |= is_mariadb ? 0 : MODE_MYSQL;
    if (session.is_void)
        *statement = (MyStatement){STATEMENT_HARMLESS, "ALTER"};
    else if (valid)
        *statement =
            my_statement_parse(arena, is_packed ? buffer_slice(&inflated) : text,
                               arena_text(arena, schema), session.sql_mode, session.is_utf8);
    if ((event->flags & USES_TEMPORARY_TABLE) != 0)
        my_statement_doubt_truncation(arena, statement);
    buffer_free(&inflated);
    return valid || my_event_is_malformed(event, err);
}
