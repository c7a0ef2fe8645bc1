/* Which keys each part of a resource has. Validation and the JSON Schema both go by these. */
#pragma once

#include "lang/workspace/loader.h"

#define WORKSPACE_VERSION "tapstate/v1"
#define SOURCE_MODES "cdc|snapshot|stream|file|api"

/* What a value may be. */
enum {
    AS_TEXT = 1, /* any scalar */
    AS_NAME = 2, /* the same, but not blank */
    AS_ID = 4,
    AS_SWITCH = 8,
    AS_INT = 16,
    AS_RECORD = 32, /* a map with its form's keys */
    AS_MAP = 64,    /* one with the user's */
    AS_LIST = 128,
    AS_ANY = 256,
};

typedef struct Form Form;

/* A table of these ends with a NULL name. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): tables list the members in order */
typedef struct {
    const char *name; /* in a connector's config, with its aliases: "user|username" */
    unsigned shapes;
    const char *help;
    unsigned items;      /* the shapes of a list's or map's values; 0 for any */
    const Form *form;    /* of it or its items */
    const char *choices; /* "a|b|c" */
    int64_t lowest, highest;
    bool is_required;
    bool is_filled; /* a list or map that may not be empty */
} Key;

enum { FORM_MAX_TABLES = 3 };

struct Form {
    const char *name;
    const Key *keys[FORM_MAX_TABLES];
    const Form *reference; /* its form if it has "use" */
    bool has_body;         /* also the keys of its "type" */
    bool is_reusable;      /* so that "from" is forbidden, rather than unknown */
};

typedef struct {
    const char *name;
    const char *driver; /* NULL if we have none */
    const Key *keys;    /* may be NULL */
    bool has_aliases; /* its config is then made from its keys, and else is its driver's options */
} StepType;

/* keys.c. A resource's form is named after its kind. */
extern const Form *const form_kinds[];   /* ends with NULL */
extern const StepType form_step_types[]; /* ends with a NULL name */

/* form.c */
const StepType *form_step_type(const Tree *body);
/* The keys that it takes from its driver. */
const Option *form_step_options(const StepType *type);
void form_check(Loader *loader, const Form *form, const Tree *record);
/* Whether it has one of the shapes. Its items are not looked at. */
bool form_fits(unsigned shapes, const Tree *tree);
const char *form_describe(Arena *arena, unsigned shapes);
/* Of "a|b|c", which may be NULL. */
bool form_is_choice(const char *choices, const char *text);
const char **form_list_choices(Arena *arena, const char *choices, size_t *count);
void form_suggest_choice(Loader *loader, const char *choices, const Tree *given);
