/* A thread that tells when tables of one database may have news: by LISTEN where there is that, and
 * by polling, since a notification is only a hint. */
#pragma once

#include "store/store.h"

typedef struct Lookout Lookout;

/* Called on the lookout's thread, with a lookout_topic. */
typedef void LookoutAlarm(void *context, uint64_t topic);

/* It copies the address. store is NULL for any other database. Only that of the store stays
 * connected while it has no tables, and tells of STORE_ANNOUNCEMENT too. */
Lookout *lookout_start(const Address *address, uint64_t realm, Store *store, LookoutAlarm *alarm,
                       void *context);
void lookout_stop(Lookout *lookout);
bool lookout_is_for(const Lookout *lookout, const Address *address, uint64_t realm);
/* Adds to the count of those who watch a table, or with -1 takes from it. */
void lookout_watch(Lookout *lookout, const char *table, int change);
uint64_t lookout_topic(const Lookout *lookout, const char *table);
