/* A pipeline on its way to a definition. */
#pragma once

#include "lang/workspace/connector.h"
#include "plan/plan.h"

typedef struct Part Part;

/* One of the pipeline's sources. */
typedef struct {
    const char *id;
    const Tree *named;
    const Connection *connection; /* NULL if there is no such resource */
} Supply;

/* From a step, or else from a source. plan/workspace.h has the rest. */
typedef struct {
    Part *step;
    const Supply *supply;
    const char *tables, *prefers, *alias;
    bool is_optional;
    const Tree *token;
} Input;

/* What can be told offline of the rows that a part gives. */
typedef struct {
    json_t *tables;     /* for each name: whether it has passed a union */
    bool has_others;    /* tables that are not known yet */
    bool is_several;    /* of more than one input */
    const Tree *unwind; /* the step that has unwound them, or NULL */
} Outflow;

/* A step, the view or the serve. */
struct Part {
    const char *id;
    const Tree *wired; /* what the pipeline says; NULL if it has no such part */
    const Tree *body;  /* the same, or the resource that it uses; NULL if that is unknown */
    const StepType *type;
    json_t *config;
    Input *inputs;
    size_t input_count;
    bool is_miswired;                       /* its "from" has the wrong shape */
    uint64_t upstream[PLAN_MAX_NODES / 64]; /* a bit for each step */
    Outflow outflow;                        /* once outflow_of has been asked */
};

typedef struct {
    Loader *loader;
    const Tree *tree;
    Supply *supplies;
    size_t supply_count;
    Part *steps;
    size_t step_count;
    Part view, serve;
    json_t *ids; /* that its parts have taken */
    Definition *definition;
    Places *places;
} Assembly;

static inline bool part_is(const Part *part, const char *type) {
    return part->type != NULL && strcmp(part->type->name, type) == 0;
}

/* pipeline.c */
void pipeline_assemble(Loader *loader, const Tree *tree, Definition *definition, Places *places);
void assembly_claim_id(Assembly *assembly, const Tree *part, const char *id);
/* Takes config and use, and adds to use what an "execution" says. connection may be NULL. */
void assembly_add_node(Assembly *assembly, const char *id, const char *driver,
                       const Connection *connection, json_t *config, json_t *use,
                       const Tree *execution, NodePlace place);
void assembly_add_edge(Assembly *assembly, const Input *input, const char *to);

/* mask.c */
void node_mask(json_t *node, NodePlace place, json_t *secrets);

/* wiring.c: gives each part its inputs, and leaves no cycle. */
void assembly_wire(Assembly *assembly);

/* outflow.c */
const Outflow *outflow_of(Loader *loader, Part *part);
/* Of the inputs of one alias. */
bool outflow_is_several(Loader *loader, const Part *part, const char *alias);

/* reading.c */
void assembly_check_reading(Assembly *assembly);
/* The nodes of the sources that feed something. */
void assembly_add_sources(Assembly *assembly);
json_t *assembly_settings(Assembly *assembly);

/* steps.c */
/* Checks what does not depend on a pipeline. The loader keeps the config, which may be NULL. */
json_t *step_read_body(Loader *loader, const Tree *body);
/* Checks the rest, and completes their configs. */
void assembly_read_steps(Assembly *assembly);
void assembly_drop_unused_aliases(Assembly *assembly);
void assembly_add_steps(Assembly *assembly);

/* nest.c */
json_t *nest_read(Loader *loader, const Tree *body);
void nest_check_aliases(Loader *loader, const Tree *level, const Tree *aliases);

/* outputs.c. These two check what does not depend on a pipeline. */
void view_read_body(Loader *loader, const Tree *body);
void serve_read_body(Loader *loader, const Tree *body);
void assembly_add_view(Assembly *assembly);
void assembly_add_serve(Assembly *assembly);
