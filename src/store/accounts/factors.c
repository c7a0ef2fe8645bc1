/* The second factor: a TOTP key, and recovery codes. */
#include <ctype.h>
#include <sodium.h>

#include "base/clock.h"
#include "store/accounts/accounts.h"
#include "store/accounts/totp.h"
#include "store/audit.h"
#include "store/secret.h"

enum { RECOVERY_CODE_COUNT = 10, RECOVERY_CODE_BYTES = 10 };

static Slice key_of(Arena *arena, const char *hex) {
    size_t size_bytes = 0;
    uint8_t *key = arena_zeroed(arena, TOTP_KEY_BYTES);
    sodium_hex2bin(key, TOTP_KEY_BYTES, hex, strlen(hex), NULL, &size_bytes, NULL);
    return (Slice){(const char *)key, size_bytes};
}

/* People type codes in groups, and in either case. */
static const char *bare(Arena *arena, const char *code) {
    Buffer out = {0};
    for (; *code != '\0'; code++)
        if (*code != ' ' && *code != '-')
            buffer_add_char(&out, (char)tolower((unsigned char)*code));
    return buffer_finish(&out, arena);
}

static bool find_step(Store *root, Arena *arena, const char *sealed, const char *code,
                      int64_t *step, Error *err) {
    const char *hex;
    if (!secret_open(root, arena, sealed, &hex, err))
        return false;
    *step =
        hex[0] ? totp_match(key_of(arena, hex), bare(arena, code), clock_wall_us() / 1000000) : 0;
    return true;
}

static bool may_enrol(const Principal *who, Error *err) {
    return who->user.sealed_totp[0] == '\0' || who->passed_totp ||
           error_set(err, ERR_DENIED, "to replace a second factor, log in with the present one");
}

bool factor_offer(const Accounts *accounts, const Principal *who, const char **key, Error *err) {
    Arena *arena = accounts->arena;
    const char *hex = secret_random_id(arena, TOTP_KEY_BYTES), *sealed;
    *key = totp_base32(arena, key_of(arena, hex));
    return may_enrol(who, err) && secret_seal(accounts->root, arena, hex, &sealed, err) &&
           store_query(accounts->root, NULL,
                       "UPDATE x_users SET sealed_next_totp = $2 WHERE id = $1",
                       PARAMS(param_text(who->user.id), param_text(sealed)), NULL, err);
}

static bool adopt(const Accounts *accounts, const Principal *who, int64_t step, json_t *codes,
                  Error *err) {
    Arena *arena = accounts->arena;
    Db *db = &accounts->root->db;
    Param id = param_text(who->user.id);
    Rows rows;
    if (!db_query(db, arena,
                  "UPDATE x_users SET sealed_totp = $2, sealed_next_totp = '', totp_step = $3 "
                  "WHERE id = $1 AND sealed_next_totp = $2 RETURNING 1",
                  PARAMS(id, param_text(who->user.sealed_next_totp), param_int(step)), &rows,
                  err) ||
        (rows.count == 0 &&
         !error_set(err, ERR_CONFLICT, "that key is no longer the one on offer")) ||
        !db_exec(db, "DELETE FROM x_recovery_codes WHERE user_id = $1", PARAMS(id), err))
        return false;
    for (size_t i = 0; i < RECOVERY_CODE_COUNT; i++) {
        const char *code = secret_random_id(arena, RECOVERY_CODE_BYTES);
        json_array_append_new(
            codes, json_sprintf("%.5s-%.5s-%.5s-%.5s", code, code + 5, code + 10, code + 15));
        if (!db_exec(db, "INSERT INTO x_recovery_codes VALUES ($1, $2)",
                     PARAMS(param_text(secret_digest(arena, code)), id), err))
            return false;
    }
    return logins_end_others(accounts->root, &who->user, who->session, err) &&
           db_exec(db, "UPDATE x_sessions SET passed_totp = TRUE WHERE hash = $1",
                   PARAMS(param_text(who->session)), err);
}

json_t *factor_confirm(const Accounts *accounts, const Principal *who, const char *code,
                       Error *err) {
    Store *root = accounts->root;
    int64_t step;
    if (!may_enrol(who, err) ||
        !find_step(root, accounts->arena, who->user.sealed_next_totp, code, &step, err))
        return NULL;
    if (step == 0) {
        error_set(err, ERR_USAGE, "that is not the present code of the new key");
        error_hint(
            err,
            "Type the six digits that the app shows now. If that fails, check the phone's clock.");
        return NULL;
    }
    json_t *codes = json_array();
    if (store_begin(root, err) && store_end(root, adopt(accounts, who, step, codes, err), err) &&
        audit_add(accounts->own, "user.mfa", who->user.email, "", err))
        return codes;
    json_decref(codes);
    return NULL;
}

/* Either statement changes a row for only one of those who present the same code. */
bool factor_check(Store *root, Arena *arena, const User *user, const char *code, bool *passed,
                  Error *err) {
    int64_t step;
    Rows rows = {0};
    bool checked =
        find_step(root, arena, user->sealed_totp, code, &step, err) &&
        (step != 0
             ? store_query(
                   root, arena,
                   "UPDATE x_users SET totp_step = $2 WHERE id = $1 AND totp_step < $2 RETURNING 1",
                   PARAMS(param_text(user->id), param_int(step)), &rows, err)
             : store_query(
                   root, arena,
                   "DELETE FROM x_recovery_codes WHERE user_id = $1 AND hash = $2 RETURNING 1",
                   PARAMS(param_text(user->id),
                          param_text(secret_digest(arena, bare(arena, code)))),
                   &rows, err));
    *passed = checked && rows.count > 0;
    return checked;
}
