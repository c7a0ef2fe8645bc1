/* An expression may hold a secret, such as a hash's salt. So a node is stored as it was written,
 * and with its variables' values only among the secrets. */
#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "lang/workspace/pipeline.h"

static json_t *as_written(const Tree *tree) {
    if (tree->written != NULL)
        return json_string(tree->written);
    if (tree->kind < TREE_LIST)
        return tree_json(tree);
    json_t *json = tree->kind == TREE_MAP ? json_object() : json_array();
    EACH_ITEM(item, tree) {
        if (item->key != NULL)
            json_object_set_new(json, item->key, as_written(item));
        else
            json_array_append_new(json, as_written(item));
    }
    return json;
}

static bool has_variable(const Tree *tree) {
    for (size_t i = 0; i < tree->count; i++)
        if (has_variable(tree->items[i]))
            return true;
    return tree->written != NULL;
}

static void mask_config(json_t *config, const Tree *map) {
    static const char *const TEXTS[] = {"expr", "fields", "script", "sql", "format"};
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        const Tree *given = tree_get(map, TEXTS[i]);
        if (given != NULL && has_variable(given) && json_object_get(config, TEXTS[i]) != NULL)
            json_object_set_new(config, TEXTS[i], as_written(given));
    }
}

static void mask_filters(json_t *selectors, const Tree *tables) {
    size_t i;
    json_t *selector;
    EACH_ITEM(table, tables) {
        const Tree *filter = tree_get(table, "filter");
        if (filter == NULL || filter->written == NULL)
            continue;
        json_array_foreach(selectors, i, selector)
            if (text_equal(field_text(selector, "expr"), filter->text))
                json_object_set_new(selector, "expr", as_written(filter));
    }
}

void node_mask(json_t *node, NodePlace place, json_t *secrets) {
    json_t *config = json_object_get(node, "config"), *use = json_object_get(node, "use");
    json_t *clear =
        json_pack("{so so}", "config", json_deep_copy(config), "use", json_deep_copy(use));
    mask_config(config, place.config);
    mask_filters(json_object_get(use, "tables"), tree_get(place.use, "tables"));
    bool is_masked = !json_equal(config, json_object_get(clear, "config")) ||
                     !json_equal(use, json_object_get(clear, "use"));
    /* So that another value, or another order of rules, makes another version. */
    if (is_masked || json_object_size(json_object_get(config, "fields")) > 1 ||
        json_object_size(json_object_get(config, "format")) > 1)
        json_object_set_new(node, "digest",
                            json_sprintf("%08" PRIx32, (uint32_t)json_hash(clear, 0)));
    if (is_masked) {
        if (json_object_get(secrets, DEFINITION_MASKED_NODES) == NULL)
            json_object_set_new(secrets, DEFINITION_MASKED_NODES, json_object());
        json_object_set(json_object_get(secrets, DEFINITION_MASKED_NODES), field_text(node, "id"),
                        clear);
    }
    json_decref(clear);
}
