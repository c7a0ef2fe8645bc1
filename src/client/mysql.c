#include "client/mysql.h"

#include <errmsg.h>
#include <fcntl.h>
#include <mysqld_error.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "client/mysql_login.h"

enum { ER_MYSQL_UNKNOWN_SRID = 3548, ER_MYSQL_CHECK_VIOLATED = 3819, ER_MYSQL_IDLE_TIMEOUT = 4031 };

static const char SESSION_SQL[] =
    "SET NAMES utf8mb4; SET SESSION time_zone = '+00:00', autocommit = 1,"
    " sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,"
    "NO_ENGINE_SUBSTITUTION', sql_select_limit = 18446744073709551615,"
    " max_join_size = 18446744073709551615, sql_safe_updates = 0, sql_auto_is_null = 0,"
    " net_write_timeout = 86400, wait_timeout = 86400, group_concat_max_len = 16777216";

static ErrorCode classify(unsigned number, const char *sqlstate) {
    static const unsigned transient[] = {ER_CON_COUNT_ERROR,           ER_SERVER_SHUTDOWN,
                                         ER_LOCK_WAIT_TIMEOUT,         ER_LOCK_DEADLOCK,
                                         ER_QUERY_INTERRUPTED,         ER_CONNECTION_KILLED,
                                         ER_RECORD_FILE_FULL,          ER_DISK_FULL,
                                         ER_OUT_OF_RESOURCES,          ER_USER_LIMIT_REACHED,
                                         ER_TOO_MANY_USER_CONNECTIONS, ER_MYSQL_IDLE_TIMEOUT};
    for (size_t i = 0; i < COUNT_OF(transient); i++)
        if (number == transient[i])
            return ERR_TRANSIENT;
    if ((number >= CR_MIN_ERROR && number <= CR_MAX_ERROR) || text_after(sqlstate, "08") != NULL)
        return ERR_TRANSIENT;
    /* These are about a row, though their states do not say so. */
    static const unsigned refusals[] = {WARN_DATA_TRUNCATED, ER_TRUNCATED_WRONG_VALUE_FOR_FIELD,
                                        ER_NO_PARTITION_FOR_GIVEN_VALUE, ER_MYSQL_UNKNOWN_SRID,
                                        ER_MYSQL_CHECK_VIOLATED};
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (number == refusals[i])
            return ERR_DATA;
    return text_after(sqlstate, "22") || text_after(sqlstate, "23") ? ERR_DATA : ERR_CONFIG;
}

bool my_fail(My *my, Error *err) {
    my->error_number = mysql_errno(my->conn);
    return event_check_stop(my->stop, err) &&
           error_set(err, classify(my->error_number, mysql_sqlstate(my->conn)), "%s",
                     my->error_number ? mysql_error(my->conn) : "the server ended the connection");
}

void my_interrupt(const My *my) {
    shutdown(my->socket, SHUT_RDWR);
}

/* An event may be cleared just after it was set. */
static void keep_watch(void *argument) {
    const My *my = argument;
    while (!event_wait(my->stop, &my->closing, -1))
        continue;
    if (!event_is_set(&my->closing))
        my_interrupt(my);
}

bool my_connect(My *my, const char *secret, const Event *stop, Error *err) {
    Arena arena = {0};
    MyAddress address;
    *my = (My){.stop = stop, .socket = -1};
    bool ready =
        my_parse_address(&arena, secret, &address, err) && my_log_in(my, &arena, &address, err);
    arena_free(&arena);
    if (ready) {
        /* libmariadb closes its own on an error, and the number may then be another's. */
        my->socket = fcntl(mysql_get_socket(my->conn), F_DUPFD_CLOEXEC, 0);
        ready = my->socket >= 0 || error_set(err, ERR_TRANSIENT, "too many files are open");
    }
    if (ready) {
        event_init(&my->closing);
        thread_start(&my->sentry, "sentry", keep_watch, my);
    }
    ready = ready && my_exec(my, SESSION_SQL, err) &&
            my_exec(my,
                    my->is_mariadb ? "SET SESSION max_statement_time = 0"
                                   : "SET SESSION max_execution_time = 0",
                    err);
    if (!ready)
        my_close(my);
    return ready;
}

void my_close(My *my) {
    if (my->conn == NULL)
        return;
    if (my->socket >= 0) {
        event_set(&my->closing);
        thread_join(&my->sentry);
        event_destroy(&my->closing);
        close(my->socket);
    }
    mysql_close(my->conn);
    my->conn = NULL;
}

static void add_param(Buffer *out, Arena *arena, const Param *param) {
    if (param->kind == PARAM_INT) {
        buffer_add_int(out, param->integer);
    } else if (param->kind == PARAM_BYTES) {
        buffer_add_text(out, "X'");
        buffer_add_hex(out, param->bytes);
        buffer_add_char(out, '\'');
    } else {
        buffer_add_text(out,
                        param->kind == PARAM_TEXT ? sql_literal(arena, param->bytes.data) : "NULL");
    }
}

static const char *with_params(Arena *arena, const char *sql, Params params) {
    Buffer out = {0};
    for (char quote = '\0', *end; *sql != '\0'; sql++) {
        size_t number = *sql == '$' && quote == '\0' ? strtoul(sql + 1, &end, 10) : 0;
        if (number >= 1 && number <= params.count) {
            add_param(&out, arena, &params.items[number - 1]);
            sql = end - 1;
            continue;
        }
        if (quote == '\0' ? *sql == '\'' || *sql == '"' : *sql == quote)
            quote = (char)(quote == '\0' ? *sql : 0);
        buffer_add_char(&out, *sql);
    }
    return buffer_finish(&out, arena);
}

static Rows copy_rows(Arena *arena, MYSQL_RES *result) {
    Rows rows = {mysql_num_rows(result), mysql_num_fields(result), NULL};
    Slice *cell = rows.cells = ARENA_NEW(arena, Slice, rows.count * rows.column_count);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)) != NULL;) {
        const unsigned long *sizes = mysql_fetch_lengths(result);
        for (size_t i = 0; i < rows.column_count; i++, cell++)
            if (row[i] != NULL)
                *cell = (Slice){arena_text(arena, (Slice){row[i], sizes[i]}), sizes[i]};
    }
    return rows;
}

bool my_query(My *my, Arena *arena, const char *sql, Params params, Rows *rows, Error *err) {
    Arena scratch = {0};
    if (rows != NULL)
        *rows = (Rows){0};
    if (sql[0] == '\0')
        return true;
    sql = params.count ? with_params(&scratch, sql, params) : sql;
    int status = mysql_real_query(my->conn, sql, strlen(sql)) != 0;
    arena_free(&scratch);
    for (; status == 0; status = mysql_next_result(my->conn)) {
        MYSQL_RES *result = mysql_store_result(my->conn);
        if (result == NULL && mysql_field_count(my->conn) > 0)
            break;
        if (result != NULL && rows != NULL)
            *rows = copy_rows(arena, result);
        mysql_free_result(result);
    }
    return status < 0 || my_fail(my, err);
}

bool my_exec(My *my, const char *sql, Error *err) {
    return my_query(my, NULL, sql, NO_PARAMS, NULL, err);
}

bool my_fingerprint(My *my, Arena *arena, const char **fingerprint, Error *err) {
    Rows rows;
    if (!my_query(my, arena,
                  "SELECT CONCAT_WS(' ', @@hostname, @@port, @@datadir, @@server_id, DATABASE())",
                  NO_PARAMS, &rows, err))
        return false;
    *fingerprint = rows_text(&rows, 0, 0);
    return true;
}

bool my_send_command(My *my, uint8_t command, Slice arguments, Error *err) {
    return my->conn->methods->db_command(my->conn, command, arguments.data, arguments.size_bytes, 1,
                                         NULL) == 0 ||
           my_fail(my, err);
}

bool my_read_packet(My *my, Slice *packet, Error *err) {
    unsigned long size_bytes = mysql_net_read_packet(my->conn);
    *packet = (Slice){(const char *)my->conn->net.read_pos, size_bytes};
    return (size_bytes != 0 && size_bytes <= 2UL * MY_MAX_PACKET_BYTES) || my_fail(my, err);
}

/* The count of columns, and then their descriptions, end in a packet of their own. */
bool my_rows_start(My *my, const char *select, Error *err) {
    Slice packet;
    bool going = my_send_command(my, COM_QUERY, slice_of(select), err);
    while (going && (going = my_read_packet(my, &packet, err)) && !my_packet_is_end(packet))
        continue;
    return going;
}

bool my_rows_next(My *my, Slice *fields, size_t count, bool *done, Error *err) {
    Slice packet;
    return my_read_packet(my, &packet, err) && my_row_split(packet, fields, count, done, err);
}

bool my_row_split(Slice packet, Slice *fields, size_t count, bool *done, Error *err) {
    *done = my_packet_is_end(packet);
    Scanner in = scanner_of(packet);
    for (size_t i = 0; !*done && i < count; i++)
        fields[i] = scan_if(&in, '\xfb') ? (Slice){NULL, 0} : scan_bytes(&in, my_scan_length(&in));
    return *done || scanner_done(&in) ||
           error_set(err, ERR_TRANSIENT, "the server sent a malformed row");
}
