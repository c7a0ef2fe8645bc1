/* Logging in to MySQL or MariaDB, with the TLS that the address asks for. For mysql.c. */
#pragma once

#include "client/mysql.h"
#include "client/mysql_address.h"

enum { MY_MAX_PACKET_BYTES = 1 << 30 };

/* Sets my->conn, which the caller closes even if this fails. */
MUST_USE bool my_log_in(My *my, Arena *arena, const MyAddress *address, Error *err);
