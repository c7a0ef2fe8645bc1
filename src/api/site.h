/* What the server's threads share: connections to the stores, and counts that limit what they do.
 */
#pragma once

#include "store/store.h"

typedef struct Home Home;

typedef struct {
    Store *root;
    bool is_secure;
    json_t *hosts; /* a set of names, in lower case */
    Event stop;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t has_room;
    Home *homes;
    json_t *lanes, *attempts;
} Site;

void site_init(Site *site, Store *root);
void site_free(Site *site);
/* Closes connections that have long been idle, and forgets old attempts. */
void site_tidy(Site *site);

/* An organization's store, for this thread alone until it is given back; or NULL. */
Store *site_take_store(Site *site, const char *organization, Error *err);
/* Does nothing to NULL. */
void site_give_store(Site *site, Store *store);

/* Waits a few seconds for fewer than most to be in the lane of that name. False if they are not. */
MUST_USE bool site_enter(Site *site, const char *lane, int64_t most);
void site_leave(Site *site, const char *lane);

/* Counts a try at guessing a secret, before it is known to be wrong. Gives 0, or if the subject has
 * had most of them lately, the seconds until it may try again. */
int64_t site_attempt(Site *site, const char *subject, int64_t most);
/* That try was no guess. */
void site_forgive(Site *site, const char *subject);
