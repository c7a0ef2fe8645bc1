#include "base/text.h"
#include "store/accounts/accounts.h"
#include "store/audit.h"

enum { MAX_EMAIL_BYTES = 254 };

static const char *const RANKS[] = {"viewer", "editor", "admin"};

const char *rank_name(Rank rank) {
    return RANKS[rank];
}

Rank rank_of_name(const char *name) {
    return text_equal(name, RANKS[RANK_ADMIN])    ? RANK_ADMIN
           : text_equal(name, RANKS[RANK_EDITOR]) ? RANK_EDITOR
                                                  : RANK_VIEWER;
}

static const char *lowered(Arena *arena, const char *text) {
    char *lower = arena_strdup(arena, text);
    text_make_lower(lower);
    return lower;
}

bool user_check_email(Arena *arena, const char *given, const char **email, Error *err) {
    const char *at = strchr(given, '@');
    *email = lowered(arena, given);
    return (text_is_name(given, MAX_EMAIL_BYTES) && at != NULL && at > given && at[1] != '\0' &&
            strpbrk(given, " :") == NULL) ||
           error_set(err, ERR_USAGE, "an email address has the form name@example.com");
}

bool user_look_up(Store *root, Arena *arena, const char *name, User *user, Error *err) {
    Rows rows;
    *user = (User){0};
    if (!store_query(root, arena,
                     "SELECT id, organization, email, role, password_hash, sealed_totp, "
                     "sealed_next_totp FROM x_users WHERE id = $1 OR email = $1",
                     PARAMS(param_text(lowered(arena, name))), &rows, err))
        return false;
    if (rows.count > 0)
        *user = (User){rows_text(&rows, 0, 0), rows_text(&rows, 0, 1),
                       rows_text(&rows, 0, 2), rank_of_name(rows_text(&rows, 0, 3)),
                       rows_text(&rows, 0, 4), rows_text(&rows, 0, 5),
                       rows_text(&rows, 0, 6)};
    return true;
}

bool user_find(const Accounts *accounts, const char *name, User *user, Error *err) {
    return user_look_up(accounts->root, accounts->arena, name, user, err) &&
           ((user->id != NULL && text_equal(user->organization, accounts->own->organization)) ||
            error_set(err, ERR_MISSING, "the organization %s has no such user",
                      accounts->own->organization));
}

json_t *users_list(const Accounts *accounts, Error *err) {
    return store_list(accounts->root,
                      "SELECT id, email, role, sealed_totp <> '', created_at_ms FROM x_users WHERE "
                      "organization = $1 ORDER BY email",
                      PARAMS(param_text(accounts->own->organization)),
                      "id email role has_mfa:b created_at:t", err);
}

bool users_take_turn(Db *db, const char *organization, Error *err) {
    return db_exec(db, "UPDATE x_organizations SET location = location WHERE id = $1",
                   PARAMS(param_text(organization)), err);
}

/* Part of a transaction that is about to take from the user any rank of admin. */
static bool keep_an_admin(const Accounts *accounts, const User *user, Error *err) {
    Db *db = &accounts->root->db;
    Rows admins;
    if (!users_take_turn(db, user->organization, err) ||
        !db_query(db, accounts->arena,
                  "SELECT id FROM x_users WHERE organization = $1 AND role = 'admin'",
                  PARAMS(param_text(user->organization)), &admins, err))
        return false;
    if (admins.count != 1 || !text_equal(rows_text(&admins, 0, 0), user->id))
        return db_exec(db, "DELETE FROM x_invitations WHERE invited_by = $1",
                       PARAMS(param_text(user->id)), err);
    error_set(err, ERR_CONFLICT, "%s is the only admin", user->email);
    return error_hint(err, "Make another user an admin first.");
}

bool user_set_rank(const Accounts *accounts, const User *user, Rank rank, Error *err) {
    Store *root = accounts->root;
    return store_begin(root, err) &&
           store_end(root,
                     (rank == RANK_ADMIN || keep_an_admin(accounts, user, err)) &&
                         db_exec(&root->db, "UPDATE x_users SET role = $2 WHERE id = $1",
                                 PARAMS(param_text(user->id), param_text(rank_name(rank))), err),
                     err) &&
           audit_add(accounts->own, "user.role", user->email, rank_name(rank), err);
}

bool user_remove(const Accounts *accounts, const User *user, Error *err) {
    Store *root = accounts->root;
    return store_begin(root, err) &&
           store_end(root,
                     keep_an_admin(accounts, user, err) &&
                         db_exec(&root->db, "DELETE FROM x_users WHERE id = $1",
                                 PARAMS(param_text(user->id)), err),
                     err) &&
           audit_add(accounts->own, "user.remove", user->email, "", err);
}
