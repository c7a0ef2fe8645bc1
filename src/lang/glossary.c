#include "lang/glossary.h"

#include "base/text.h"
#include "engine/drivers.h"
#include "lang/blueprint.h"
#include "lang/workspace/connector.h"

typedef struct {
    Arena *arena;
    Section *sections;
    size_t count;
    const Form **forms; /* those that have been met, in order */
    size_t form_count;
} Glossary;

static void begin(Glossary *glossary, int level, const char *title) {
    ARENA_PUSH(glossary->arena, glossary->sections, glossary->count, ((Section){level, title}));
}

static void add(Glossary *glossary, const char *name, const char *help, const char *choices,
                const char *fallback, bool is_required) {
    Section *section = &glossary->sections[glossary->count - 1];
    for (size_t i = 0; i < section->count; i++)
        if (text_equal(section->entries[i].name, name))
            return;
    Buffer text = {0};
    buffer_add_text(&text, help ? help : "");
    if (choices != NULL)
        buffer_item(&text, ". ", "Takes %s", choices);
    if (fallback != NULL)
        buffer_item(&text, ". ", "Default: %s", fallback);
    if (is_required)
        buffer_item(&text, ". ", "Required");
    Entry entry = {name, buffer_finish(&text, glossary->arena)};
    ARENA_PUSH(glossary->arena, section->entries, section->count, entry);
}

static void add_option(Glossary *glossary, const char *prefix, const Option *option) {
    const char *name = arena_printf(glossary->arena, "%s%s", prefix, option->name);
    add(glossary, name, option->help, option->kind == OPTION_CHOICE ? option->form : NULL,
        option->fallback, option->is_required);
    for (const Option *member = option->members; member != NULL && member->name != NULL; member++)
        add_option(glossary, arena_printf(glossary->arena, "%s[].", name), member);
}

static void add_options(Glossary *glossary, const Option *options) {
    for (; options->name != NULL; options++)
        add_option(glossary, "", options);
}

static void meet(Glossary *glossary, const Form *form) {
    for (size_t i = 0; i < glossary->form_count; i++)
        if (glossary->forms[i] == form)
            return;
    ARENA_PUSH(glossary->arena, glossary->forms, glossary->form_count, form);
}

static void add_keys(Glossary *glossary, const Key *keys) {
    for (; keys != NULL && keys->name != NULL; keys++) {
        const char *help = keys->help;
        if (keys->form != NULL && keys->form->keys[0] != NULL) {
            meet(glossary, keys->form);
            help = arena_printf(glossary->arena, "%s; see %s", help, keys->form->name);
        }
        add(glossary, keys->name, help, keys->choices, NULL, keys->is_required);
    }
}

static void add_connector(Glossary *glossary, const Connector *connector) {
    begin(glossary, 2, connector->name);
    add_keys(glossary, connector->keys);
    add_options(glossary, connector_options(glossary->arena, connector));
}

const Section *glossary_make(Arena *arena, size_t *count) {
    Glossary glossary = {arena};
    begin(&glossary, 1, "A blueprint and its nodes");
    add_options(&glossary, blueprint_options);
    for (const Driver *const *driver = engine_nodes; *driver != NULL; driver++) {
        begin(&glossary, 2, (*driver)->name);
        add_options(&glossary, (*driver)->options);
    }
    begin(&glossary, 1, "A workspace's connectors");
    for (const Connector *connector = connectors; connector->name != NULL; connector++)
        if (connector->address != NULL)
            add_connector(&glossary, connector);
    for (const Form *const *form = form_kinds; *form != NULL; form++)
        meet(&glossary, *form);
    begin(&glossary, 1, "A workspace's steps");
    for (const StepType *type = form_step_types; type->name != NULL; type++) {
        begin(&glossary, 2, type->name);
        add_keys(&glossary, type->keys);
        add_options(&glossary, form_step_options(type));
    }
    begin(&glossary, 1, "A workspace's resources and their parts");
    for (size_t i = 0; i < glossary.form_count; i++) {
        const Form *form = glossary.forms[i];
        begin(&glossary, 2, form->name);
        for (size_t j = 0; j < FORM_MAX_TABLES; j++)
            add_keys(&glossary, form->keys[j]);
        if (form->reference != NULL)
            meet(&glossary, form->reference);
    }
    *count = glossary.count;
    return glossary.sections;
}
