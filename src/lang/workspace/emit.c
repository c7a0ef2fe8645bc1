/* Writes trees as YAML again. A source's address and credentials give way to a "connection" that
 * has the address as it is shown. Comments are lost, and with them any password that one has. */
#include <yaml.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "lang/workspace/connector.h"

typedef struct {
    yaml_emitter_t yaml;
    yaml_event_t event;
    Buffer out;
    const Connection *connection; /* of the resource that is being written, or NULL */
    bool has_failed;
} Emitter;

static int take_output(void *context, unsigned char *bytes, size_t size_bytes) {
    buffer_add(context, bytes, size_bytes);
    return 1;
}

static void send(Emitter *out, int is_made) {
    if (is_made && out->has_failed)
        yaml_event_delete(&out->event);
    out->has_failed = out->has_failed || !is_made || !yaml_emitter_emit(&out->yaml, &out->event);
}

static void emit_text(Emitter *out, const char *text, bool must_quote) {
    yaml_scalar_style_t style = strchr(text, '\n') ? YAML_LITERAL_SCALAR_STYLE
                                : must_quote       ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                                   : YAML_ANY_SCALAR_STYLE;
    send(out, yaml_scalar_event_initialize(&out->event, NULL, NULL, (const yaml_char_t *)text, -1,
                                           1, 1, style));
}

static bool is_plain_option(const char *driver_name, const char *key) {
    const Driver *driver = loader_driver(driver_name);
    return connector_takes_option(driver, key) && !option_find(driver->options, key)->is_secret;
}

static bool is_kept(const Emitter *out, const Tree *member) {
    const Connection *connection = out->connection;
    if (connection == NULL || member->parent != connection->config)
        return true;
    const Connector *connector = connection->connector;
    return form_is_choice(connector->is_one_table
                              ? "filePathString|path|protocol|table|modelName|encoding"
                              : "schema|slot_limit|volume_size",
                          member->key) ||
           is_plain_option(connector->reader, member->key) ||
           is_plain_option(connector->writer, member->key);
}

static bool is_short_list(const Tree *list) {
    enum { MAX_ITEMS = 6 };
    for (size_t i = 0; i < list->count; i++)
        if (!tree_is_scalar(list->items[i]) || list->items[i]->written != NULL)
            return false;
    return list->count <= MAX_ITEMS;
}

static void emit_tree(Emitter *out, const Tree *tree) {
    if (tree->kind < TREE_LIST) {
        emit_text(out, tree->kind == TREE_NULL ? "null" : tree_shown(tree),
                  tree->kind == TREE_TEXT && tree_kind_of(tree->text) != TREE_TEXT);
        return;
    }
    if (tree->kind == TREE_LIST) {
        send(out, yaml_sequence_start_event_initialize(
                      &out->event, NULL, NULL, 1,
                      is_short_list(tree) ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE));
        for (size_t i = 0; i < tree->count; i++)
            emit_tree(out, tree->items[i]);
        send(out, yaml_sequence_end_event_initialize(&out->event));
        return;
    }
    const Connection *connection = out->connection;
    send(out,
         yaml_mapping_start_event_initialize(&out->event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE));
    if (connection != NULL && tree == connection->config && !connection->connector->is_one_table &&
        strchr(connection->address.shown, ':') != NULL) {
        emit_text(out, "connection", false);
        emit_text(out, connection->address.shown, false);
    }
    for (size_t i = 0; i < tree->count; i++) {
        if (!is_kept(out, tree->items[i]))
            continue;
        emit_text(out, tree->items[i]->key, text_equal(tree->items[i]->key, "<<"));
        emit_tree(out, tree->items[i]);
    }
    send(out, yaml_mapping_end_event_initialize(&out->event));
}

static void emit_document(Emitter *out, const Tree *tree, const Connection *connection) {
    out->connection = connection;
    send(out, yaml_document_start_event_initialize(&out->event, NULL, NULL, NULL, 1));
    emit_tree(out, tree);
    send(out, yaml_document_end_event_initialize(&out->event, 1));
}

const char *loader_emit(Loader *loader, Arena *arena, const Tree *pipeline) {
    Emitter out = {0};
    const char *id;
    json_t *number;
    memory_check(yaml_emitter_initialize(&out.yaml) ? &out : NULL);
    yaml_emitter_set_output(&out.yaml, take_output, &out.out);
    yaml_emitter_set_unicode(&out.yaml, 1);
    yaml_emitter_set_width(&out.yaml, -1);
    send(&out, yaml_stream_start_event_initialize(&out.event, YAML_UTF8_ENCODING));
    json_object_foreach(loader->used, id, number) {
        const Resource *resource = loader->resources[json_integer_value(number)];
        emit_document(&out, resource->tree, resource->connection);
    }
    emit_document(&out, pipeline, NULL);
    send(&out, yaml_stream_end_event_initialize(&out.event));
    yaml_emitter_delete(&out.yaml);
    const char *text = buffer_finish(&out.out, arena);
    return out.has_failed ? NULL : text;
}
