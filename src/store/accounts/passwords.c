#include <sodium.h>

#include "store/accounts/accounts.h"
#include "store/audit.h"

enum { MIN_BYTES = 12, MAX_BYTES = 1024, ARGON_PASSES = 3, ARGON_BYTES = 32 << 20 };

/* One at a time, so that a flood of logins takes one core and one such block of memory. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool derive(const char *password, char *hash) {
    pthread_mutex_lock(&lock);
    int status = crypto_pwhash_str_alg(hash, password, strlen(password), ARGON_PASSES, ARGON_BYTES,
                                       crypto_pwhash_ALG_ARGON2ID13);
    pthread_mutex_unlock(&lock);
    return status == 0;
}

bool password_hash(Arena *arena, const char *password, const char **hash, Error *err) {
    char *room = arena_zeroed(arena, crypto_pwhash_STRBYTES);
    *hash = room;
    if (strlen(password) < MIN_BYTES || strlen(password) > MAX_BYTES)
        return error_set(err, ERR_USAGE, "a password has %d to %d characters", MIN_BYTES,
                         MAX_BYTES);
    return derive(password, room) ||
           error_set(err, ERR_TRANSIENT, "not enough memory to hash the password");
}

bool password_matches(const User *user, const char *password) {
    if (user->id == NULL) {
        char wasted[crypto_pwhash_STRBYTES];
        derive(password, wasted);
        return false;
    }
    pthread_mutex_lock(&lock);
    int status = crypto_pwhash_str_verify(user->password_hash, password, strlen(password));
    pthread_mutex_unlock(&lock);
    return status == 0;
}

bool password_change(const Accounts *accounts, const Principal *who, const char *password,
                     Error *err) {
    Store *root = accounts->root;
    const char *hash;
    return password_hash(accounts->arena, password, &hash, err) && store_begin(root, err) &&
           store_end(root,
                     db_exec(&root->db, "UPDATE x_users SET password_hash = $2 WHERE id = $1",
                             PARAMS(param_text(who->user.id), param_text(hash)), err) &&
                         logins_end_others(root, &who->user, who->session, err),
                     err) &&
           audit_add(accounts->own, "user.password", who->user.email, "", err);
}
