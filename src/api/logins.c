/* Logging in and out, and what users do to their own accounts. */
#include <qrencode.h>

#include "api/route.h"

#include "base/text.h"
#include "base/url.h"
#include "store/audit.h"
#include "store/organizations.h"

/* Wrong tries in a quarter of an hour. A stranger must not be able to lock a user out cheaply, so
 * an account's own limit on passwords is high; one on codes is reached only with the password. */
enum { TRIES = 5, TRIES_PER_CLIENT = 30, TRIES_PER_ACCOUNT = 100 };

typedef struct {
    struct {
        const char *subject;
        int64_t most;
    } limits[3]; /* those that are not used have no subject */
} Attempt;

static Attempt attempt_of(Request *request, const char *what, const User *user) {
    return (Attempt){{{arena_printf(&request->arena, "%s %s", what, user->id), TRIES}}};
}

static void forgive(Request *request, const Attempt *attempt, size_t count) {
    for (size_t i = 0; i < count && attempt->limits[i].subject != NULL; i++)
        site_forgive(request->site, attempt->limits[i].subject);
}

static void forgive_all(Request *request, const Attempt *attempt) {
    forgive(request, attempt, COUNT_OF(attempt->limits));
}

static bool begin_attempt(Request *request, const Attempt *attempt, Error *err) {
    for (size_t i = 0; i < COUNT_OF(attempt->limits) && attempt->limits[i].subject != NULL; i++) {
        int64_t wait_seconds =
            site_attempt(request->site, attempt->limits[i].subject, attempt->limits[i].most);
        if (wait_seconds == 0)
            continue;
        forgive(request, attempt, i);
        request_add_header(request, "Retry-After",
                           arena_printf(&request->arena, "%d", (int)wait_seconds));
        error_set(err, ERR_DENIED, "there have been too many wrong tries");
        error_hint(err, "Try again in %s.", text_duration((double)wait_seconds).text);
        return request_refuse(request, 429, "rate_limited");
    }
    return true;
}

static void set_cookie(Request *request, const char *secret) {
    bool is_secure =
        request->site->is_secure || text_after(request_header(request, "Origin"), "https:") != NULL;
    request_add_header(
        request, "Set-Cookie",
        arena_printf(&request->arena,
                     SESSION_COOKIE "=%s; Path=/; Max-Age=%d; HttpOnly; SameSite=Strict%s", secret,
                     secret[0] ? SESSION_SECONDS : 0, is_secure ? "; Secure" : ""));
}

static bool let_in(Request *request, const User *user, bool passed_totp, const char *action,
                   Error *err) {
    const char *secret;
    if (!request_enter(request, user->organization, user->email, err) ||
        !login_begin(request->root, &request->arena, user, passed_totp, &secret, err) ||
        !audit_add(request->store, action, user->email, "", err))
        return false;
    set_cookie(request, secret);
    return request_reply(request, json_pack("{sb sb}", "logged_in", true, "needs_code", false));
}

static bool refuse_login(Request *request, const char *message, Error *err) {
    error_set(err, ERR_DENIED, "%s", message);
    return request_refuse(request, 401, "unauthenticated");
}

/* It counts alike whether or not there is such a user. */
static bool check_password(Request *request, User *user, Error *err) {
    const char *email;
    if (!user_check_email(&request->arena, config_text(&request->body, "email"), &email, err) ||
        !user_look_up(request->root, &request->arena, email, user, err))
        return false;
    Attempt attempt = {{{request->client, TRIES_PER_CLIENT},
                        {arena_printf(&request->arena, "%s %s", request->client, email), TRIES},
                        {email, TRIES_PER_ACCOUNT}}};
    if (!begin_attempt(request, &attempt, err))
        return false;
    if (!password_matches(user, config_text(&request->body, "password")))
        return refuse_login(request, "the email address or the password is wrong", err);
    forgive_all(request, &attempt);
    return true;
}

static bool log_in(Request *request, Error *err) {
    const char *code = config_text(&request->body, "code");
    User user;
    bool passed;
    if (!check_password(request, &user, err))
        return false;
    if (user.sealed_totp[0] == '\0')
        return let_in(request, &user, false, "user.login", err);
    if (code[0] == '\0')
        return request_reply(request, json_pack("{sb sb}", "logged_in", false, "needs_code", true));
    Attempt attempt = attempt_of(request, "code", &user);
    if (!begin_attempt(request, &attempt, err) ||
        !factor_check(request->root, &request->arena, &user, code, &passed, err))
        return false;
    if (!passed)
        return refuse_login(request, "that code is wrong, or has been used", err);
    forgive_all(request, &attempt);
    return let_in(request, &user, true, "user.login", err);
}

static bool get_status(Request *request, Error *err) {
    bool exist;
    return access_identify(request, err) && users_exist(request->root, &exist, err) &&
           request_reply(request, json_pack("{sb sb}", "has_users", exist, "logged_in",
                                            request->who.user.organization != NULL));
}

static bool describe_link(Request *request, Error *err) {
    Invitation link;
    return invitation_find(request->root, &request->arena, config_text(&request->body, "secret"),
                           &link, err) &&
           request_reply(request,
                         json_pack("{ss ss? ss}", "purpose",
                                   link.organization == NULL ? "none"
                                   : link.user_id            ? "reset"
                                   : link.email[0]           ? "join"
                                                             : "first",
                                   "organization", link.organization, "email", link.email));
}

static bool accept_link(Request *request, Error *err) {
    const Config *body = &request->body;
    User user;
    return invitation_accept(request->root, &request->arena, config_text(body, "secret"),
                             config_text(body, "email"), config_text(body, "password"), &user,
                             err) &&
           let_in(request, &user, false, "user.join", err);
}

static bool get_session(Request *request, Error *err) {
    const Principal *who = &request->who;
    json_t *organization = organization_describe(request->store, err);
    json_t *user =
        organization && who->session
            ? json_pack("{ss ss ss sb}", "id", who->user.id, "email", who->user.email, "role",
                        rank_name(who->user.rank), "has_mfa", who->user.sealed_totp[0] != '\0')
            : NULL;
    return organization != NULL &&
           request_reply(
               request,
               json_pack("{so? so s[ss*] sb ss?}", "user", user, "organization", organization,
                         "scopes", SCOPE_READ, who->has_write_scope ? SCOPE_WRITE : NULL,
                         "passed_mfa", who->passed_totp, "csrf_token",
                         who->session ? access_csrf_token(&request->arena, request->cookie)
                                      : NULL));
}

static bool log_out(Request *request, Error *err) {
    set_cookie(request, "");
    return login_end(request->root, &request->who, err) && request_done(request);
}

static bool change_password(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    Attempt attempt = attempt_of(request, "password", &request->who.user);
    if (!begin_attempt(request, &attempt, err))
        return false;
    if (!password_matches(&request->who.user, config_text(&request->body, "password")))
        return error_set(err, ERR_DENIED, "the present password is wrong");
    forgive_all(request, &attempt);
    return password_change(&accounts, &request->who, config_text(&request->body, "new_password"),
                           err) &&
           request_done(request);
}

static json_t *draw_code(Arena *arena, const char *text) {
    QRcode *code = QRcode_encodeString8bit(text, 0, QR_ECLEVEL_M);
    json_t *rows = json_array();
    for (int y = 0; code != NULL && y < code->width; y++) {
        char *row = arena_zeroed(arena, (size_t)code->width + 1);
        for (int x = 0; x < code->width; x++)
            row[x] = code->data[y * code->width + x] & 1 ? '1' : '0';
        json_array_append_new(rows, json_string(row));
    }
    QRcode_free(code);
    return rows;
}

static bool offer_factor(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    const char *key;
    Buffer text = {0};
    if (!factor_offer(&accounts, &request->who, &key, err))
        return false;
    buffer_add_text(&text, "otpauth://totp/Tailrace:");
    url_encode(&text, request->who.user.email);
    buffer_printf(&text, "?secret=%s&issuer=Tailrace", key);
    const char *uri = buffer_finish(&text, &request->arena);
    return request_reply(request, json_pack("{ss ss so}", "key", key, "uri", uri, "qr_rows",
                                            draw_code(&request->arena, uri)));
}

static bool confirm_factor(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    Attempt attempt = attempt_of(request, "key", &request->who.user);
    json_t *codes =
        begin_attempt(request, &attempt, err)
            ? factor_confirm(&accounts, &request->who, config_text(&request->body, "code"), err)
            : NULL;
    if (codes != NULL)
        forgive_all(request, &attempt);
    return codes != NULL && request_reply(request, json_pack("{so}", "recovery_codes", codes));
}

#define SECRET_OPTION REQUIRED_TEXT("secret", "The last part of the link")

static const Option LOGIN[] = {REQUIRED_TEXT("email", "The user's address"),
                               REQUIRED_TEXT("password", "The user's password"),
                               {"code", OPTION_TEXT, "TEXT", NULL,
                                "A TOTP code or a recovery code, if the user has set those up"},
                               {0}};
static const Option LINK[] = {SECRET_OPTION, {0}};
static const Option ACCEPTANCE[] = {
    SECRET_OPTION,
    {"email", OPTION_TEXT, "TEXT", NULL, "That of the first account"},
    REQUIRED_TEXT("password", "At least 12 characters"),
    {0}};
static const Option PASSWORDS[] = {REQUIRED_TEXT("password", "The present one"),
                                   REQUIRED_TEXT("new_password", "At least 12 characters"),
                                   {0}};
static const Option CODE[] = {REQUIRED_TEXT("code", "The present code of the new key"), {0}};

const Route routes_of_logins[] = {
    {"GET", "/auth/status", ACCESS_OPEN, get_status, "getAuthStatus",
     "Whether there is any user, and whether the caller is known",
     "{has_users:bool logged_in:bool}"},
    {"POST", "/auth/login", ACCESS_OPEN, log_in, "logIn",
     "Sets the session's cookie, or asks for a code", "Login", .body = LOGIN, .is_slow = true},
    {"POST", "/auth/link", ACCESS_OPEN, describe_link, "describeLink",
     "What a one-time link is for",
     "{purpose:(first|join|reset|none) organization:text? email:text}", .body = LINK},
    {"POST", "/auth/accept", ACCESS_OPEN, accept_link, "acceptLink",
     "Uses a one-time link up, and logs in", "Login", .body = ACCEPTANCE, .is_slow = true},
    {"GET", "/v1/session", ACCESS_READ, get_session, "getSession",
     "Who the caller is, and what they may do", "Session"},
    {"DELETE", "/v1/session", ACCESS_LOGIN, log_out, "logOut", "Ends this login", "Done"},
    {"PUT", "/v1/account/password", ACCESS_LOGIN, change_password, "changePassword",
     "Changes the password, and ends the user's other logins", "Done", .body = PASSWORDS,
     .is_slow = true},
    {"POST", "/v1/account/mfa", ACCESS_LOGIN, offer_factor, "offerMfa",
     "A new TOTP key, which counts once it is confirmed", "{key:text uri:text qr_rows:[text]}"},
    {"POST", "/v1/account/mfa/confirm", ACCESS_LOGIN, confirm_factor, "confirmMfa",
     "Takes the new key, and gives recovery codes", "{recovery_codes:[text]}", .body = CODE},
    {0},
};
