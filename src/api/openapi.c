/* The OpenAPI 3.1 document, made from the routes. */
#include "api/route.h"
#include "api/shapes.h"
#include "base/text.h"
#include "control/documents.h"
#include "lang/replicate.h"
#include "lang/schema.h"

static const char *const ACCESS[][2] = {
    [ACCESS_OPEN] = {"open", "It needs no login."},
    [ACCESS_READ] = {"read", "It needs " SCOPE_READ "."},
    [ACCESS_WRITE] = {"write",
                      "It needs " SCOPE_WRITE ", in a token or in a login that has passed TOTP."},
    [ACCESS_LOGIN] = {"login", "It needs a login, and takes no token."},
    [ACCESS_MFA] = {"mfa", "It needs a login that has passed TOTP, and takes no token."},
    [ACCESS_ADMIN] = {"admin",
                      "It needs an admin's login that has passed TOTP, and takes no token."},
};

/* Also takes the + out of a copy of the path. */
static const char *add_path_parameters(Arena *arena, const char *pattern, json_t *parameters) {
    for (const char *at = pattern; (at = strchr(at, '{')) != NULL; at++)
        json_array_append_new(parameters, json_pack("{ss% ss sb s{ss}}", "name", at + 1,
                                                    strcspn(at + 1, "+}"), "in", "path", "required",
                                                    true, "schema", "type", "string"));
    size_t size = strcspn(pattern, "+");
    return arena_printf(arena, "%.*s%s", (int)size, pattern,
                        pattern + size + (pattern[size] == '+'));
}

static void add_query_parameters(const Route *route, json_t *parameters) {
    json_t *schema = route->query ? schema_of_options(route->query) : NULL;
    for (const Option *option = route->query; option != NULL && option->name != NULL; option++)
        json_array_append_new(
            parameters,
            json_pack("{ss ss sb ss sO}", "name", option->name, "in", "query", "required",
                      option->is_required, "description", option->help, "schema",
                      json_object_get(json_object_get(schema, "properties"), option->name)));
    json_decref(schema);
    if (route->takes_filters)
        json_array_append_new(
            parameters,
            json_pack("{ss ss ss ss sb s{ss s{ss}}}", "name", "filters", "in", "query",
                      "description",
                      "COLUMN=VALUE, or COLUMN[OPERATOR]=VALUE with one of " FILTER_OPERATORS,
                      "style", "form", "explode", true, "schema", "type", "object",
                      "additionalProperties", "type", "string"));
}

static json_t *describe_body(Arena *arena, const Route *route) {
    if (route->body == NULL)
        return NULL;
    json_t *schema = schema_of_options(route->body);
    if (!route->takes_text)
        return json_pack("{s{s{so}}}", "content", "application/json", "schema", schema);
    return json_pack("{sb s{s{s{s[oo{ss s[ss] ss}]}} s{s{ss}}}}", "required", true, "content",
                     "application/json", "schema", "anyOf", schema,
                     schema_of_options(replicate_form(arena)), "type", "object", "required", "name",
                     "nodes", "description", "A blueprint, as tailrace schema describes it",
                     "application/yaml", "schema", "type", "string");
}

static json_t *describe_reply(const char *description, const char *shape) {
    bool is_json = strchr(shape, '/') == NULL;
    return json_pack("{ss s{s{so}}}", "description", description, "content",
                     is_json ? "application/json" : shape, "schema",
                     shape_schema(is_json ? shape : "text"));
}

static json_t *describe_security(Access access) {
    return access == ACCESS_OPEN    ? json_array()
           : access >= ACCESS_LOGIN ? json_pack("[{s[]}]", "login")
                                    : json_pack("[{s[]} {s[s]}]", "login", "token",
                                                access == ACCESS_WRITE ? SCOPE_WRITE : SCOPE_READ);
}

static void add_route(Arena *arena, const Route *route, json_t *paths) {
    json_t *parameters = json_array();
    const char *path = add_path_parameters(arena, route->path, parameters);
    char *method = arena_strdup(arena, route->method);
    text_make_lower(method);
    add_query_parameters(route, parameters);
    if (json_object_get(paths, path) == NULL)
        json_object_set_new(paths, path, json_object());
    json_object_set_new(json_object_get(paths, path), method,
                        json_pack("{ss ss ss ss so so so* s{so so* so}}", "operationId",
                                  route->name, "summary", route->summary, "description",
                                  ACCESS[route->access][1], "x-access", ACCESS[route->access][0],
                                  "security", describe_security(route->access), "parameters",
                                  parameters, "requestBody", describe_body(arena, route),
                                  "responses", "200", describe_reply("Done", route->reply), "201",
                                  route->creates ? describe_reply("Created", route->reply) : NULL,
                                  "default", describe_reply("Refused, or failed", "Error")));
}

static bool get_document(Request *request, Error *err) {
    json_t *paths = json_object();
    (void)err;
    for (const Route *const *table = api_routes; *table != NULL; table++)
        for (const Route *route = *table; route->method != NULL; route++)
            add_route(&request->arena, route, paths);
    json_t *schemes =
        json_pack("{s{ss ss} s{ss ss ss ss}}", "token", "type", "http", "scheme", "bearer", "login",
                  "type", "apiKey", "in", "cookie", "name", SESSION_COOKIE, "description",
                  "Any method but GET also needs the header " CSRF_HEADER ", from /v1/session");
    return request_reply(
        request, json_pack("{ss s{ss ss ss} so s{so so}}", "openapi", "3.1.0", "info", "title",
                           "Tailrace", "version", "1", "description",
                           "Later releases may add routes, and members to replies.", "paths", paths,
                           "components", "schemas", shapes_named(), "securitySchemes", schemes));
}

const Route routes_of_openapi[] = {
    {"GET", "/v1/openapi.json", ACCESS_READ, get_document, "getOpenApi", "This document", "object"},
    {0},
};
