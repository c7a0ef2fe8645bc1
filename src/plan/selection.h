/* Which tables the options "tables" and "exclude" choose. */
#pragma once

#include "plan/driver.h"

#define SELECTION_OPTIONS                                                                          \
    {"tables", OPTION_LIST, "LIST", NULL,                                                          \
     "Tables to carry, as a,s.b,'s.*' (default: all that can be)"},                                \
    {                                                                                              \
        "exclude", OPTION_LIST, "LIST", NULL, "Tables to leave out, in the same form"              \
    }

typedef struct {
    const char *text;
    bool is_pattern; /* unquoted, with a '*' */
} NamePart;

/* name, schema.name or "Odd.Schema"."Odd,Name". Names are matched as written, case included. */
typedef struct {
    const char *text;
    NamePart schema, name; /* schema.text is NULL if it was left out */
    bool used;
} Selector;

typedef struct {
    Selector *included, *excluded;
    size_t included_count, excluded_count;
    const Owner *owner;
    bool is_of_workspace; /* set by the caller, for the wording of findings */
} Selection;

/* In rising order of how deliberately the user asked for the table. */
typedef enum { PICK_NONE, PICK_BY_DEFAULT, PICK_BY_SCHEMA, PICK_BY_NAME } Pick;

MUST_USE bool selection_parse(Arena *arena, const Config *config, const Owner *owner,
                              Selection *selection, Error *err);
bool selection_excludes(Selection *selection, const char *schema, const char *name);
/* Without a schema, a selector includes from the default schema, and excludes from every one.
 * Marks the selectors that match as used. */
Pick selection_pick(Selection *selection, const char *schema, const char *name,
                    bool in_default_schema);

typedef const char *SelectorHint(Arena *arena, const Selector *selector, const void *context);
/* After all tables were picked. severity and hint are for the selectors that include. */
void selection_report_unused(const Selection *selection, Severity severity, SelectorHint *hint,
                             const void *context, Findings *findings);

/* Of a named table that cannot be carried. What would refuse a new definition must not stop a
 * running pipeline's other tables. */
static inline Severity selection_severity(bool is_settled) {
    return is_settled ? FINDING_WARNING : FINDING_PROBLEM;
}
