#pragma once

/* A user's address for a server or file, made independent of the shell that it was typed in. */
typedef struct {
    const char *secret;   /* all that is needed to connect; stored sealed, and never shown */
    const char *shown;    /* without the password */
    const char *identity; /* without any credential: equal for the same database */
} Address;
