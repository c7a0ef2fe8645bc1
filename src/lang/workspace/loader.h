/* What the parts of the YAML front end share. They go on after an error, to find the others, so
 * none may rely on a tree's having its proper form. */
#pragma once

#include "lang/workspace.h"
#include "lang/workspace/tree.h"

typedef struct Connection Connection;

typedef struct {
    const char *id;
    const char *kind; /* "" if its version or kind is wrong, which has been said */
    const Tree *tree;
    Connection *connection; /* of a source */
} Resource;

/* Where a definition's node was written. */
typedef struct {
    const Tree *wired;  /* in its pipeline */
    const Tree *use;    /* the keys of its "use" */
    const Tree *config; /* those of its "config" */
} NodePlace;

typedef struct {
    const Tree *pipeline;
    NodePlace *nodes;
    const Tree **edges;
    size_t node_count, edge_count;
} Places;

typedef struct {
    const Tree *tree;
    bool is_at_key, is_dropped;
} Remark;

typedef struct Loader {
    Arena arena;
    const Author *author;
    WorkspacePurpose purpose;
    const char *const *files;
    size_t file_count;
    Findings findings;
    Remark *remarks; /* by finding */
    size_t error_count;
    Resource **resources;
    size_t resource_count;
    json_t *index;       /* the number of each id's resource */
    json_t *views;       /* the pipeline that fills each view's table */
    json_t *used;        /* the part of the index that the present pipeline has referred to */
    json_t *kept;        /* a list of what is to be released at the end */
    const char **unread; /* the texts of the files that could not be parsed */
    size_t unread_count;
    Places *places; /* by definition */
} Loader;

static inline json_t *loader_keep(Loader *loader, json_t *json) {
    json_array_append_new(loader->kept, json);
    return json;
}

/* report.c. findings_hint and findings_suggest may follow each of these. What is said of a value
 * with an unresolved variable is dropped. */
void loader_error(Loader *loader, const Tree *at, const char *code, const char *fmt, ...) PRINTF(4);
void loader_advise(Loader *loader, const Tree *at, const char *code, const char *fmt, ...)
    PRINTF(4);
/* Of what is valid and cannot be run: advice offline, and otherwise an error. */
void loader_refuse(Loader *loader, const Tree *at, const char *code, const char *fmt, ...)
    PRINTF(4);
void loader_take(Loader *loader, const Tree *at, const Finding *finding);
/* The place of a member that the map lacks. */
const Tree *loader_absent(Loader *loader, const Tree *map, const char *key);
/* The member, or that. */
const Tree *loader_member(Loader *loader, const Tree *map, const char *key);
/* Checks a config as its driver would. Its keys were written in the map. code, unless it is NULL,
 * replaces dsl.illegal-value. */
void loader_check_config(Loader *loader, const Driver *driver, const json_t *config,
                         const Tree *map, const char *code);

/* parse.c. Gives the file's documents that are not empty, up to any fault of syntax. */
Tree **loader_parse(Loader *loader, const char *file, size_t *count);

/* interpolate.c. A variable is hidden from the parser, and replaced within its scalar. The first
 * gives NULL, or the place of a character that no text has. */
const char *interpolate_hide(Arena *arena, Slice text, Slice *hidden);
void interpolate_scalar(Loader *loader, Tree *scalar, bool is_url);
/* Reports its variables that are malformed or unset. */
void interpolate_check(Loader *loader, const Tree *tree);
/* The message, with the values of the scalar's variables replaced by their names. */
const char *interpolate_conceal(Loader *loader, const Tree *scalar, const char *message);

/* emit.c. A pipeline and the resources that it has used, as one file with no secret in it. */
const char *loader_emit(Loader *loader, Arena *arena, const Tree *pipeline);

/* workspace.c. The resource that a value names, or NULL, which has then been reported. */
const Resource *loader_resolve(Loader *loader, const Tree *name, const char *kind);
/* One of engine_steps, or NULL. name may be NULL. */
const Driver *loader_driver(const char *name);
/* Adds the values of those options that the map has. */
void loader_take_options(const Option *options, const Tree *map, json_t *config);
