/* Checks a tree against its form. */
#include "lang/workspace/form.h"

#include <inttypes.h>

#include "base/suggest.h"
#include "base/text.h"

enum { MAX_ID_BYTES = 128, MAX_GUESSES = 32 };

const StepType *form_step_type(const Tree *body) {
    for (const StepType *type = form_step_types; type->name != NULL; type++)
        if (text_equal(type->name, tree_field(body, "type")))
            return type;
    return NULL;
}

const Option *form_step_options(const StepType *type) {
    static const Option NONE[] = {{0}};
    const Driver *driver = type && !type->has_aliases ? loader_driver(type->driver) : NULL;
    return driver ? driver->options : NONE;
}

bool form_is_choice(const char *choices, const char *text) {
    for (size_t size; choices && *choices != '\0'; choices += size + (choices[size] == '|')) {
        size = strcspn(choices, "|");
        if (slice_is((Slice){choices, size}, text))
            return true;
    }
    return false;
}

const char **form_list_choices(Arena *arena, const char *choices, size_t *count) {
    const char **list = NULL;
    *count = 0;
    for (size_t size; *choices != '\0'; choices += size + (choices[size] == '|')) {
        size = strcspn(choices, "|");
        ARENA_PUSH(arena, list, *count, arena_text(arena, (Slice){choices, size}));
    }
    return list;
}

void form_suggest_choice(Loader *loader, const char *choices, const Tree *given) {
    size_t count;
    const char **list = form_list_choices(&loader->arena, choices, &count);
    findings_suggest(&loader->findings, tree_text(given), list, count);
}

bool form_fits(unsigned shapes, const Tree *tree) {
    int64_t number;
    return (shapes & AS_ANY) || (shapes & (AS_TEXT | AS_NAME | AS_ID) && tree_is_scalar(tree)) ||
           (shapes & AS_SWITCH && tree_kind_of(tree_text(tree)) == TREE_BOOL) ||
           (shapes & AS_INT && tree_to_int(tree, &number)) ||
           (shapes & (AS_RECORD | AS_MAP) && tree->kind == TREE_MAP) ||
           (shapes & AS_LIST && tree->kind == TREE_LIST);
}

const char *form_describe(Arena *arena, unsigned shapes) {
    static const struct {
        unsigned shapes;
        const char *words;
    } WORDS[] = {{AS_TEXT, "text"},
                 {AS_NAME | AS_ID, "a name"},
                 {AS_SWITCH, "true or false"},
                 {AS_INT, "a whole number"},
                 {AS_LIST, "a list"},
                 {AS_RECORD | AS_MAP, "a map of keys and values"}};
    Buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (shapes & WORDS[i].shapes)
            buffer_item(&out, " or ", "%s", WORDS[i].words);
    return buffer_finish(&out, arena);
}

static void check_scalar(Loader *loader, const Key *key, unsigned shapes, const Tree *value) {
    const char *text = value->text;
    int64_t number;
    if (key->choices != NULL && !form_is_choice(key->choices, text)) {
        loader_error(loader, value, "dsl.illegal-value", "\"%s\" cannot be \"%.100s\"", key->name,
                     tree_shown(value));
        form_suggest_choice(loader, key->choices, value);
    } else if (shapes & AS_INT && tree_to_int(value, &number) &&
               (number < key->lowest || number > key->highest)) {
        loader_error(loader, value, "dsl.illegal-value",
                     "\"%s\" takes a number from %" PRId64 " to %" PRId64, key->name, key->lowest,
                     key->highest);
    } else if (shapes & (AS_NAME | AS_ID) && text[strspn(text, " \t\r\n")] == '\0') {
        loader_error(loader, value, "dsl.illegal-value", "this is blank");
    } else if (shapes & AS_ID && (strchr(text, '.') || !text_is_name(text, MAX_ID_BYTES))) {
        loader_error(loader, value, "dsl.illegal-value",
                     "an id is 1 to %d bytes of printable text, without a dot", MAX_ID_BYTES);
    }
}

static void check_value(Loader *loader, const Key *key, unsigned shapes, const Tree *value) {
    if (!form_fits(shapes, value)) {
        loader_error(loader, value, "dsl.illegal-value", "this must be %s",
                     form_describe(&loader->arena, shapes));
        if (shapes & AS_LIST && !tree_is(value, TREE_NULL))
            findings_hint(&loader->findings, "Start each item with \"- \", or put them in [ ].");
    } else if (shapes & AS_ANY) {
        return;
    } else if (tree_is_scalar(value)) {
        check_scalar(loader, key, shapes, value);
    } else if (value->kind == TREE_MAP && shapes & AS_RECORD) {
        form_check(loader, key->form, value);
    } else if (value->count == 0 && key->is_filled) {
        loader_error(loader, value, "dsl.illegal-value", "\"%s\" is empty", key->name);
    } else if (key->items != 0) {
        EACH_ITEM(item, value)
            check_value(loader, key, key->items, item);
    }
}

typedef struct {
    Key *items;
    const char **names;
    size_t count;
} KeyList;

static void add_key(Arena *arena, KeyList *list, Key key) {
    size_t count = list->count;
    ARENA_PUSH(arena, list->names, count, key.name);
    ARENA_PUSH(arena, list->items, list->count, key);
}

static KeyList list_keys(Arena *arena, const Form *form, const StepType *type) {
    KeyList list = {0};
    for (size_t i = 0; i <= FORM_MAX_TABLES; i++) {
        const Key *key = i < FORM_MAX_TABLES ? form->keys[i] : type ? type->keys : NULL;
        for (; key != NULL && key->name != NULL; key++)
            add_key(arena, &list, *key);
    }
    for (const Option *option = form_step_options(type); option->name != NULL; option++)
        add_key(arena, &list,
                (Key){option->name, AS_ANY, option->help, .is_required = option->is_required});
    return list;
}

/* Where a key belongs that is often put elsewhere, or NULL. */
static const char *proper_place(const Form *form, const char *key) {
    if (text_after(form->name, "used_") != NULL)
        return "Beside \"use\", nothing of the reusable resource can be overridden.";
    if (text_equal(form->name, "options"))
        return "\"options\" must be empty.";
    if (text_equal(key, "execution"))
        return "It goes on a source, a pipeline's step, a view or a sync.";
    if (text_equal(form->name, "pipeline") && form_is_choice("sync|push|query", key))
        return "It goes inside \"serve\".";
    return NULL;
}

static void report_unknown(Loader *loader, const Form *form, const KeyList *keys,
                           const Tree *member) {
    if (form->is_reusable && text_equal(member->key, "from")) {
        loader_error(loader, member, "dsl.forbidden-field", "a reusable %s has no \"from\"",
                     form->name);
        findings_hint(&loader->findings, "Put it beside \"use\" in the pipeline.");
        return;
    }
    const char *hint = proper_place(form, member->key);
    loader_error(loader, member, "dsl.unknown-field", "there is no key \"%.100s\" here",
                 member->key);
    if (hint != NULL)
        findings_hint(&loader->findings, "%s", hint);
    else
        findings_suggest(&loader->findings, member->key, keys->names, keys->count);
}

static void report_type(Loader *loader, const Form *form, const Tree *record) {
    const Tree *given = tree_get(record, "type");
    if (given == NULL && !form->is_reusable) {
        loader_error(loader, record, "dsl.composition", "a step needs either \"type\" or \"use\"");
    } else if (tree_is_scalar(given)) {
        Buffer types = {0};
        for (const StepType *type = form_step_types; type->name != NULL; type++)
            buffer_item(&types, "|", "%s", type->name);
        loader_error(loader, given, "dsl.illegal-value", "there is no step of type \"%.100s\"",
                     tree_shown(given));
        form_suggest_choice(loader, buffer_finish(&types, &loader->arena), given);
    }
}

static void check_wait(Loader *loader, const Tree *wait) {
    const char *text = wait->text, *unit = text + strspn(text, "0123456789");
    int64_t ms;
    if (unit == text || (text[0] == '0' && unit > text + 1) || !form_is_choice("ms|s|m", unit) ||
        !text_to_duration_ms(text, &ms) || ms > 60000)
        loader_error(loader, wait, "dsl.illegal-value",
                     "\"max_wait\" takes a whole number and ms, s or m, from 0ms to 60s");
}

void form_check(Loader *loader, const Form *form, const Tree *record) {
    if (form->reference != NULL && tree_find(record, "use") != NULL)
        form = form->reference;
    const StepType *type = form->has_body ? form_step_type(record) : NULL;
    KeyList keys = list_keys(&loader->arena, form, type);
    bool *is_meant = ARENA_NEW(&loader->arena, bool, keys.count);
    if (form->has_body && type == NULL)
        report_type(loader, form, record);
    EACH_ITEM(member, record) {
        size_t i = 0;
        while (i < keys.count && !text_equal(keys.names[i], member->key))
            i++;
        if (i < keys.count && member->kind != TREE_NULL)
            check_value(loader, &keys.items[i], keys.items[i].shapes, member);
        /* With no type, there is no telling which keys it takes. */
        if (i < keys.count || member->unresolved_key != NULL ||
            (form->has_body && type == NULL && !text_equal(member->key, "from")))
            continue;
        report_unknown(loader, form, &keys, member);
        const char *meant = member->index < MAX_GUESSES
                                ? suggest_nearest(member->key, keys.names, keys.count)
                                : NULL;
        for (i = 0; i < keys.count; i++)
            is_meant[i] |= keys.names[i] == meant;
    }
    for (size_t i = 0; i < keys.count; i++) {
        if (!keys.items[i].is_required || is_meant[i] || tree_get(record, keys.names[i]) != NULL)
            continue;
        loader_error(loader, loader_member(loader, record, keys.names[i]), "dsl.missing-field",
                     "\"%s\" is missing", keys.names[i]);
        findings_hint(&loader->findings, "%s.", keys.items[i].help);
    }
    if (text_equal(form->name, "batch") && tree_is_scalar(tree_get(record, "max_wait")))
        check_wait(loader, tree_get(record, "max_wait"));
}
