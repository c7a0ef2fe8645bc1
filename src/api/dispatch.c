/* From a request to its route, and from what that gives to an answer. */
#include "api/route.h"

#include "base/text.h"

enum { MAX_QUICK = 8, MAX_SLOW = 4, QUICK_MS = 30000, SLOW_MS = 300000 };

const Route *const api_routes[] = {routes_of_pipelines,    routes_of_definitions,
                                   routes_of_declarations, routes_of_views,
                                   routes_of_logins,       routes_of_people,
                                   routes_of_metrics,      routes_of_openapi,
                                   routes_of_pages,        NULL};

/* Of those who are not known yet. */
static const char DOOR_LANE[] = "";

/* Leaves the segments that the pattern takes in arguments, as they are written. */
static bool matches(Request *request, const char *pattern) {
    const char *path = request->path;
    request->arguments = NULL;
    request->argument_count = 0;
    while (*pattern != '\0') {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        pattern = strchr(pattern, '}') + 1;
        bool takes_all = pattern[-2] == '+';
        do {
            Slice segment = {path, strcspn(path, "/")};
            if (segment.size_bytes == 0 && !takes_all)
                return false;
            ARENA_PUSH(&request->arena, request->arguments, request->argument_count,
                       arena_text(&request->arena, segment));
            path += segment.size_bytes;
        } while (takes_all && *path == '/' && ++path);
    }
    return *path == '\0';
}

/* If there is none, allowed has the methods that the path takes. */
static const Route *find_route(Request *request, Buffer *allowed) {
    for (const Route *const *table = api_routes; *table != NULL; table++) {
        for (const Route *route = *table; route->method != NULL; route++) {
            if (!matches(request, route->path))
                continue;
            if (text_equal(route->method, request->method))
                return route;
            buffer_item(allowed, ", ", "%s", route->method);
        }
    }
    return NULL;
}

static bool enter_lane(Request *request, const char *lane, bool is_slow, Error *err) {
    if (site_enter(request->site, lane, is_slow ? MAX_SLOW : MAX_QUICK))
        return true;
    request_add_header(request, "Retry-After", "5");
    error_set(err, ERR_TRANSIENT, "too many such requests are being answered");
    return request_refuse(request, 429, "busy");
}

static void leave_lane(Request *request, const char *lane) {
    request_leave(request);
    site_leave(request->site, lane);
}

static bool admit(Request *request, Access access, Error *err) {
    if (access == ACCESS_OPEN)
        return true;
    if (!enter_lane(request, DOOR_LANE, false, err))
        return false;
    bool is_admitted = access_identify(request, err) && access_check(request, access, err);
    leave_lane(request, DOOR_LANE);
    return is_admitted;
}

/* Each organization has a lane for quick work, one for slow reads and one for slow changes, and
 * none holds up another. */
static bool run(Request *request, Error *err) {
    const Route *route = request->route;
    const char *organization = request->who.user.organization;
    const char *lane =
        arena_printf(&request->arena, "%s %s", organization ? organization : route->path,
                     !route->is_slow                    ? "quick"
                     : text_equal(route->method, "GET") ? "reads"
                                                        : "changes");
    if (route->access == ACCESS_OPEN && !route->is_slow && strchr(route->reply, '/') != NULL)
        return route->handle(request, err);
    if (!enter_lane(request, lane, route->is_slow, err))
        return false;
    request->stop = caller_serve(request->caller, route->is_endless ? 0
                                                  : route->is_slow  ? SLOW_MS
                                                                    : QUICK_MS);
    bool is_handled = request_enter(request, organization, request->who.actor, err) &&
                      route->handle(request, err);
    leave_lane(request, lane);
    return is_handled;
}

static bool dispatch(Request *request, Error *err) {
    Buffer methods = {0};
    const Route *route = request->route = find_route(request, &methods);
    const char *allowed = buffer_finish(&methods, &request->arena);
    Access access = route                               ? route->access
                    : text_after(request->path, "/v1/") ? ACCESS_READ
                                                        : ACCESS_OPEN;
    if (!access_check_origin(request, err) || !admit(request, access, err))
        return false;
    if (route == NULL && allowed[0] == '\0') {
        error_set(err, ERR_MISSING, "there is no such route");
        return error_hint(err, "/v1/openapi.json lists them.");
    }
    if (route == NULL) {
        request_add_header(request, "Allow", allowed);
        error_set(err, ERR_USAGE, "this route takes %s", allowed);
        return request_refuse(request, 405, "method_not_allowed");
    }
    for (size_t i = 0; i < request->argument_count; i++)
        if (!request_decode(request, request->arguments[i], &request->arguments[i], err))
            return false;
    return request_read_input(request, err) && run(request, err);
}

static int add_bytes(const char *bytes, size_t size_bytes, void *buffer) {
    buffer_add(buffer, bytes, size_bytes);
    return 0;
}

static void render(Request *request) {
    buffer_clear(&request->raw);
    json_dump_callback(request->reply, add_bytes, &request->raw,
                       JSON_COMPACT | JSON_REAL_PRECISION(15));
    buffer_add_char(&request->raw, '\n');
    request->media_type = NULL;
}

void api_answer_error(Request *request, Error *err) {
    static const struct {
        ErrorCode error;
        int status;
        const char *code;
    } ANSWERS[] = {{ERR_USAGE, 400, "bad_request"}, {ERR_DENIED, 403, "denied"},
                   {ERR_MISSING, 404, "not_found"}, {ERR_CONFLICT, 409, "conflict"},
                   {ERR_CONFIG, 422, "refused"},    {ERR_DATA, 422, "refused"},
                   {ERR_NONE, 503, "unavailable"}};
    size_t i = 0;
    while (ANSWERS[i].error != ERR_NONE && ANSWERS[i].error != err->code)
        i++;
    if (request->code == NULL)
        request_refuse(request, ANSWERS[i].status, ANSWERS[i].code);
    if (request->reply == NULL)
        request->reply = json_object();
    text_make_printable(err->message);
    text_make_printable(err->hint);
    json_object_set_new(
        request->reply, "error",
        json_pack("{ss ss ss}", "code", request->code, "message", err->message, "hint", err->hint));
    render(request);
}

void api_answer(Request *request) {
    Error err = {ERR_TRANSIENT, "the answer has text that is not UTF-8"};
    if (!dispatch(request, &err))
        api_answer_error(request, &err);
    else if (request->reply != NULL)
        render(request);
}
