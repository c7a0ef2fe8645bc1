#include "engine/sheets.h"

#include "base/json.h"
#include "data/row_json.h"
#include "engine/leg.h"

void sheets_open(Sheets *sheets, const Plan *plan, size_t row_count) {
    *sheets = (Sheets){plan, row_count, .by_node = json_object()};
    pthread_mutex_init(&sheets->lock, NULL);
}

static json_t *new_sheet(const Node *node, const Table *table) {
    json_t *names = json_array();
    for (size_t i = 0; table != NULL && i < table->column_count; i++)
        json_array_append_new(names, json_string(table->columns[i].name));
    return json_pack("{ss ss ss* so s[]}", "id", node_title(node), "type", node_type(node), "table",
                     table ? table->src : NULL, "columns", names, "rows");
}

void sheets_add(void *context, const Node *node, const View *view) {
    Sheets *sheets = context;
    const char *table = view->table->src ? view->table->src : "";
    pthread_mutex_lock(&sheets->lock);
    if (json_object_get(sheets->by_node, node->id) == NULL)
        json_object_set_new(sheets->by_node, node->id, json_object());
    json_t *tables = json_object_get(sheets->by_node, node->id);
    if (json_object_get(tables, table) == NULL)
        json_object_set_new(tables, table,
                            json_pack("{sI so}", "turn", (json_int_t)sheets->turn, "sheet",
                                      new_sheet(node, view->table)));
    json_t *entry = json_object_get(tables, table),
           *rows = json_object_get(json_object_get(entry, "sheet"), "rows");
    for (size_t i = 0; field_count(entry, "turn") == sheets->turn && i < view->row_count &&
                       json_array_size(rows) < sheets->row_count;
         i++)
        json_array_append_new(rows,
                              row_to_json(view->table, (Image){view->columns, view->rows[i]}));
    pthread_mutex_unlock(&sheets->lock);
}

json_t *sheets_close(Sheets *sheets) {
    const Plan *plan = sheets->plan;
    json_t *list = json_array(), *entry;
    for (const Node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        json_t *tables = json_object_get(sheets->by_node, node->id);
        const char *table;
        if (tables == NULL)
            json_array_append_new(list, new_sheet(node, NULL));
        json_object_foreach(tables, table, entry)
            json_array_append(list, json_object_get(entry, "sheet"));
    }
    json_decref(sheets->by_node);
    pthread_mutex_destroy(&sheets->lock);
    return list;
}
