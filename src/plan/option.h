/* Settings. One table of options gives a node its validation, defaults, flags and help. */
#pragma once

#include <jansson.h>

#include "base/arena.h"

typedef enum {
    OPTION_SWITCH,
    OPTION_TEXT,
    OPTION_LIST,
    OPTION_CHOICE,
    OPTION_INT,
    OPTION_SIZE, /* of bytes, kept as it was typed */
    OPTION_RATE,
    /* a second: rows, or with a unit, bytes */
} OptionKind;

/* A table of these ends with a NULL name. */
typedef struct {
    const char *name;
    OptionKind kind;
    const char *form;     /* a word for the value in help; for a choice, "a|b|c" */
    const char *fallback; /* as it would be typed; may be NULL */
    const char *help;
    int64_t lowest, highest;
} Option;

typedef struct {
    const Option *options;
    const json_t *values; /* an object; borrowed */
} Config;

const Option *option_find(const Option *options, const char *name);
/* Adds a value typed on the command line to an object; a switch has none. A list grows; others are
 * replaced. */
MUST_USE bool option_parse(const Option *option, const char *text, json_t *values, Error *err);
MUST_USE bool config_validate(const Config *config, Error *err);

/* These read a valid config. */
const char *config_text(const Config *config, const char *name); /* "" if it is not set */
int64_t config_int(const Config *config, const char *name);
/* Of a size or rate; 0 if it is not set. *is_bytes may be NULL. */
int64_t config_size(const Config *config, const char *name, bool *is_bytes);

const json_t *config_list(const Config *config, const char *name); /* of strings; may be NULL */
