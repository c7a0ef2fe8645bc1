/* From the secret that a request bears to who has sent it. */
#include "base/clock.h"
#include "base/text.h"
#include "store/accounts/accounts.h"
#include "store/secret.h"

enum { SECRET_BYTES = 32 };

/* A password that was changed while this one was checked gives no session. */
bool login_begin(Store *root, Arena *arena, const User *user, bool passed_totp, const char **secret,
                 Error *err) {
    *secret = secret_random_id(arena, SECRET_BYTES);
    return store_query(root, NULL, "DELETE FROM x_sessions WHERE expires_at_ms < $1",
                       PARAMS(param_int(clock_wall_ms())), NULL, err) &&
           store_query(root, NULL,
                       "INSERT INTO x_sessions SELECT $1, id, $3 = 1, CAST($4 AS BIGINT) FROM "
                       "x_users WHERE id = $2 AND password_hash = $5",
                       PARAMS(param_text(secret_digest(arena, *secret)), param_text(user->id),
                              param_int(passed_totp),
                              param_int(clock_wall_ms() + SESSION_SECONDS * 1000L),
                              param_text(user->password_hash)),
                       NULL, err);
}

bool login_find(Store *root, Arena *arena, const char *secret, Principal *who, Error *err) {
    Rows rows;
    *who = (Principal){.session = secret_digest(arena, secret)};
    if (!store_query(
            root, arena,
            "SELECT user_id, passed_totp FROM x_sessions WHERE hash = $1 AND expires_at_ms > $2",
            PARAMS(param_text(who->session), param_int(clock_wall_ms())), &rows, err) ||
        (rows.count > 0 && !user_look_up(root, arena, rows_text(&rows, 0, 0), &who->user, err)))
        return false;
    who->actor = who->user.email;
    who->has_write_scope = who->user.rank >= RANK_EDITOR;
    who->passed_totp = rows_bool(&rows, 0, 1);
    return true;
}

/* A token can do no more than its maker can now. Making it took a second factor, or the operator.
 */
bool token_find(Store *root, Arena *arena, const char *secret, Principal *who, Error *err) {
    enum { ID, NAME, ORGANIZATION, USER, SCOPE };
    Rows rows;
    *who = (Principal){.passed_totp = true};
    if (!store_query(root, arena,
                     "SELECT id, name, organization, user_id, scope FROM x_tokens WHERE hash = $1 "
                     "AND coalesce(expires_at_ms > $2, TRUE)",
                     PARAMS(param_text(secret_digest(arena, secret)), param_int(clock_wall_ms())),
                     &rows, err))
        return false;
    if (rows.count == 0)
        return true;
    bool is_operators = rows_is_null(&rows, 0, USER);
    if (is_operators)
        who->user.organization = rows_text(&rows, 0, ORGANIZATION);
    else if (!user_look_up(root, arena, rows_text(&rows, 0, USER), &who->user, err))
        return false;
    who->actor = arena_printf(arena, "token %s (%s)", rows_text(&rows, 0, NAME),
                              who->user.email ? who->user.email : rows_text(&rows, 0, ID));
    who->has_write_scope = text_equal(rows_text(&rows, 0, SCOPE), SCOPE_WRITE) &&
                           (is_operators || who->user.rank >= RANK_EDITOR);
    return true;
}

bool login_end(Store *root, const Principal *who, Error *err) {
    return store_query(root, NULL, "DELETE FROM x_sessions WHERE hash = $1",
                       PARAMS(param_text(who->session)), NULL, err);
}

bool logins_end_others(Store *root, const User *user, const char *kept, Error *err) {
    return db_exec(&root->db, "DELETE FROM x_sessions WHERE user_id = $1 AND hash <> $2",
                   PARAMS(param_text(user->id), param_text(kept)), err);
}
