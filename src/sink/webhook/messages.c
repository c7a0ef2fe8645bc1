/* From rows to messages. */
#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "data/row_json.h"
#include "sink/webhook/webhook.h"
#include "store/secret.h"

static const Option OPTIONS[] = {
    {"url", OPTION_TEXT, "URL", NULL, "Where to post", .is_required = true, .is_secret = true},
    {"body", OPTION_TEXT, "EXPR", NULL, "Post this for each row, in place of batches of changes"},
    WEBHOOK_OPTIONS,
    {0},
};

typedef struct {
    const char *id;
    const Program *body; /* may be NULL */
    Column result;
} Hook;

static bool is_plain(const char *text, const char *forbidden) {
    for (; *text != '\0'; text++)
        if (iscntrl((unsigned char)*text) || strchr(forbidden, *text) != NULL)
            return false;
    return true;
}

bool webhook_is_address(const char *url) {
    return (strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0) &&
           is_plain(url, " ");
}

/* The values are secrets, so none is quoted. */
void webhook_check(const Config *config, const char *path, Findings *findings) {
    const char *url = field_text(config->values, "url"), *name;
    json_t *value;
    if (json_object_get(config->values, "url") != NULL && !webhook_is_address(url) &&
        text_after(url, "${") == NULL)
        findings_at(findings, "dsl.illegal-value", arena_printf(findings->arena, "%s/url", path),
                    "\"url\" takes an http:// or https:// address, without spaces");
    json_object_foreach(json_object_get(config->values, "headers"), name, value)
        if (name[0] == '\0' || !is_plain(name, " :;") || !json_is_string(value) ||
            !is_plain(json_string_value(value), ""))
            findings_at(findings, "dsl.illegal-value",
                        arena_printf(findings->arena, "%s/headers", path),
                        "the header \"%.100s\" needs a plain name, and one line of text", name);
}

static const Table *open_hook(const Setup *setup, const Table *input, void **state) {
    Hook *hook = *state = ARENA_NEW(setup->arena, Hook, 1);
    hook->id = setup->node->id;
    if (config_text(&setup->node->config, "body")[0] != '\0')
        hook->body = setup_compile(setup, input, "body");
    if (hook->body != NULL)
        hook->result = (Column){"body", .kind = program_kind(hook->body),
                                .is_loose = program_kind(hook->body) == TYPE_JSON};
    return input;
}

void webhook_begin_change(Buffer *out, const char *id, Op op, const char *table) {
    buffer_printf(out, "{\"id\":\"%s\",\"op\":\"%s\",\"table\":", id, op_name(op));
    row_json_add_string(out, slice_of(table));
    buffer_add_text(out, ",\"row\":");
}

static const char *describe_change(Arena *arena, const View *view, uint32_t row, const char *id) {
    Buffer out = {0};
    Table table = *view->table;
    Vector *columns = ARENA_NEW(arena, Vector, table.column_count);
    if (view->ops[row] == OP_DELETE) {
        table = (Table){0};
        for (size_t i = 0; i < view->table->column_count; i++) {
            if (view->table->columns[i].key_part == 0 &&
                view->columns[i].states[row] != CELL_PRESENT)
                continue;
            columns[table.column_count] = view->columns[i];
            table_add_column(arena, &table, view->table->columns[i]);
        }
    }
    webhook_begin_change(&out, id, view->ops[row], view->table->label);
    row_json_add_image(&out, &table, view->ops[row] == OP_DELETE ? columns : view->columns, row);
    buffer_add_char(&out, '}');
    return buffer_finish(&out, arena);
}

/* Text is posted as it is, so that a body can be of any format. */
static bool run_body(const Hook *hook, Arena *arena, View *view, Vector *bodies, Error *err) {
    size_t done;
    *view = view_of_images(arena, view);
    *bodies = view_new_vector(arena, view);
    if (!program_run(hook->body, view_image_set(view), arena, bodies, &done, err) ||
        !view_cast(arena, view, &hook->result, &(Column){"body", .kind = TYPE_TEXT}, bodies, err))
        return error_wrap(err, "its body");
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        if (bodies->states[row] != CELL_PRESENT ||
            memchr(bodies->values[row].blob->data, 0, bodies->values[row].blob->size_bytes))
            return error_set(err, ERR_DATA, "its body is NULL, or has a NUL in it");
    }
    return true;
}

static bool check_cells(const Hook *hook, const View *view, Error *err) {
    for (size_t i = 0; hook->body == NULL && i < view->row_count; i++)
        for (size_t j = 0; view->ops[view->rows[i]] != OP_DELETE && j < view->table->column_count;
             j++)
            if (view->columns[j].states[view->rows[i]] == CELL_UNSENT)
                return error_set(err, ERR_DATA, "the value of \"%s\" is not of its column's type",
                                 view->table->columns[j].name);
    return true;
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    const Hook *hook = state;
    Arena *arena = turn->arena;
    Vector bodies = {0};
    if (!check_cells(hook, view, err))
        return false;
    if (hook->body != NULL && !run_body(hook, arena, view, &bodies, err))
        return false;
    if (turn->books == NULL)
        return true;
    /* Ids sort in the order of their messages. */
    const char *stem = arena_printf(arena, "%014" PRIx64 "%s", (uint64_t)clock_wall_us(),
                                    secret_random_id(arena, 4));
    Message *messages = ARENA_NEW(arena, Message, view->row_count);
    size_t count = 0;
    for (size_t i = 0; i < view->row_count; i++) {
        uint32_t row = view->rows[i];
        /* A filter makes a delete of an insert that might have replaced a row. */
        if (view->ops[row] == OP_DELETE &&
            turn->batch->ops[view_former_row(view, row, NULL)] <= OP_INSERT)
            continue;
        const char *id = arena_printf(arena, "%s%06zx", stem, count);
        messages[count++] =
            (Message){id,
                      hook->body ? arena_text(arena, value_bytes(TYPE_TEXT, &bodies.values[row]))
                                 : describe_change(arena, view, row, id),
                      hook->body != NULL};
    }
    Outbox outbox = outbox_of(arena, turn->books->db, turn->books->pipeline, hook->id);
    return outbox_add(&outbox, arena, messages, count, err);
}

static uint64_t identity(const void *state) {
    return hash64(slice_of(((const Hook *)state)->id), 2);
}

const OperatorDriver webhook_sink = {
    .base = {"WebhookSink", ROLE_HOOK, .options = OPTIONS, .check = webhook_check},
    .open = open_hook,
    .apply = apply,
    .identity = identity,
};
