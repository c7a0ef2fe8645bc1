#include <stdlib.h>
#include <strings.h>

#include "api/route.h"
#include "base/json.h"
#include "base/text.h"
#include "base/url.h"

static const Option NO_OPTIONS[] = {{0}};
const Option request_page_options[] = {LIMIT_OPTION("50"), AFTER_OPTION, {0}};

const char *request_header(const Request *request, const char *name) {
    for (size_t i = 0; i < request->header_count; i++)
        if (strcasecmp(request->headers[i].name, name) == 0)
            return request->headers[i].value;
    return "";
}

void request_add_header(Request *request, const char *name, const char *value) {
    ARENA_PUSH(&request->arena, request->reply_headers, request->reply_header_count,
               ((Pair){name, value}));
}

bool request_refuse(Request *request, int status, const char *code) {
    request->status = status;
    request->code = code;
    return false;
}

bool request_reply(Request *request, json_t *reply) {
    request->reply = reply;
    return reply != NULL;
}

bool request_reply_list(Request *request, json_t *items) {
    return items != NULL && request_reply(request, json_pack("{so}", "items", items));
}

bool request_reply_page(Request *request, json_t *items, const char *member) {
    size_t limit = (size_t)config_int(&request->query, "limit");
    const json_t *last = json_array_size(items) > limit
                             ? json_object_get(json_array_get(items, limit - 1), member)
                             : NULL;
    json_t *next = last == NULL           ? json_null()
                   : json_is_string(last) ? json_copy((json_t *)last)
                                          : json_sprintf("%lld", json_integer_value(last));
    while (json_array_size(items) > limit)
        json_array_remove(items, json_array_size(items) - 1);
    return items != NULL &&
           request_reply(request, json_pack("{so so}", "items", items, "next", next));
}

bool request_done(Request *request) {
    return request_reply(request, json_pack("{sb}", "done", true));
}

const char *request_text(const Config *config, const char *name) {
    return json_string_value(json_object_get(config->values, name));
}

bool request_read_after(const Request *request, int64_t *number, Error *err) {
    const char *after = request_text(&request->query, "after");
    return after == NULL || text_to_int(slice_of(after), number) ||
           error_set(err, ERR_USAGE, "\"after\" takes the \"next\" of a page");
}

Accounts request_accounts(Request *request) {
    return (Accounts){request->root, request->store, &request->arena};
}

bool request_enter(Request *request, const char *organization, const char *actor, Error *err) {
    if (request->root == NULL &&
        (request->root = site_take_store(request->site, STORE_DEFAULT, err)) == NULL)
        return false;
    if (organization == NULL)
        return true;
    request->store = text_equal(organization, STORE_DEFAULT)
                         ? request->root
                         : site_take_store(request->site, organization, err);
    if (request->store != NULL)
        request->store->actor = actor;
    return request->store != NULL;
}

void request_leave(Request *request) {
    if (request->store != request->root)
        site_give_store(request->site, request->store);
    site_give_store(request->site, request->root);
    request->root = request->store = NULL;
}

bool request_decode(Request *request, const char *text, const char **decoded, Error *err) {
    return (url_decode(&request->arena, text, decoded, err) && text_is_utf8(slice_of(*decoded))) ||
           error_set(err, ERR_USAGE, "the URL is not percent-encoded UTF-8");
}

static bool passes(Request *request, const Config *config, Error *err) {
    Findings findings = {&request->arena};
    config_check(config, "", &findings);
    if (findings.count == 0)
        return true;
    error_set(err, ERR_USAGE, "%s", findings.items[0].message);
    return error_hint(err, "%s", findings.items[0].hint);
}

/* Filters are left in parameters. */
static bool read_query(Request *request, json_t *values, Error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < request->parameter_count; i++) {
        Pair pair;
        if (!request_decode(request, request->parameters[i].name, &pair.name, err) ||
            !request_decode(request, request->parameters[i].value, &pair.value, err))
            return false;
        const Option *option = option_find(request->query.options, pair.name);
        bool is_truth = text_equal(pair.value, "true") || text_equal(pair.value, "false");
        if (option == NULL && request->route->takes_filters)
            request->parameters[kept++] = pair;
        else if (option == NULL || option->kind == OPTION_SWITCH)
            json_object_set_new(values, pair.name,
                                is_truth ? json_boolean(pair.value[0] == 't') : json_null());
        else if (!option_parse(option, pair.value, values, err))
            return error_wrap(err, "%s", pair.name);
    }
    request->parameter_count = kept;
    return passes(request, &request->query, err);
}

/* No error quotes it, since it may hold a password. */
static bool read_body(Request *request, Error *err) {
    Slice content = buffer_slice(&request->content);
    json_error_t fault = {0};
    json_t *body = content.size_bytes > 0 ? json_loadb(content.data, content.size_bytes,
                                                       JSON_REJECT_DUPLICATES, &fault)
                                          : json_object();
    if (request->route->takes_text && json_object_get(body, "text") == NULL) {
        json_decref(body);
        body = memchr(content.data, '\0', content.size_bytes)
                   ? NULL
                   : json_pack("{ss%}", "text", content.data, content.size_bytes);
        if (body == NULL)
            return error_set(err, ERR_USAGE, "a definition is text, in UTF-8");
    }
    request->body.values = body;
    if (body == NULL)
        return error_set(err, ERR_USAGE, "the body is not JSON, at line %d, column %d", fault.line,
                         fault.column);
    return passes(request, &request->body, err);
}

bool request_read_input(Request *request, Error *err) {
    const Route *route = request->route;
    json_t *values = json_object();
    request->query = (Config){route->query ? route->query : NO_OPTIONS, values};
    request->body.options = route->body ? route->body : NO_OPTIONS;
    /* Those who link to a page, or probe one, add parameters of their own. */
    return strchr(route->reply, '/') != NULL ||
           (read_query(request, values, err) && read_body(request, err));
}

void request_free(Request *request) {
    json_decref((json_t *)request->query.values);
    json_decref((json_t *)request->body.values);
    json_decref(request->reply);
    buffer_free(&request->content);
    buffer_free(&request->raw);
    arena_free(&request->arena);
    free(request);
}
