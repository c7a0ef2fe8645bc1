/* Settings. One table of options gives a node its validation, defaults, flags and help. */
#pragma once

#include <jansson.h>

#include "plan/findings.h"

typedef enum {
    OPTION_SWITCH,
    OPTION_TEXT,
    OPTION_LIST,
    OPTION_CHOICE,
    OPTION_INT,
    OPTION_SIZE,     /* of bytes, kept as it was typed */
    OPTION_RATE,     /* a second: rows, or with a unit, bytes */
    OPTION_DURATION, /* 30s, 1h; kept as it was typed */
    OPTION_OBJECT,   /* whose members another checks */
    OPTION_RECORDS,  /* a list of objects */
    OPTION_ANY,      /* which another checks */
} OptionKind;

enum { OPTION_MAX_RECORDS = 4096 };

/* A table of these ends with a NULL name. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): tables list the members in order */
typedef struct Option {
    const char *name;
    OptionKind kind;
    const char *form;     /* a word for the value in help; for a choice, "a|b|c" */
    const char *fallback; /* as it would be typed; may be NULL */
    const char *help;
    int64_t lowest, highest;      /* of a number, or in milliseconds of a duration */
    const struct Option *members; /* of each record */
    bool is_required;
    bool is_path;   /* the front end makes it absolute */
    bool is_secret; /* the front end moves it to the node's secret, which is a JSON object */
} Option;

typedef struct {
    const Option *options;
    const json_t *values; /* an object; borrowed */
} Config;

const Option *option_find(const Option *options, const char *name);
/* Adds a value typed on the command line to an object; a switch has none. A list grows; others are
 * replaced. */
MUST_USE bool option_parse(const Option *option, const char *text, json_t *values, Error *err);
/* Adds every problem. path is that of the object. */
void config_check(const Config *config, const char *path, Findings *findings);

/* These read a valid config. */
const char *config_text(const Config *config, const char *name); /* "" if it is not set */
int64_t config_int(const Config *config, const char *name);
/* Of a size or rate; 0 if it is not set. *is_bytes may be NULL. */
int64_t config_size(const Config *config, const char *name, bool *is_bytes);

int64_t config_duration_ms(const Config *config, const char *name);
bool config_switch(const Config *config, const char *name);
/* Of strings or records; may be NULL. */
const json_t *config_list(const Config *config, const char *name);
