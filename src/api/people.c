/* An organization's tokens, users, projects and audit log. */
#include "api/route.h"
#include "base/text.h"
#include "store/audit.h"
#include "store/organizations.h"

/* An admin sees everyone's. */
static const char *owner_of_tokens(const Request *request) {
    return request->who.user.rank == RANK_ADMIN && request->who.passed_totp ? NULL
                                                                            : request->who.user.id;
}

static bool list_tokens(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    return request_reply_list(request, tokens_list(&accounts, owner_of_tokens(request), err));
}

static bool create_token(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    NewToken token = {config_text(&request->body, "name"),
                      text_equal(config_text(&request->body, "scope"), SCOPE_WRITE),
                      config_duration_ms(&request->body, "expires"), request->who.user.id};
    const char *id, *secret;
    request->status = 201;
    return (!token.may_write || access_check(request, ACCESS_WRITE, err)) &&
           token_create(&accounts, &token, &id, &secret, err) &&
           request_reply(request, json_pack("{ss ss}", "id", id, "token", secret));
}

static bool revoke_token(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    return token_revoke(&accounts, owner_of_tokens(request), request->arguments[0], err) &&
           request_done(request);
}

static bool list_users(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    return request_reply_list(request, users_list(&accounts, err));
}

static bool reply_with_link(Request *request, Invitation invitation, Error *err) {
    Accounts accounts = request_accounts(request);
    const char *secret;
    invitation.invited_by = request->who.user.id;
    return invitation_create(&accounts, &invitation, &secret, err) &&
           request_reply(request, json_pack("{ss+}", "path", INVITATION_PATH, secret));
}

static bool invite_user(Request *request, Error *err) {
    return reply_with_link(request,
                           (Invitation){.email = config_text(&request->body, "email"),
                                        .rank = rank_of_name(config_text(&request->body, "role"))},
                           err);
}

static bool reset_user(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    User user;
    return user_find(&accounts, request->arguments[0], &user, err) &&
           reply_with_link(request,
                           (Invitation){.email = user.email, .rank = user.rank, .user_id = user.id},
                           err);
}

static bool change_role(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    User user;
    return user_find(&accounts, request->arguments[0], &user, err) &&
           user_set_rank(&accounts, &user, rank_of_name(config_text(&request->body, "role")),
                         err) &&
           request_done(request);
}

static bool remove_user(Request *request, Error *err) {
    Accounts accounts = request_accounts(request);
    User user;
    return user_find(&accounts, request->arguments[0], &user, err) &&
           user_remove(&accounts, &user, err) && request_done(request);
}

static bool list_projects(Request *request, Error *err) {
    return request_reply_list(request, projects_list(request->store, err));
}

static bool add_project(Request *request, Error *err) {
    request->status = 201;
    return project_add(request->store, config_text(&request->body, "id"), err) &&
           request_done(request);
}

static bool remove_project(Request *request, Error *err) {
    return project_remove(request->store, request->arguments[0], err) && request_done(request);
}

static bool list_audit(Request *request, Error *err) {
    int64_t before = INT64_MAX;
    if (!request_read_after(request, &before, err))
        return false;
    return request_reply_page(
        request, audit_list(request->store, before, config_int(&request->query, "limit") + 1, err),
        "id");
}

#define ROLE_OPTION                                                                                \
    {                                                                                              \
        "role", OPTION_CHOICE, RANK_NAMES, NULL,                                                   \
            "An editor changes pipelines, and an admin users too", .is_required = true             \
    }

static const Option TOKEN[] = {
    REQUIRED_TEXT("name", "What it is for"),
    {"scope", OPTION_CHOICE, SCOPE_READ "|" SCOPE_WRITE, NULL, "To write includes to read",
     .is_required = true},
    {"expires", OPTION_DURATION, "TIME", NULL, "How long it lasts, such as 90d", 1000,
     3650 * 86400000L},
    {0},
};
static const Option INVITATION[] = {
    REQUIRED_TEXT("email", "The new user's address"), ROLE_OPTION, {0}};
static const Option ROLE[] = {ROLE_OPTION, {0}};
static const Option PROJECT[] = {REQUIRED_TEXT("id", "Letters, digits, _ and -"), {0}};

const Route routes_of_people[] = {
    {"GET", "/v1/tokens", ACCESS_LOGIN, list_tokens, "listTokens",
     "The caller's tokens; for an admin, everyone's", "{items:[Token]}"},
    {"POST", "/v1/tokens", ACCESS_MFA, create_token, "createToken",
     "Makes a token, which is shown only here", "{id:text token:text}", .body = TOKEN,
     .creates = true},
    {"DELETE", "/v1/tokens/{id}", ACCESS_LOGIN, revoke_token, "revokeToken", "Revokes a token",
     "Done"},
    {"GET", "/v1/users", ACCESS_ADMIN, list_users, "listUsers", "The organization's users",
     "{items:[User]}"},
    {"POST", "/v1/users", ACCESS_ADMIN, invite_user, "inviteUser",
     "A one-time link by which a user joins", "Link", .body = INVITATION},
    {"PUT", "/v1/users/{id}/role", ACCESS_ADMIN, change_role, "changeRole", "Changes a user's role",
     "Done", .body = ROLE},
    {"POST", "/v1/users/{id}/reset", ACCESS_ADMIN, reset_user, "resetUser",
     "A one-time link that sets a new password, and ends the second factor", "Link"},
    {"DELETE", "/v1/users/{id}", ACCESS_ADMIN, remove_user, "removeUser",
     "Removes a user, with their logins and tokens", "Done"},
    {"GET", "/v1/projects", ACCESS_READ, list_projects, "listProjects",
     "The organization's projects", "{items:[{id:text pipeline_count:int connection_count:int}]}"},
    {"POST", "/v1/projects", ACCESS_ADMIN, add_project, "addProject", "Adds a project", "Done",
     .body = PROJECT, .creates = true},
    {"DELETE", "/v1/projects/{id}", ACCESS_ADMIN, remove_project, "removeProject",
     "Removes an empty project", "Done"},
    {"GET", "/v1/audit", ACCESS_READ, list_audit, "listAudit",
     "Who has changed what, the latest first", "{items:[AuditEntry] next:text?}",
     request_page_options},
    {0},
};
