/* One-time links, by which a user is added, or let in again. */
#include "base/clock.h"
#include "base/text.h"
#include "store/accounts/accounts.h"
#include "store/audit.h"
#include "store/secret.h"

enum { ID_BYTES = 8, SECRET_BYTES = 24, LIFETIME_MS = 72 * 3600 * 1000 };

#define COLUMNS "organization, email, role, user_id"
#define IS_LIVE                                                                                    \
    " WHERE hash = $1 AND expires_at_ms > $2 AND (email <> '' OR NOT EXISTS (SELECT 1 FROM "       \
    "x_users))"

bool users_exist(Store *root, bool *exist, Error *err) {
    Arena arena = {0};
    Rows rows = {0};
    bool asked = store_query(root, &arena, "SELECT 1 FROM x_users LIMIT 1", NO_PARAMS, &rows, err);
    *exist = rows.count > 0;
    arena_free(&arena);
    return asked;
}

/* It replaces any earlier one for that address. */
static bool put(Store *root, Arena *arena, const Invitation *invitation, const char **secret,
                Error *err) {
    Param organization = param_text(invitation->organization),
          email = param_text(invitation->email);
    *secret = secret_random_id(arena, SECRET_BYTES);
    return store_query(root, NULL,
                       "DELETE FROM x_invitations WHERE expires_at_ms < $1 OR (organization = $2 "
                       "AND email = $3 AND email <> '')",
                       PARAMS(param_int(clock_wall_ms()), organization, email), NULL, err) &&
           store_query(root, NULL, "INSERT INTO x_invitations VALUES ($1, $2, $3, $4, $5, $6, $7)",
                       PARAMS(param_text(secret_digest(arena, *secret)), organization, email,
                              param_text(rank_name(invitation->rank)),
                              param_text(invitation->user_id), param_text(invitation->invited_by),
                              param_int(clock_wall_ms() + LIFETIME_MS)),
                       NULL, err);
}

bool invitation_create(const Accounts *accounts, const Invitation *invitation, const char **secret,
                       Error *err) {
    Invitation checked = *invitation;
    User known;
    checked.organization = accounts->own->organization;
    if (!user_check_email(accounts->arena, invitation->email, &checked.email, err) ||
        !user_look_up(accounts->root, accounts->arena, checked.email, &known, err))
        return false;
    if (invitation->user_id == NULL && known.id != NULL &&
        text_equal(known.organization, checked.organization))
        return error_set(err, ERR_CONFLICT, "%s is a user already", checked.email);
    return put(accounts->root, accounts->arena, &checked, secret, err) &&
           audit_add(accounts->own, invitation->user_id ? "user.reset" : "user.invite",
                     checked.email, rank_name(checked.rank), err);
}

bool invitation_create_first(Store *root, Arena *arena, const char **secret, Error *err) {
    bool exist;
    *secret = NULL;
    return users_exist(root, &exist, err) &&
           (exist || put(root, arena, &(Invitation){STORE_DEFAULT, "", RANK_ADMIN}, secret, err));
}

static Invitation invitation_of(const Rows *rows) {
    return (Invitation){rows_cell(rows, 0, 0).data, rows_text(rows, 0, 1),
                        rank_of_name(rows_text(rows, 0, 2)), rows_cell(rows, 0, 3).data};
}

bool invitation_find(Store *root, Arena *arena, const char *secret, Invitation *invitation,
                     Error *err) {
    Rows rows = {0};
    bool asked = store_query(
        root, arena, "SELECT " COLUMNS " FROM x_invitations" IS_LIVE,
        PARAMS(param_text(secret_digest(arena, secret)), param_int(clock_wall_ms())), &rows, err);
    *invitation = invitation_of(&rows);
    return asked;
}

static bool refuse_link(Error *err) {
    error_set(err, ERR_MISSING, "this link has been used, or is too old");
    return error_hint(err, "Ask an admin for another.");
}

static bool reset(Store *root, const User *user, Error *err) {
    Params id = PARAMS(param_text(user->id));
    return db_exec(&root->db,
                   "UPDATE x_users SET password_hash = $2, sealed_totp = '', sealed_next_totp = '' "
                   "WHERE id = $1",
                   PARAMS(param_text(user->id), param_text(user->password_hash)), err) &&
           db_exec(&root->db, "DELETE FROM x_recovery_codes WHERE user_id = $1", id, err) &&
           db_exec(&root->db, "DELETE FROM x_invitations WHERE invited_by = $1", id, err) &&
           db_exec(&root->db, "DELETE FROM x_tokens WHERE user_id = $1", id, err) &&
           logins_end_others(root, user, "", err);
}

static bool use_up(Store *root, Arena *arena, const char *secret, User *user, Error *err) {
    Db *db = &root->db;
    Rows rows;
    if (!users_take_turn(db, user->organization, err) ||
        !db_query(db, arena, "DELETE FROM x_invitations" IS_LIVE " RETURNING " COLUMNS,
                  PARAMS(param_text(secret_digest(arena, secret)), param_int(clock_wall_ms())),
                  &rows, err))
        return false;
    if (rows.count == 0)
        return refuse_link(err);
    Invitation invitation = invitation_of(&rows);
    user->id = invitation.user_id ? invitation.user_id : secret_random_id(arena, ID_BYTES);
    if (invitation.user_id != NULL)
        return reset(root, user, err);
    return db_query(
               db, arena,
               "INSERT INTO x_users (id, organization, email, role, password_hash, created_at_ms) "
               "VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING RETURNING 1",
               PARAMS(param_text(user->id), param_text(user->organization), param_text(user->email),
                      param_text(rank_name(user->rank)), param_text(user->password_hash),
                      param_int(clock_wall_ms())),
               &rows, err) &&
           (rows.count > 0 || error_set(err, ERR_CONFLICT,
                                        "that email address cannot be used for another account")) &&
           db_exec(db, "DELETE FROM x_invitations WHERE email = ''", NO_PARAMS, err);
}

bool invitation_accept(Store *root, Arena *arena, const char *secret, const char *email,
                       const char *password, User *user, Error *err) {
    Invitation invitation;
    if (!invitation_find(root, arena, secret, &invitation, err))
        return false;
    if (invitation.organization == NULL)
        return refuse_link(err);
    *user = (User){.organization = invitation.organization,
                   .rank = invitation.rank,
                   .sealed_totp = "",
                   .sealed_next_totp = ""};
    return user_check_email(arena, invitation.email[0] ? invitation.email : email, &user->email,
                            err) &&
           password_hash(arena, password, &user->password_hash, err) && store_begin(root, err) &&
           store_end(root, use_up(root, arena, secret, user, err), err);
}
