#include "base/clock.h"
#include "base/text.h"
#include "store/accounts/accounts.h"
#include "store/audit.h"
#include "store/secret.h"

enum { ID_BYTES = 6, SECRET_BYTES = 32, MAX_NAME_BYTES = 100 };

#define VISIBLE " t.organization = $1 AND (CAST($2 AS TEXT) IS NULL OR t.user_id = $2)"

bool token_create(const Accounts *accounts, const NewToken *token, const char **id,
                  const char **secret, Error *err) {
    Arena *arena = accounts->arena;
    const char *scope = token->may_write ? SCOPE_WRITE : SCOPE_READ;
    int64_t now_ms = clock_wall_ms();
    *id = secret_random_id(arena, ID_BYTES);
    *secret = arena_printf(arena, "trt_%s", secret_random_id(arena, SECRET_BYTES));
    if (!text_is_name(token->name, MAX_NAME_BYTES))
        return error_set(err, ERR_USAGE, "a token's name is 1 to %d bytes of printable text",
                         MAX_NAME_BYTES);
    return store_query(accounts->root, NULL,
                       "INSERT INTO x_tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
                       PARAMS(param_text(*id), param_text(secret_digest(arena, *secret)),
                              param_text(accounts->own->organization), param_text(token->user_id),
                              param_text(token->name), param_text(scope), param_int(now_ms),
                              token->lifetime_ms ? param_int(now_ms + token->lifetime_ms)
                                                 : param_text(NULL)),
                       NULL, err) &&
           audit_add(accounts->own, "token.create", token->name,
                     arena_printf(arena, "%s, %s", *id, scope), err);
}

json_t *tokens_list(const Accounts *accounts, const char *user_id, Error *err) {
    return store_list(
        accounts->root,
        "SELECT t.id, name, scope, email, t.created_at_ms, expires_at_ms FROM x_tokens t"
        " LEFT JOIN x_users u ON u.id = t.user_id WHERE" VISIBLE " ORDER BY t.created_at_ms",
        PARAMS(param_text(accounts->own->organization), param_text(user_id)),
        "id name scope created_by created_at:t expires_at:t", err);
}

bool token_revoke(const Accounts *accounts, const char *user_id, const char *id, Error *err) {
    Rows rows;
    return store_query(
               accounts->root, accounts->arena,
               "DELETE FROM x_tokens AS t WHERE" VISIBLE " AND t.id = $3 RETURNING name",
               PARAMS(param_text(accounts->own->organization), param_text(user_id), param_text(id)),
               &rows, err) &&
           (rows.count > 0 || error_set(err, ERR_MISSING, "there is no token of that id")) &&
           audit_add(accounts->own, "token.revoke", rows_text(&rows, 0, 0), id, err);
}
