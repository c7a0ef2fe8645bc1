/* Users, and what lets them in: passwords, second factors, sessions, tokens and invitations. Of
 * each secret only a hash is stored; a TOTP key, which must be read again, is sealed. */
#pragma once

#include "store/store.h"

/* A change is made in the root, and audited in the organization's own store. */
typedef struct {
    Store *root, *own;
    Arena *arena;
} Accounts;

#define RANK_NAMES "viewer|editor|admin"
#define SCOPE_READ "pipelines:read"
#define SCOPE_WRITE "pipelines:write"

typedef enum { RANK_VIEWER, RANK_EDITOR, RANK_ADMIN } Rank;

typedef struct {
    const char *id, *organization, *email;
    Rank rank;
    const char *password_hash;
    const char *sealed_totp, *sealed_next_totp; /* "" if there is none */
} User;

/* Who has sent a request. */
typedef struct {
    User user;           /* of the operator's token, only the organization */
    const char *actor;   /* for the audit log */
    const char *session; /* its hash; NULL for a token */
    bool has_write_scope, passed_totp;
} Principal;

/* users.c */
const char *rank_name(Rank rank);
Rank rank_of_name(const char *name);
/* In lower case. Fails with ERR_USAGE. */
MUST_USE bool user_check_email(Arena *arena, const char *given, const char **email, Error *err);
/* By id or address, in any organization. user->id is NULL if there is none. */
MUST_USE bool user_look_up(Store *root, Arena *arena, const char *name, User *user, Error *err);
/* The same in the organization. Fails with ERR_MISSING. */
MUST_USE bool user_find(const Accounts *accounts, const char *name, User *user, Error *err);
/* The caller owns the list. */
json_t *users_list(const Accounts *accounts, Error *err);
/* As db_take_turn, but by a row's lock, which a guest's query cannot hold. */
MUST_USE bool users_take_turn(Db *db, const char *organization, Error *err);
/* Neither takes an organization's last admin. */
MUST_USE bool user_set_rank(const Accounts *accounts, const User *user, Rank rank, Error *err);
MUST_USE bool user_remove(const Accounts *accounts, const User *user, Error *err);

/* passwords.c */
MUST_USE bool password_hash(Arena *arena, const char *password, const char **hash, Error *err);
/* Takes as long for a user who does not exist. */
bool password_matches(const User *user, const char *password);
/* Ends the user's other sessions. */
MUST_USE bool password_change(const Accounts *accounts, const Principal *who, const char *password,
                              Error *err);

/* sessions.c */
enum { SESSION_SECONDS = 7 * 24 * 3600 };
MUST_USE bool login_begin(Store *root, Arena *arena, const User *user, bool passed_totp,
                          const char **secret, Error *err);
/* These two leave who->user.organization NULL if it is unknown, or has ended. */
MUST_USE bool login_find(Store *root, Arena *arena, const char *secret, Principal *who, Error *err);
MUST_USE bool token_find(Store *root, Arena *arena, const char *secret, Principal *who, Error *err);
MUST_USE bool login_end(Store *root, const Principal *who, Error *err);
/* Part of a transaction. kept is a session's hash, or "". */
MUST_USE bool logins_end_others(Store *root, const User *user, const char *kept, Error *err);

/* factors.c */
/* Gives a new key, in base32. It counts once it is confirmed. */
MUST_USE bool factor_offer(const Accounts *accounts, const Principal *who, const char **key,
                           Error *err);
/* The session has then passed, and the user's others end. Gives new recovery codes in a list that
 * the caller owns, or NULL. */
json_t *factor_confirm(const Accounts *accounts, const Principal *who, const char *code,
                       Error *err);
/* Of a TOTP code or a recovery code, which it uses up. */
MUST_USE bool factor_check(Store *root, Arena *arena, const User *user, const char *code,
                           bool *passed, Error *err);

/* tokens.c */
typedef struct {
    const char *name;
    bool may_write;
    int64_t lifetime_ms; /* 0 for no end */
    const char *user_id; /* NULL for the operator */
} NewToken;

MUST_USE bool token_create(const Accounts *accounts, const NewToken *token, const char **id,
                           const char **secret, Error *err);
/* A NULL user_id stands for all of the organization's. The caller owns the list. */
json_t *tokens_list(const Accounts *accounts, const char *user_id, Error *err);
MUST_USE bool token_revoke(const Accounts *accounts, const char *user_id, const char *id,
                           Error *err);

/* invitations.c */
#define INVITATION_PATH "/#/welcome/" /* the secret follows, and so is in no request's URL */

typedef struct {
    const char *organization;
    const char *email; /* "" for the first account */
    Rank rank;
    const char *user_id;    /* of the user whose password and second factor it resets; else NULL */
    const char *invited_by; /* a user's id; NULL for the operator */
} Invitation;

MUST_USE bool invitation_create(const Accounts *accounts, const Invitation *invitation,
                                const char **secret, Error *err);
/* *secret is NULL if there is a user. */
MUST_USE bool invitation_create_first(Store *root, Arena *arena, const char **secret, Error *err);
/* invitation->organization is NULL if it is unknown, used or too old. */
MUST_USE bool invitation_find(Store *root, Arena *arena, const char *secret, Invitation *invitation,
                              Error *err);
/* Uses it up. email is that of a first account. */
MUST_USE bool invitation_accept(Store *root, Arena *arena, const char *secret, const char *email,
                                const char *password, User *user, Error *err);
MUST_USE bool users_exist(Store *root, bool *exist, Error *err);
