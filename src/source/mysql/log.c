#include "source/mysql/log.h"

#include <mysqld_error.h>
#include <sodium.h>
#include <zlib.h>

#include "base/memory.h"
#include "base/text.h"

enum { HEADER_BYTES = 19, CHECKSUM_BYTES = 4, MAX_EVENT_BYTES = 1 << 30, FLAG_ARTIFICIAL = 0x20 };
enum { COMMAND_DUMP = 0x12, COMMAND_DUMP_GTID = 0x1e, DUMP_TO_END = 1, DUMP_BY_GTID = 4 };

static const char GREETING_SQL[] =
    "SET @master_binlog_checksum = @@global.binlog_checksum;"
    " SET @source_binlog_checksum = @master_binlog_checksum,"
    " @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000,"
    " @mariadb_slave_capability = 4; SELECT @master_binlog_checksum <> 'NONE'";

static void add_le(Buffer *out, uint64_t value, size_t size_bytes) {
    buffer_add(out, &value, size_bytes);
}

/* Two readers with one id would end each other. */
static uint32_t new_server_id(void) {
    return randombytes_random() | UINT32_C(1) << 31;
}

/* An offset has 32 bits there. A file that is longer ends with the transaction that made it so. */
static void add_file_start(Buffer *command, const MyPlace *from, unsigned flags) {
    bool by_file = from->kind == LOG_BY_FILE,
         is_past = by_file && from->offset > UINT32_MAX && my_file_number(from->file) > 0;
    add_le(command, by_file && !is_past ? from->offset : MY_FIRST_OFFSET, 4);
    add_le(command, flags, 2);
    add_le(command, new_server_id(), 4);
    if (is_past)
        buffer_printf(command, "%.*s.%06llu", (int)(strrchr(from->file, '.') - from->file),
                      from->file, (unsigned long long)my_file_number(from->file) + 1);
    else
        buffer_add_text(command, by_file ? from->file : "");
}

static bool ask(MyLog *log, const MyPlace *from, MyLogExtent extent, Arena *arena, Error *err) {
    Buffer command = {0}, set = {0};
    bool by_set = from->kind == LOG_BY_MYSQL_GTID, going = true;
    unsigned flags = extent == LOG_TO_ITS_END ? DUMP_TO_END : 0;
    if (by_set) {
        gtid_set_encode(&set, &from->gtids);
        add_le(&command, flags | DUMP_BY_GTID, 2);
        add_le(&command, new_server_id(), 4);
        add_le(&command, 0, 4);
        add_le(&command, MY_FIRST_OFFSET, 8);
        add_le(&command, set.size_bytes, 4);
        buffer_add_slice(&command, buffer_slice(&set));
    } else {
        add_file_start(&command, from, flags);
    }
    if (from->kind == LOG_BY_MARIADB_GTID) {
        gtid_set_format(&set, &from->gtids, true);
        going =
            my_query(&log->my, arena, "SET @slave_connect_state = $1, @slave_gtid_strict_mode = 1",
                     PARAMS(param_text(buffer_text(&set))), NULL, err);
    }
    going = going && my_send_command(&log->my, by_set ? COMMAND_DUMP_GTID : COMMAND_DUMP,
                                     buffer_slice(&command), err);
    buffer_free(&set);
    buffer_free(&command);
    return going;
}

bool my_log_open(MyLog *log, const MySource *source, const MyPlace *from, MyLogExtent extent,
                 Error *err) {
    Arena arena = {0};
    Rows checksums = {0};
    *log = (MyLog){0};
    bool opened = my_connect(&log->my, source->node->address.secret, source->owner->stop, err) &&
                  my_query(&log->my, &arena, GREETING_SQL, NO_PARAMS, &checksums, err) &&
                  ask(log, from, extent, &arena, err);
    log->has_checksums = rows_bool(&checksums, 0, 0);
    arena_free(&arena);
    return opened;
}

bool my_log_open_at(MyLog *log, const MySource *source, const char *file, uint64_t offset,
                    Error *err) {
    MyPlace from = {LOG_BY_FILE, .offset = offset};
    text_copy(from.file, sizeof from.file, file);
    return my_log_open(log, source, &from, LOG_TO_ITS_END, err);
}

bool my_log_was_refused(const MyLog *log) {
    return log->my.error_number == ER_MASTER_FATAL_ERROR_READING_BINLOG;
}

void my_log_close(MyLog *log) {
    my_close(&log->my);
    ZSTD_freeDStream(log->zstd);
    log->zstd = NULL;
    buffer_free(&log->unpacked);
}

bool my_event_is_malformed(const MyEvent *event, Error *err) {
    error_set(err, ERR_CONFIG, "the binlog has a malformed event of type %u at offset %llu",
              event->type, (unsigned long long)event->offset);
    return error_hint(err, "To go on past it, run tailrace recopy.");
}

/* Gives the event's whole size, and where its header says that it ends. */
static uint32_t scan_header(Scanner *in, MyEvent *event, uint32_t *end) {
    *event = (MyEvent){.seconds = (uint32_t)scan_le(in, 4)};
    event->type = scan_u8(in);
    event->server = (uint32_t)scan_le(in, 4);
    uint32_t size_bytes = (uint32_t)scan_le(in, 4);
    *end = (uint32_t)scan_le(in, 4);
    event->flags = (uint16_t)scan_le(in, 2);
    return size_bytes;
}

/* A header's offset has only 32 bits, and MariaDB may leave it out inside a transaction. */
static void locate(MyLog *log, MyEvent *event, uint32_t size_bytes, uint32_t end) {
    if (end != 0 && (event->flags & FLAG_ARTIFICIAL) == 0 && event->type != EVENT_HEARTBEAT &&
        event->type != EVENT_HEARTBEAT_V2) {
        log->offset = (uint32_t)(log->offset + size_bytes) == end ? log->offset + size_bytes : end;
        event->end = log->offset;
        event->offset = event->end - size_bytes;
    }
    if (event->type == EVENT_ROTATE)
        log->offset = 0;
}

/* A format description says whether its file has checksums, and has room for one either way. Its
 * own is not checked, since the server edits it on the way. */
static bool read_event(MyLog *log, Slice whole, MyEvent *event, Error *err) {
    Scanner in = scanner_of(whole);
    uint32_t end, size_bytes = scan_header(&in, event, &end);
    bool is_format = event->type == EVENT_FORMAT;
    size_t trailing_bytes = is_format            ? CHECKSUM_BYTES + 1
                            : log->has_checksums ? CHECKSUM_BYTES
                                                 : 0;
    if (in.failed || size_bytes != whole.size_bytes || scanner_left(&in) < trailing_bytes)
        return my_event_is_malformed(event, err);
    event->body = scan_bytes(&in, scanner_left(&in) - trailing_bytes);
    locate(log, event, size_bytes, end);
    if (is_format)
        log->has_checksums = scan_u8(&in) == 1;
    if (is_format || !log->has_checksums)
        return true;
    if (crc32_z(0, (const Bytef *)whole.data, size_bytes - CHECKSUM_BYTES) ==
        scan_le(&in, CHECKSUM_BYTES))
        return true;
    error_set(err, ERR_TRANSIENT, "an event of the binlog fails its checksum, at offset %llu",
              (unsigned long long)event->offset);
    return error_hint(err, "If the file is damaged, run tailrace recopy to go on past it.");
}

static bool open_payload(MyLog *log, const MyEvent *event, Error *err) {
    enum { FIELD_END, FIELD_ALGORITHM = 2, ZSTD = 0, NONE = 255 };
    Scanner in = scanner_of(event->body);
    uint64_t algorithm = ZSTD;
    for (uint64_t field; (field = my_scan_length(&in)) != FIELD_END && !in.failed;) {
        Scanner value = scanner_of(scan_bytes(&in, my_scan_length(&in)));
        algorithm = field == FIELD_ALGORITHM ? my_scan_length(&value) : algorithm;
    }
    if (in.failed || (algorithm != ZSTD && algorithm != NONE))
        return my_event_is_malformed(event, err);
    log->zstd = log->zstd ? log->zstd : memory_check(ZSTD_createDStream());
    ZSTD_initDStream(log->zstd);
    log->payload = *event;
    log->packed = (ZSTD_inBuffer){in.at, scanner_left(&in), 0};
    log->is_compressed = algorithm == ZSTD;
    log->is_unpacking = true;
    return true;
}

/* Adds so many bytes, or as many as there are left. False if they are damaged. */
static bool unpack(MyLog *log, size_t size_bytes) {
    ZSTD_inBuffer *in = &log->packed;
    ZSTD_outBuffer out = {buffer_reserve(&log->unpacked, size_bytes), size_bytes, 0};
    if (!log->is_compressed) {
        out.pos = size_bytes < in->size - in->pos ? size_bytes : in->size - in->pos;
        memcpy(out.dst, (const char *)in->src + in->pos, out.pos);
        in->pos += out.pos;
    }
    for (size_t moved = SIZE_MAX;
         log->is_compressed && out.pos < out.size && moved != in->pos + out.pos;) {
        moved = in->pos + out.pos;
        if (ZSTD_isError(ZSTD_decompressStream(log->zstd, &out, in)))
            return false;
    }
    log->unpacked.size_bytes += out.pos;
    return true;
}

/* In steps, so that a false size takes no more memory than the bytes that are there. */
static bool unpack_up_to(MyLog *log, size_t size_bytes) {
    enum { STEP_BYTES = 1 << 20 };
    for (size_t had; (had = log->unpacked.size_bytes) < size_bytes;)
        if (!unpack(log, size_bytes - had < STEP_BYTES ? size_bytes - had : STEP_BYTES) ||
            log->unpacked.size_bytes == had)
            return false;
    return true;
}

/* Clears is_unpacking if there is none. */
static bool next_in_payload(MyLog *log, MyEvent *event, Error *err) {
    buffer_clear(&log->unpacked);
    bool is_whole = unpack(log, HEADER_BYTES);
    log->is_unpacking = !is_whole || log->unpacked.size_bytes > 0;
    if (!log->is_unpacking)
        return true;
    Scanner in = scanner_of(buffer_slice(&log->unpacked));
    uint32_t end, size_bytes = scan_header(&in, event, &end);
    if (!is_whole || in.failed || size_bytes < HEADER_BYTES || size_bytes > MAX_EVENT_BYTES ||
        !unpack_up_to(log, size_bytes))
        return my_event_is_malformed(&log->payload, err);
    event->body = (Slice){log->unpacked.data + HEADER_BYTES, size_bytes - HEADER_BYTES};
    event->offset = log->payload.offset;
    event->end = log->payload.end;
    return true;
}

bool my_log_next(MyLog *log, MyEvent *event, bool *has_ended, Error *err) {
    for (*has_ended = false;;) {
        if (log->is_unpacking && !next_in_payload(log, event, err))
            return false;
        if (log->is_unpacking)
            return true;
        Slice packet;
        if (!my_read_packet(&log->my, &packet, err)) {
            /* The next session finds out whether the log is gone. */
            err->code = my_log_was_refused(log) ? ERR_TRANSIENT : err->code;
            return error_wrap(err, "reading the binlog");
        }
        *has_ended = my_packet_is_end(packet);
        if (*has_ended)
            return true;
        if (!read_event(log, (Slice){packet.data + 1, packet.size_bytes - 1}, event, err))
            return false;
        if (event->type != EVENT_PAYLOAD)
            return true;
        if (!open_payload(log, event, err))
            return false;
    }
}
