/* user, org and token. Whoever can open the store is the operator, and needs no login. */
#include "store/accounts/accounts.h"

#include <stdio.h>

#include "base/json.h"
#include "base/log.h"
#include "cli/command.h"
#include "store/audit.h"
#include "store/organizations.h"

static bool open_accounts(Invocation *call, Accounts *accounts, Error *err) {
    bool opened = invocation_open_store(call, err);
    *accounts = (Accounts){invocation_root(call), call->store, &call->arena};
    return opened;
}

static const char *setting(const Invocation *call, const char *name) {
    return config_text(&(Config){call->options, call->values}, name);
}

static bool invite(Invocation *call, const Accounts *accounts, const Invitation *invitation,
                   Error *err) {
    char password[2048] = "";
    const char *secret;
    User user;
    if (!invitation_create(accounts, invitation, &secret, err))
        return false;
    if (!invocation_has(call, "password_stdin")) {
        log_info("this link sets the password of %s. It works once, within three days",
                 invitation->email);
        printf("%s" INVITATION_PATH "%s\n", setting(call, "url"), secret);
        return true;
    }
    if (fgets(password, sizeof password, stdin) != NULL)
        password[strcspn(password, "\r\n")] = '\0';
    return invitation_accept(accounts->root, &call->arena, secret, "", password, &user, err) &&
           audit_add(accounts->own, "user.password", user.email, "", err);
}

static bool run_user(Invocation *call, Error *err) {
    static const char *const MEMBERS[] = {"email", "role", "has_mfa", "created_at", NULL};
    bool lists = invocation_verb_is(call, "list", 0, 0),
         adds = invocation_verb_is(call, "add", 1, 1),
         resets = invocation_verb_is(call, "reset", 1, 1),
         removes = invocation_verb_is(call, "remove", 1, 1),
         ranks = invocation_verb_is(call, "role", 2, 2);
    Accounts accounts;
    User user;
    if (!lists && !adds && !resets && !removes && !ranks)
        return invocation_refuse_form(call, err);
    if (ranks &&
        !option_parse(option_find(call->options, "role"), call->operands[2], call->values, err))
        return error_wrap(err, "role");
    if (!open_accounts(call, &accounts, err))
        return false;
    Rank rank = rank_of_name(setting(call, "role"));
    if (lists)
        return cli_print_list(call, users_list(&accounts, err), MEMBERS);
    if (adds)
        return invite(call, &accounts, &(Invitation){.email = call->operands[1], .rank = rank},
                      err);
    return user_find(&accounts, call->operands[1], &user, err) &&
           (resets
                ? invite(call, &accounts,
                         &(Invitation){.email = user.email, .rank = user.rank, .user_id = user.id},
                         err)
            : removes ? user_remove(&accounts, &user, err)
                      : user_set_rank(&accounts, &user, rank, err));
}

static json_t *list_organizations(Invocation *call, Store *root, Error *err) {
    const char **ids;
    size_t count;
    json_t *list = organizations_list(root, &call->arena, &ids, &count, err) ? json_array() : NULL;
    for (size_t i = 0; list != NULL && i < count; i++) {
        Store *store = organization_open(root, ids[i], err);
        if (store == NULL || json_array_append_new(list, organization_describe(store, err)) != 0) {
            json_decref(list);
            list = NULL;
        }
        store_close(store);
    }
    return list;
}

static bool run_org(Invocation *call, Error *err) {
    static const char *const MEMBERS[] = {"id", "plan", "max_pipelines", "pipeline_count", NULL};
    bool lists = invocation_verb_is(call, "list", 0, 0),
         adds = invocation_verb_is(call, "add", 1, 1);
    const char *limit = invocation_text(call, "max_pipelines");
    int64_t most = PLAN_UNLIMITED;
    if (!lists && !adds && !invocation_verb_is(call, "plan", 1, 1))
        return invocation_refuse_form(call, err);
    if (limit
            ? !text_equal(limit, "unlimited") && (!text_to_int(slice_of(limit), &most) || most < 0)
            : !lists && !adds)
        return error_set(err, ERR_USAGE,
                         "a plan needs --max-pipelines with a number, or unlimited");
    if (!invocation_open_store(call, err))
        return false;
    Store *root = invocation_root(call);
    if (lists)
        return cli_print_list(call, list_organizations(call, root, err), MEMBERS);
    const char *id = call->operands[1];
    Store *store =
        !adds || organization_add(root, id, err) ? organization_open(root, id, err) : NULL;
    bool done = store != NULL && (!adds || audit_add(store, "organization.add", id, "", err)) &&
                organization_set_plan(store, setting(call, "plan"), most, err);
    store_close(store);
    if (done && adds)
        log_info("added %s. Give it an admin with: tailrace --org %s user add EMAIL --role admin",
                 id, id);
    return done;
}

static bool create_token(Invocation *call, const Accounts *accounts, Error *err) {
    NewToken token = {setting(call, "name"),
                      .lifetime_ms =
                          config_duration_ms(&(Config){call->options, call->values}, "expires")};
    const char *id, *secret;
    size_t i;
    json_t *scope;
    json_array_foreach(json_object_get(call->values, "scope"), i, scope) {
        bool writes = text_equal(json_string_value(scope), SCOPE_WRITE);
        if (!writes && !text_equal(json_string_value(scope), SCOPE_READ))
            return error_set(err, ERR_USAGE, "--scope takes " SCOPE_READ " or " SCOPE_WRITE);
        token.may_write |= writes;
    }
    return token_create(accounts, &token, &id, &secret, err) && printf("%s\n", secret) > 0;
}

static bool run_token(Invocation *call, Error *err) {
    static const char *const MEMBERS[] = {"id",         "name",       "scope", "created_by",
                                          "created_at", "expires_at", NULL};
    bool creates = invocation_verb_is(call, "create", 0, 0),
         lists = invocation_verb_is(call, "list", 0, 0);
    Accounts accounts;
    if (!creates && !lists && !invocation_verb_is(call, "revoke", 1, 1))
        return invocation_refuse_form(call, err);
    if (creates && !invocation_has(call, "scope"))
        return error_set(err, ERR_USAGE,
                         "token create needs --scope " SCOPE_READ " or " SCOPE_WRITE);
    return open_accounts(call, &accounts, err) &&
           (creates ? create_token(call, &accounts, err)
            : lists ? cli_print_list(call, tokens_list(&accounts, NULL, err), MEMBERS)
                    : token_revoke(&accounts, NULL, call->operands[1], err));
}

static const Option USER_OPTIONS[] = {
    {"role", OPTION_CHOICE, RANK_NAMES, "viewer",
     "An editor changes pipelines, and an admin users too"},
    {"password_stdin", OPTION_SWITCH, NULL, NULL,
     "Read the password from standard input, rather than print a link"},
    {"url", OPTION_TEXT, "URL", "http://127.0.0.1:7420", "Where the console is, for the link"},
    JSON_OPTION,
    {0},
};

const Command command_user = {
    .name = "user",
    .operands = "add EMAIL | list | role EMAIL ROLE | reset EMAIL | remove EMAIL",
    .fewest_operands = 1,
    .most_operands = 3,
    .summary = "Manage who can log in to the console",
    .details = "add and reset print a one-time link. Using that of reset also ends the user's "
               "second factor,\nsessions and tokens.\n\nExample:\n"
               "  tailrace user add ops@example.com --role admin\n",
    .options = USER_OPTIONS,
    .run = run_user,
};

static const Option ORG_OPTIONS[] = {
    {"max_pipelines", OPTION_TEXT, "N|unlimited", NULL, "How many pipelines its plan allows"},
    {"plan", OPTION_TEXT, "NAME", STORE_DEFAULT, "What that plan is called"},
    JSON_OPTION,
    {0},
};

const Command command_org = {
    .name = "org",
    .operands = "add ID | list | plan ID",
    .fewest_operands = 1,
    .most_operands = 2,
    .summary = "Manage organizations, each with a store of its own, and their plans",
    .details = "Examples:\n  tailrace org add research --max-pipelines 5\n  tailrace org plan "
               "research --max-pipelines unlimited\n"
               "  tailrace --org research status\n",
    .options = ORG_OPTIONS,
    .run = run_org,
};

static const Option TOKEN_OPTIONS[] = {
    {"scope", OPTION_LIST, "SCOPE", NULL, SCOPE_READ ", or " SCOPE_WRITE ", which includes that"},
    {"name", OPTION_TEXT, "NAME", "operator", "What it is for"},
    {"expires", OPTION_DURATION, "TIME", NULL, "How long it lasts (default: until it is revoked)",
     1000, 3650 * 86400000L},
    JSON_OPTION,
    {0},
};

const Command command_token = {
    .name = "token",
    .operands = "create | list | revoke ID",
    .fewest_operands = 1,
    .most_operands = 2,
    .summary = "Manage tokens for the API. create prints only the token, which is not shown again",
    .details =
        "Example:\n  tailrace token create --scope pipelines:read --name grafana --expires 90d\n",
    .options = TOKEN_OPTIONS,
    .run = run_token,
};
