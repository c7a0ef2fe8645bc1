/* A workspace's map. plan/rules.h has the rules, which a push's format shares. */
#include "plan/rules.h"

static const Option OPTIONS[] = {
    {"fields", OPTION_OBJECT, NULL, NULL,
     "A rule for each field: $old to rename, false to drop, =CEL to compute, or a literal",
     .is_required = true},
    {"is_strict", OPTION_SWITCH, NULL, NULL,
     "Each rule must name a column, which keeps its place; expressions may name columns bare"},
    {0},
};

static const json_t *fields_of(const Config *config) {
    return json_object_get(config->values, "fields");
}

static void check(const Config *config, const char *path, Findings *findings) {
    rules_check(fields_of(config), config_switch(config, "is_strict"),
                arena_printf(findings->arena, "%s/fields", path), findings);
}

static const Table *open_step(const Setup *setup, const Table *input, void **state) {
    const Config *config = &setup->node->config;
    const Rules *rules = rules_open(setup, fields_of(config), config_switch(config, "is_strict"),
                                    input, setup_path(setup, "fields"));
    *state = (void *)rules;
    return rules_output(rules);
}

static bool apply(void *state, const Turn *turn, View *view, Error *err) {
    return rules_apply(state, turn->arena, turn->batch ? turn->batch->times_ms : NULL, view, err);
}

static bool reads_before(const Config *config) {
    return rules_read_before(fields_of(config));
}

const OperatorDriver step_map = {
    .base = {"map", ROLE_OPERATOR, .options = OPTIONS, .check = check},
    .open = open_step,
    .apply = apply,
    .reads_before = reads_before,
};
