#include "base/json.h"
#include "base/text.h"
#include "lang/workspace/pipeline.h"
#include "plan/workspace.h"

static bool has_alias(const Input *input, const char *alias) {
    return alias == NULL || (input->alias != NULL && text_equal(input->alias, alias));
}

static void add_source(const Input *input, Outflow *outflow) {
    const Connection *connection = input->supply->connection;
    if (input->tables != NULL && !workspace_is_pattern(input->tables)) {
        json_object_set_new(outflow->tables, input->tables, json_false());
        return;
    }
    outflow->has_others |= connection == NULL || connection->is_open;
    for (size_t i = 0; connection && !input->prefers && i < connection->table_count; i++)
        if (!input->tables || workspace_pattern_matches(input->tables, connection->tables[i].src))
            json_object_set_new(outflow->tables, connection->tables[i].src, json_false());
}

/* alias is NULL for all inputs. */
static Outflow gather(Loader *loader, const Part *part, const char *alias) {
    Outflow outflow = {loader_keep(loader, json_object())};
    const Input *first = NULL;
    for (size_t i = 0; i < part->input_count; i++) {
        const Input *input = &part->inputs[i];
        if (!has_alias(input, alias))
            continue;
        /* Of the sources that may have a table, only one does. */
        outflow.is_several |=
            first != NULL && !(input->is_optional && first->token == input->token);
        first = first ? first : input;
        if (input->step == NULL) {
            add_source(input, &outflow);
            continue;
        }
        const Outflow *above = outflow_of(loader, input->step);
        json_object_update(outflow.tables, above->tables);
        outflow.has_others |= above->has_others;
        outflow.is_several |= above->is_several;
        outflow.unwind = outflow.unwind ? outflow.unwind : above->unwind;
    }
    return outflow;
}

bool outflow_is_several(Loader *loader, const Part *part, const char *alias) {
    return gather(loader, part, alias).is_several;
}

const Outflow *outflow_of(Loader *loader, Part *part) {
    Outflow *outflow = &part->outflow;
    if (outflow->tables != NULL)
        return outflow;
    bool has_root = part->type != NULL && part->type->has_aliases;
    *outflow = gather(loader, part,
                      has_root ? field_text(json_object_get(part->config, "root"), "from") : NULL);
    const char *name;
    json_t *is_united;
    if (has_root) {
        outflow->is_several = false;
        outflow->unwind = NULL;
    } else if (part_is(part, "unwind")) {
        outflow->unwind = part->wired;
    } else if (part_is(part, "union")) {
        outflow->is_several = true;
        json_object_foreach(outflow->tables, name, is_united)
            json_object_set_new(outflow->tables, name, json_true());
    }
    return outflow;
}
