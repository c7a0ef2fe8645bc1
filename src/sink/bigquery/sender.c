#include "sink/bigquery/sender.h"

#include "base/fault.h"
#include "base/json.h"
#include "base/text.h"
#include "sink/bigquery/resource.h"

/* BigQuery takes 50,000 rows and 10 MB. It measures them in a form of its own, and says that half
 * that size is safe. Smaller requests spread better over the clients. */
enum { USUAL_BYTES = 512 << 10, SAFE_BYTES = 5 * 1000 * 1000, MAX_ROWS = 10000 };

#define OPENING "{\"rows\":["

static size_t row_count(const BqRequest *request) {
    return request->ends.size_bytes / sizeof(uint32_t);
}

static void add_row(BqRequest *request, Slice row) {
    buffer_add_text(&request->body, row_count(request) == 0 ? OPENING : ",");
    buffer_add_slice(&request->body, row);
    uint32_t end = (uint32_t)request->body.size_bytes;
    buffer_add(&request->ends, &end, sizeof end);
}

static Slice row_at(const BqRequest *request, size_t index) {
    const uint32_t *ends = (const uint32_t *)(const void *)request->ends.data;
    size_t start = index == 0 ? strlen(OPENING) : ends[index - 1] + 1;
    return (Slice){request->body.data + start, ends[index] - start};
}

static void free_request(BqRequest *request) {
    buffer_free(&request->body);
    buffer_free(&request->ends);
}

/* The streaming side learns late of a new table or column. So one that it does not know is waited
 * for, if the catalog has it. column is NULL for the table itself. */
static bool await_news(BqClient *client, const char *table, const char *column, BqBackoff *backoff,
                       Error *err) {
    json_t *resource = NULL;
    Error ignored;
    bool is_gone = bq_get_table(client, table, &resource, &ignored) &&
                   (resource == NULL || (column != NULL && bq_field(resource, column) == NULL));
    json_decref(resource);
    err->code = is_gone ? ERR_SCHEMA : ERR_TRANSIENT;
    return !is_gone && bq_back_off(client, backoff, err);
}

/* Among a request's errors, the one that says most: a row that is merely stopped is innocent. */
static const json_t *find_cause(const json_t *failures) {
    const json_t *cause = NULL;
    size_t i, j;
    json_t *failure, *error;
    json_array_foreach(failures, i, failure)
        json_array_foreach(json_object_get(failure, "errors"), j, error) {
            if (text_equal(field_text(error, "reason"), "invalid"))
                return error;
            if (cause == NULL || text_equal(field_text(cause, "reason"), "stopped"))
                cause = error;
        }
    return cause;
}

/* The rows that are not listed have been stored. */
static bool keep_listed(BqRequest *request, const json_t *failures, Error *err) {
    BqRequest rest = {request->table};
    size_t count = row_count(request), i;
    Buffer listed = {0};
    memset(buffer_extend(&listed, count), false, count);
    bool is_valid = json_array_size(failures) > 0;
    json_t *failure;
    json_array_foreach(failures, i, failure) {
        const json_t *index = json_object_get(failure, "index");
        is_valid &= json_is_integer(index) && field_count(failure, "index") < count;
        if (is_valid)
            listed.data[json_integer_value(index)] = true;
    }
    for (i = 0; i < count; i++)
        if (listed.data[i])
            add_row(&rest, row_at(request, i));
    buffer_free(&listed);
    free_request(request);
    *request = rest;
    return is_valid || error_set(err, ERR_TRANSIENT, "BigQuery's list of errors is malformed");
}

typedef struct {
    BqBackoff fault, late;
} Patience;

/* True if the rows that are left are to be sent again. */
static bool meet_failures(BqClient *client, BqRequest *request, const json_t *failures,
                          Patience *patience, Error *err) {
    size_t sent_count = row_count(request);
    if (!keep_listed(request, failures, err))
        return false;
    const json_t *cause = find_cause(failures);
    const char *reason = field_text(cause, "reason"), *message = field_text(cause, "message");
    const char *column = field_text(cause, "location");
    error_set(err, ERR_TRANSIENT, "%.300s%s%.500s (%.40s)", column, column[0] ? ": " : "",
              message[0] ? message : "a row was not stored", reason);
    text_make_printable(err->message);
    if (!text_equal(reason, "invalid")) {
        if (row_count(request) < sent_count)
            patience->fault = (BqBackoff){BQ_FAULT_PATIENCE_MS};
        return bq_back_off(client, &patience->fault, err);
    }
    if (strcasestr(message, "no such field") != NULL)
        return await_news(client, request->table, column[0] ? column : NULL, &patience->late, err);
    err->code = ERR_DATA;
    return false;
}

/* Status shows a fault only between sessions, so one that lasts must end each of them soon. */
static int patience_for_faults_ms(const BqClient *client) {
    enum { BRIEF_MS = 1000 };
    return atomic_load(&client->service->is_in_doubt) ? BRIEF_MS : BQ_FAULT_PATIENCE_MS;
}

/* Rows have no insertId: it would hold back repeats only by chance, and it lowers the quota. */
static bool send_request(BqClient *client, BqRequest *request, Error *err) {
    Patience patience = {{patience_for_faults_ms(client)}, {BQ_LATE_PATIENCE_MS}};
    for (bool tries_again = true; tries_again;) {
        memcpy(buffer_reserve(&request->body, 2), "]}", 2);
        Slice body = {request->body.data, request->body.size_bytes + 2};
        BqCall call = {"POST", request->table, "/insertAll",
                       body,   true,           .patience_ms = patience.fault.patience_ms};
        json_t *reply = bq_call(client, &call, err);
        const json_t *failures = json_object_get(reply, "insertErrors");
        bool is_stored =
            reply != NULL &&
            (failures == NULL || (json_is_array(failures) && json_array_size(failures) == 0));
        if (reply == NULL)
            tries_again = client->status == BQ_NOT_FOUND &&
                          await_news(client, request->table, NULL, &patience.late, err);
        else if (!is_stored)
            tries_again = meet_failures(client, request, failures, &patience, err);
        json_decref(reply);
        if (is_stored) {
            atomic_store(&client->service->is_in_doubt, false);
            return true;
        }
    }
    return error_wrap(err, "writing to %s", request->table);
}

bool bq_insert_row(BqClient *client, const char *table, Slice row, Error *err) {
    BqRequest request = {table};
    add_row(&request, row);
    bool is_sent = send_request(client, &request, err);
    free_request(&request);
    return is_sent;
}

static BqRequest *request_at(const BqSender *sender, size_t index) {
    return (BqRequest *)(void *)sender->requests.data + index;
}

void bq_sender_init(BqSender *sender, BqService *service, size_t width) {
    *sender = (BqSender){0};
    bq_crew_init(&sender->crew, service, width);
}

void bq_sender_close(BqSender *sender) {
    for (size_t i = 0; i < sender->requests.size_bytes / sizeof(BqRequest); i++)
        free_request(request_at(sender, i));
    buffer_free(&sender->requests);
    bq_crew_close(&sender->crew);
}

static bool has_room(const BqSender *sender, const BqRequest *request, Slice row) {
    return row_count(request) < MAX_ROWS && request->body.size_bytes + row.size_bytes <
                                                (sender->makes_few ? SAFE_BYTES : USUAL_BYTES);
}

void bq_sender_add(BqSender *sender, const char *table, size_t *place, Slice row) {
    if (*place >= sender->count || request_at(sender, *place)->table != table ||
        !has_room(sender, request_at(sender, *place), row)) {
        *place = sender->count++;
        if (sender->count * sizeof(BqRequest) > sender->requests.size_bytes)
            buffer_add(&sender->requests, &(BqRequest){0}, sizeof(BqRequest));
        request_at(sender, *place)->table = table;
    }
    add_row(request_at(sender, *place), row);
    sender->size_bytes += row.size_bytes + 1;
}

/* A little early, or the last few rows would take a round of their own. */
bool bq_sender_is_full(const BqSender *sender) {
    return sender->size_bytes >= sender->crew.width * USUAL_BYTES - USUAL_BYTES / 8;
}

void bq_sender_discard(BqSender *sender) {
    for (size_t i = 0; i < sender->count; i++) {
        BqRequest *request = request_at(sender, i);
        request->body.size_bytes = request->ends.size_bytes = 0;
        if (i >= sender->crew.width || request->body.capacity_bytes > 2 * USUAL_BYTES)
            free_request(request);
    }
    sender->count = sender->size_bytes = 0;
}

static bool send_nth(void *context, BqClient *client, size_t index, Error *err) {
    bool is_sent = send_request(client, request_at(context, index), err);
    if (client->compressed.capacity_bytes > 2 * USUAL_BYTES)
        buffer_free(&client->compressed);
    fault_point("after_request");
    return is_sent;
}

bool bq_sender_flush(BqSender *sender, Error *err) {
    bool is_sent = bq_crew_run(&sender->crew, sender->count, send_nth, sender, err);
    bq_sender_discard(sender);
    return is_sent;
}
