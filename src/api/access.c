/* Who has sent a request, from which page, and whether they may. */
#include <arpa/inet.h>
#include <sodium.h>
#include <strings.h>

#include "api/route.h"
#include "base/text.h"
#include "store/secret.h"

static bool is_safe(const Request *request) {
    return text_equal(request->method, "GET");
}

/* A stranger's page can point a name of theirs at us, but can do so with no bare address. */
static bool is_known_host(Request *request, const char *host) {
    size_t bracket = host[0] == '[';
    char *name = arena_text(&request->arena,
                            (Slice){host + bracket, strcspn(host + bracket, bracket ? "]" : ":")});
    struct in6_addr ignored;
    text_make_lower(name);
    return inet_pton(bracket ? AF_INET6 : AF_INET, name, &ignored) == 1 ||
           json_object_get(request->site->hosts, name) != NULL;
}

bool access_check_origin(Request *request, Error *err) {
    const char *host = request_header(request, "Host"), *origin = request_header(request, "Origin");
    const char *authority = strstr(origin, "://");
    if (!text_equal(request->path, "/healthz") && !is_known_host(request, host)) {
        error_set(err, ERR_DENIED, "this server does not answer to the name in the Host header");
        error_hint(err, "If that name is its own, start tailrace serve with --host NAME.");
        return request_refuse(request, 403, "unknown_host");
    }
    if (is_safe(request) || origin[0] == '\0' ||
        (authority != NULL && strcasecmp(authority + strlen("://"), host) == 0))
        return true;
    error_set(err, ERR_DENIED, "this request comes from another site's page");
    error_hint(err, "A proxy must pass the Host header on as it is.");
    return request_refuse(request, 403, "csrf");
}

bool access_identify(Request *request, Error *err) {
    static const char BEARER[] = "Bearer ";
    const char *authorization = request_header(request, "Authorization");
    bool has_token = strncasecmp(authorization, BEARER, strlen(BEARER)) == 0;
    if (!has_token && request->cookie == NULL)
        return true;
    return request_enter(request, NULL, NULL, err) &&
           (has_token
                ? token_find(request->root, &request->arena, authorization + strlen(BEARER),
                             &request->who, err)
                : login_find(request->root, &request->arena, request->cookie, &request->who, err));
}

const char *access_csrf_token(Arena *arena, const char *cookie) {
    return secret_digest(arena, arena_printf(arena, "csrf %s", cookie));
}

static bool bears_csrf_token(Request *request) {
    const char *given = request_header(request, CSRF_HEADER),
               *expected = access_csrf_token(&request->arena, request->cookie);
    return strlen(given) == strlen(expected) &&
           sodium_memcmp(given, expected, strlen(expected)) == 0;
}

static bool refuse(Request *request, const char *code, const char *message, const char *hint,
                   Error *err) {
    error_set(err, ERR_DENIED, "%s", message);
    error_hint(err, "%s", hint);
    return request_refuse(request, 403, code);
}

bool access_check(Request *request, Access access, Error *err) {
    const Principal *who = &request->who;
    if (access == ACCESS_OPEN)
        return true;
    if (who->user.organization == NULL) {
        request_add_header(request, "WWW-Authenticate", "Bearer");
        error_set(err, ERR_DENIED, "this needs a login, or a valid token");
        error_hint(err, "Send Authorization: Bearer TOKEN. tailrace token create makes one.");
        return request_refuse(request, 401, "unauthenticated");
    }
    if (who->session != NULL && !is_safe(request) && !bears_csrf_token(request))
        return refuse(request, "csrf", "a change by a login needs the header " CSRF_HEADER,
                      "GET /v1/session has its value.", err);
    if (access >= ACCESS_LOGIN && who->session == NULL)
        return refuse(request, "login_required", "a token cannot do this",
                      "Log in to the console, or use the command line.", err);
    if (access == ACCESS_WRITE && !who->has_write_scope)
        return refuse(request, "scope_required", "this needs the permission " SCOPE_WRITE,
                      "Editors and admins have it, and the tokens that they give it.", err);
    if (access == ACCESS_ADMIN && who->user.rank != RANK_ADMIN)
        return refuse(request, "admin_required", "only an admin can do this", "", err);
    return access == ACCESS_READ || access == ACCESS_LOGIN || who->passed_totp ||
           refuse(request, "mfa_required",
                  "this needs a login that has passed two-factor authentication",
                  "Set that up under Account in the console.", err);
}
