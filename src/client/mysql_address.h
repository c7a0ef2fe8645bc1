/* mysql://user:password@host:port/database?ssl-mode=...&ssl-ca=...&ssl-cert=...&ssl-key=... */
#pragma once

#include "base/arena.h"
#include "client/address.h"

typedef enum {
    MY_TLS_DISABLED,
    MY_TLS_PREFERRED,
    MY_TLS_REQUIRED,
    MY_TLS_VERIFY_CA,
    MY_TLS_VERIFY_IDENTITY
} MyTlsMode;

/* A part that is absent is "". */
typedef struct {
    const char *user, *password, *host, *database;
    int port;
    MyTlsMode tls;
    const char *ca_file, *cert_file, *key_file;
    bool is_guests; /* see client/fence.h */
} MyAddress;

bool my_is_address(const char *text);
MUST_USE bool my_resolve_address(Arena *arena, const char *text, Address *address, Error *err);
MUST_USE bool my_resolve_guest(Arena *arena, const char *text, Address *address, Error *err);
/* Of an address as typed, or of an Address's secret. */
MUST_USE bool my_parse_address(Arena *arena, const char *text, MyAddress *address, Error *err);
