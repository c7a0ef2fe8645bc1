/* A route is declared once. Its checks of access and of arguments, and its part of the OpenAPI
 * document, follow from that. */
#pragma once

#include "api/callers.h"
#include "api/site.h"
#include "plan/option.h"
#include "store/accounts/accounts.h"
#include "store/registry.h"

enum { MAX_BODY_BYTES = 1 << 20 };

typedef enum {
    ACCESS_OPEN,
    ACCESS_READ,  /* any login or token */
    ACCESS_WRITE, /* pipelines:write, and a login that has passed TOTP or a token */
    ACCESS_LOGIN, /* any login, and no token */
    ACCESS_MFA,   /* a login that has passed TOTP */
    ACCESS_ADMIN, /* the same, of an admin */
} Access;

typedef struct Request Request;

/* A table of these ends with a NULL method. */
typedef struct {
    const char *method;
    const char *path; /* {name} takes one segment, and {name+} all that are left */
    Access access;
    bool (*handle)(Request *request, Error *err);
    const char *name, *summary;
    const char *reply;          /* its form; see shapes.c. One with a slash is a media type */
    const Option *query, *body; /* NULL if it takes none */
    bool creates;               /* it may answer 201 */
    bool is_slow;       /* it reaches other systems, reads whole tables or hashes a password */
    bool is_endless;    /* it is not cut short while the caller waits */
    bool takes_text;    /* a body that has no "text" is itself that */
    bool takes_filters; /* any parameter that query lacks */
} Route;

typedef struct {
    const char *name, *value;
} Pair;

struct Request {
    Arena arena;
    Site *site;
    Caller *caller;
    const char *method, *path; /* path is not decoded */
    const char *client;        /* its network address */
    Pair *headers, *parameters;
    size_t header_count, parameter_count;
    const char *cookie; /* the session's; may be NULL */
    Buffer content;

    /* For a handler. Texts are decoded, and in UTF-8. */
    const Route *route;
    const char **arguments; /* from the path */
    size_t argument_count;
    Config query, body;
    Principal who;
    Store *root, *store; /* the latter is the caller's organization's */
    const Event *stop;

    int status;       /* 0 stands for 200, or for the error's */
    const char *code; /* of an error; NULL for that of the status */
    json_t *reply;    /* after an error, further members. Without it, these two: */
    Buffer raw;
    const char *media_type;
    Pair *reply_headers;
    size_t reply_header_count;
};

#define SESSION_COOKIE "tailrace_session"
#define CSRF_HEADER "X-CSRF-Token"
#define LIMIT_OPTION(fallback)                                                                     \
    { "limit", OPTION_INT, "N", fallback, "How many to give at most", 1, 1000 }
#define AFTER_OPTION                                                                               \
    { "after", OPTION_TEXT, "TEXT", NULL, "The \"next\" of the page before" }
#define IS_NEW_OPTION                                                                              \
    { "is_new", OPTION_SWITCH, NULL, NULL, "Refuse if there is one of that name" }
#define REQUIRED_TEXT(name, help)                                                                  \
    { name, OPTION_TEXT, "TEXT", NULL, help, .is_required = true }

/* dispatch.c */
extern const Route *const api_routes[]; /* ends with NULL */
/* These leave the answer in status, raw, media_type and reply_headers. */
void api_answer(Request *request);
void api_answer_error(Request *request, Error *err);

/* access.c */
/* Of the Host and Origin headers. */
MUST_USE bool access_check_origin(Request *request, Error *err);
/* Sets who, unless the request bears no valid token or cookie. */
MUST_USE bool access_identify(Request *request, Error *err);
MUST_USE bool access_check(Request *request, Access access, Error *err);
const char *access_csrf_token(Arena *arena, const char *cookie);

/* request.c */
/* The query of a list that has no filter of its own. */
extern const Option request_page_options[];
/* "" if it is absent. */
const char *request_header(const Request *request, const char *name);
void request_add_header(Request *request, const char *name, const char *value);
/* Sets status and code. Returns false. */
bool request_refuse(Request *request, int status, const char *code);
/* Takes reply, and is true unless that is NULL. */
MUST_USE bool request_reply(Request *request, json_t *reply);
/* The same for a list, as "items". */
MUST_USE bool request_reply_list(Request *request, json_t *items);
/* The same for one that was asked for with a limit one higher than the query's. "next" is then that
 * member of its last item, if there are more. */
MUST_USE bool request_reply_page(Request *request, json_t *items, const char *member);
MUST_USE bool request_done(Request *request);
/* NULL if it was not given. */
const char *request_text(const Config *config, const char *name);
/* For a list in order of numbers. Leaves *number as it is if "after" was not given. */
MUST_USE bool request_read_after(const Request *request, int64_t *number, Error *err);
Accounts request_accounts(Request *request);
/* Sets store. */
MUST_USE bool request_enter(Request *request, const char *organization, const char *actor,
                            Error *err);
void request_leave(Request *request);
/* Fills query and body, as the route has them. */
MUST_USE bool request_read_input(Request *request, Error *err);
MUST_USE bool request_decode(Request *request, const char *text, const char **decoded, Error *err);
void request_free(Request *request);

/* pipelines.c. Fails with ERR_MISSING, and names no other. */
MUST_USE bool request_find_pipeline(Request *request, const char *name, Pipeline *pipeline,
                                    Error *err);

/* The tables, each in the file of that name. */
extern const Route routes_of_pages[], routes_of_logins[], routes_of_people[], routes_of_pipelines[],
    routes_of_definitions[], routes_of_declarations[], routes_of_views[], routes_of_metrics[],
    routes_of_openapi[];
