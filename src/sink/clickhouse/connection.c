#include "sink/clickhouse/connection.h"

#include <inttypes.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "base/url.h"
#include "client/fence.h"
#include "store/secret.h"

/* Without these the server may drop a column it does not know, turn NULL into 0, answer before it
 * has stored the rows, take a repeated sweep for a duplicate, or fail after it has sent 200. */
static const char SETTINGS[] =
    "&async_insert=0&input_format_skip_unknown_fields=0"
    "&input_format_null_as_default=0&insert_deduplicate=0&select_sequential_consistency=1";

/* Merges and FINAL replace rows anyway. The size bounds the server's memory for one insert. */
static const char INSERT_SETTINGS[] = "&optimize_on_insert=0&min_insert_block_size_bytes=67108864";

bool ch_is_address(const char *text) {
    return text_after(text, "clickhouse://") || text_after(text, "clickhouse+https://") ||
           text_after(text, "clickhouse+http://");
}

typedef struct {
    Url url;
    bool secure, is_guests;
    const char *ca_file;
} ChAddress;

static bool parse_address(Arena *arena, const char *text, ChAddress *address, Error *err) {
    *address = (ChAddress){.is_guests = fence_unmark(&text)};
    Url *url = &address->url;
    if (!url_parse(arena, text, url, err))
        return false;
    address->secure = text_equal(url->scheme, "clickhouse+https");
    url->port = url->port ? url->port : address->secure ? 8443 : 8123;
    url->path = url->path[0] ? url->path : "default";
    url->user = url->user[0] ? url->user : "default";
    for (size_t i = 0; i < url->parameter_count; i++) {
        if (!text_equal(url->parameters[i].name, "ca_file") || !address->secure) {
            error_set(err, ERR_CONFIG, "the ClickHouse address has a parameter that is not known");
            return error_hint(err, "The only one is ca_file=PATH, with clickhouse+https://.");
        }
        if (address->is_guests)
            return fence_refuse_file("ca_file", err);
        address->ca_file = path_absolute(arena, url->parameters[i].value);
    }
    return true;
}

bool ch_resolve_address(Arena *arena, const char *text, Address *address, Error *err) {
    ChAddress parsed;
    if (!parse_address(arena, text, &parsed, err))
        return false;
    const Url *url = &parsed.url;
    const char *place = arena_printf(arena, "%s:%d/%s", url->host, url->port, url->path);
    Buffer secret = {0};
    buffer_add(&secret, text, strcspn(text, "?"));
    if (parsed.ca_file != NULL) {
        buffer_add_text(&secret, "?ca_file=");
        url_encode(&secret, parsed.ca_file);
    }
    *address = (Address){
        .secret = buffer_finish(&secret, arena),
        .shown = arena_printf(arena, "%s://%s@%s", url->scheme, url->user, place),
        .identity = arena_printf(arena, "clickhouse://%s", place),
    };
    return true;
}

/* The secret starts as the text does, and so keeps the mark. */
bool ch_resolve_guest(Arena *arena, const char *text, Address *address, Error *err) {
    return ch_resolve_address(arena, fence_mark(arena, text), address, err);
}

bool ch_open(ChConnection *connection, const char *address, const Owner *owner, Error *err) {
    *connection = (ChConnection){0};
    Arena *arena = &connection->arena;
    ChAddress parsed;
    if (!parse_address(arena, address, &parsed, err))
        return false;
    Buffer url = {0};
    buffer_printf(&url, "%s://%s:%d/?database=", parsed.secure ? "https" : "http", parsed.url.host,
                  parsed.url.port);
    url_encode(&url, parsed.url.path);
    buffer_add_text(&url, SETTINGS);
    connection->url = buffer_finish(&url, arena);
    connection->owner = owner;
    connection->database = parsed.url.path;
    connection->query_prefix = arena_printf(arena, "tailrace-%s-", owner->uid);
    connection->id = secret_random_id(arena, 6);
    connection->http =
        http_open(&(HttpOptions){parsed.url.user, parsed.url.password, parsed.ca_file, owner->stop,
                                 .is_guests = parsed.is_guests});
    connection->compressor = memory_check(ZSTD_createCCtx());
    return true;
}

void ch_close(ChConnection *connection) {
    http_close(connection->http);
    ZSTD_freeCCtx(connection->compressor);
    buffer_free(&connection->block);
    buffer_free(&connection->request_url);
    arena_free(&connection->arena);
}

static bool is_listed(int code, const int *codes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (codes[i] == code)
            return true;
    return false;
}

static bool is_transient(int code) {
    /* Timeouts, overload, too many parts, a full disk, a replica that is not ready, a shutdown. */
    static const int codes[] = {3,   95,  96,  159, 173, 202, 203, 209, 210, 216, 225,
                                236, 241, 242, 243, 244, 252, 285, 286, 319, 394, 425,
                                439, 473, 499, 517, 667, 735, 745, 999, 1000};
    return is_listed(code, codes, COUNT_OF(codes));
}

static bool is_about_a_row(int code) {
    /* A constraint, or an expression of a default or a view that cannot take a value. */
    static const int codes[] = {6, 38, 41, 69, 70, 72, 153, 349, 395, 407, 469};
    return is_listed(code, codes, COUNT_OF(codes));
}

static bool statement_failed(ChConnection *connection, const HttpReply *reply, Error *err) {
    enum { UNKNOWN_TABLE = 60, UNKNOWN_DATABASE = 81 };
    const char *header = http_reply_header(connection->http, "X-ClickHouse-Exception-Code");
    const char *text = memmem(reply->body.data, reply->body.size_bytes, "Code: ", strlen("Code: "));
    int code = connection->error_code = (int)strtol(header ? header
                                                    : text ? text + strlen("Code: ")
                                                           : "0",
                                                    NULL, 10);
    if (text == NULL)
        text = reply->body.data;
    bool from_a_proxy = code == 0 && (reply->status >= 500 || reply->status == 429 ||
                                      reply->status == 408 || reply->status == 200);
    error_set(err,
              is_transient(code) || from_a_proxy ? ERR_TRANSIENT
              : code == UNKNOWN_TABLE            ? ERR_SCHEMA
              : is_about_a_row(code)             ? ERR_DATA
                                                 : ERR_CONFIG,
              "%.*s (HTTP %ld)", (int)(strcspn(text, "\n") < 500 ? strcspn(text, "\n") : 500), text,
              reply->status);
    if (code == UNKNOWN_DATABASE)
        return error_hint(err, "Check the address, or run: CREATE DATABASE %s",
                          ch_name(&connection->arena, connection->database));
    if (code == CH_ACCESS_DENIED)
        return error_hint(err, CH_GRANT_HINT, ch_name(&connection->arena, connection->database));
    if (reply->status == 401 || reply->status == 403 || code == 192 || code == 194 || code == 516)
        return error_hint(err, "Check the user and password in the address.");
    return code != 0 ? false
                     : error_hint(err, "Check that the address names ClickHouse's HTTP port (often "
                                       "8123, or 8443 with clickhouse+https://).");
}

/* Valid until the next call. */
static const char *request_url(ChConnection *connection, const char *sql, bool is_streamed) {
    Buffer *url = &connection->request_url;
    buffer_clear(url);
    buffer_printf(url, "%s&query_id=%s%s-%" PRIu64, connection->url, connection->query_prefix,
                  connection->id, ++connection->query_count);
    /* Formatting in parallel costs more than it saves, for one reader. */
    buffer_add_text(url,
                    is_streamed ? "&output_format_parallel_formatting=0" : "&wait_end_of_query=1");
    if (sql != NULL) {
        buffer_add_text(url, INSERT_SETTINGS);
        buffer_add_text(url, "&query=");
        url_encode(url, sql);
    }
    connection->error_code = 0;
    return buffer_text(url);
}

/* A status of 200 alone proves nothing: an error can follow it. */
static bool check_reply(ChConnection *connection, const HttpReply *reply, bool has_answer,
                        Error *err) {
    return (reply->status == 200 && (has_answer || reply->body.size_bytes == 0) &&
            http_reply_header(connection->http, "X-ClickHouse-Exception-Code") == NULL) ||
           statement_failed(connection, reply, err);
}

static bool send_request(ChConnection *connection, const char *url_sql, Slice body, bool has_answer,
                         HttpReply *reply, Error *err) {
    return http_post(connection->http, request_url(connection, url_sql, false), body,
                     url_sql ? "zstd" : NULL, reply, err) &&
           check_reply(connection, reply, has_answer, err);
}

bool ch_exec(ChConnection *connection, const char *sql, Error *err) {
    HttpReply reply;
    return owner_rehearses(connection->owner, sql) ||
           send_request(connection, NULL, slice_of(sql), false, &reply, err);
}

bool ch_insert_part(ChConnection *connection, const char *sql, Buffer *body, Error *err) {
    if (!connection->inserting)
        http_begin(connection->http, request_url(connection, sql, false), "zstd");
    bool refused;
    if (!http_write(connection->http, buffer_slice(body), &refused, err))
        return false;
    buffer_clear(body);
    connection->inserting = !refused;
    HttpReply reply;
    return !refused ||
           (http_end(connection->http, &reply, err) && statement_failed(connection, &reply, err));
}

bool ch_insert(ChConnection *connection, const char *sql, Buffer *body, Error *err) {
    HttpReply reply;
    bool inserted = connection->inserting
                        ? ch_insert_part(connection, sql, body, err) &&
                              http_end(connection->http, &reply, err) &&
                              check_reply(connection, &reply, false, err)
                        : body->size_bytes == 0 ||
                              send_request(connection, sql, buffer_slice(body), false, &reply, err);
    connection->inserting = false;
    buffer_free(body);
    return inserted;
}

Slice ch_scan_string(Scanner *in) {
    return scan_bytes(in, scan_leb128(in));
}

bool ch_exec_if_allowed(ChConnection *connection, const char *sql, Error *err) {
    return ch_exec(connection, sql, err) || connection->error_code == CH_ACCESS_DENIED;
}

bool ch_query(ChConnection *connection, Arena *arena, const char *sql, size_t column_count,
              Rows *rows, Error *err) {
    HttpReply reply;
    if (!send_request(connection, NULL, slice_of(arena_printf(arena, "%s FORMAT RowBinary", sql)),
                      true, &reply, err))
        return false;
    *rows = (Rows){.column_count = column_count};
    Scanner in = scanner_of(reply.body);
    size_t cell_count = 0;
    while (scanner_left(&in) > 0) {
        Slice cell = ch_scan_string(&in);
        ARENA_PUSH(arena, rows->cells, cell_count,
                   ((Slice){arena_text(arena, cell), cell.size_bytes}));
    }
    rows->count = cell_count / column_count;
    return (!in.failed && cell_count % column_count == 0) ||
           statement_failed(connection, &reply, err);
}

bool ch_stream(ChConnection *connection, const char *sql, HttpReceiver *receive, void *context,
               Error *err) {
    HttpReply reply;
    return http_fetch(connection->http, request_url(connection, NULL, true), slice_of(sql), receive,
                      context, &reply, err) &&
           check_reply(connection, &reply, true, err);
}

bool ch_check_grant(ChConnection *connection, const char *grant, bool *granted, Error *err) {
    enum { SYNTAX_ERROR = 62 };
    HttpReply reply;
    Buffer sql = {0};
    buffer_printf(&sql, "CHECK GRANT %s", grant);
    bool answered = send_request(connection, NULL, buffer_slice(&sql), true, &reply, err);
    buffer_free(&sql);
    *granted = !answered || reply.body.data[0] != '0';
    return answered || connection->error_code == SYNTAX_ERROR;
}
