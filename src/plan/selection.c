#include "plan/selection.h"

#include "base/buffer.h"
#include "base/text.h"

static bool scan_part(Arena *arena, Scanner *in, NamePart *part) {
    Buffer text = {0};
    bool quoted = scan_if(in, '"');
    while (!in->failed) {
        bool ends = quoted ? scan_if(in, '"') && (in->at == in->end || *in->at != '"')
                           : in->at == in->end || *in->at == '.';
        if (ends)
            break;
        buffer_add_slice(&text, scan_bytes(in, 1));
    }
    part->text = buffer_finish(&text, arena);
    part->is_pattern = !quoted && strchr(part->text, '*') != NULL;
    return part->text[0] != '\0';
}

static bool parse_list(Arena *arena, const json_t *list, Selector **selectors, size_t *count,
                       Error *err) {
    *count = json_array_size(list);
    *selectors = ARENA_NEW(arena, Selector, *count);
    for (size_t i = 0; i < *count; i++) {
        Selector *selector = &(*selectors)[i];
        selector->text = json_string_value(json_array_get(list, i));
        Scanner in = scanner_of(slice_of(selector->text));
        bool valid = scan_part(arena, &in, &selector->name);
        if (valid && scan_if(&in, '.')) {
            selector->schema = selector->name;
            valid = scan_part(arena, &in, &selector->name);
        }
        if (!valid || !scanner_done(&in)) {
            error_set(err, ERR_CONFIG, "%s is not a table's name", selector->text);
            return error_hint(err, "Write table, schema.table or 'schema.*'. Put double quotes "
                                   "around a name that has a dot, a comma or a star in it.");
        }
    }
    return true;
}

bool selection_parse(Arena *arena, const Config *config, const Owner *owner, Selection *selection,
                     Error *err) {
    selection->owner = owner;
    return parse_list(arena, config_list(config, "tables"), &selection->included,
                      &selection->included_count, err) &&
           parse_list(arena, config_list(config, "exclude"), &selection->excluded,
                      &selection->excluded_count, err);
}

static bool part_matches(NamePart part, const char *name) {
    return part.is_pattern ? text_matches(name, part.text) : text_equal(name, part.text);
}

static bool selects(Selector *selector, const char *schema, const char *name, bool if_no_schema) {
    bool matches = part_matches(selector->name, name) &&
                   (selector->schema.text ? part_matches(selector->schema, schema) : if_no_schema);
    selector->used |= matches;
    return matches;
}

bool selection_excludes(Selection *selection, const char *schema, const char *name) {
    bool excluded = false;
    for (size_t i = 0; i < selection->excluded_count; i++)
        excluded |= selects(&selection->excluded[i], schema, name, true);
    return excluded;
}

Pick selection_pick(Selection *selection, const char *schema, const char *name,
                    bool in_default_schema) {
    Pick best = selection->included_count == 0 ? PICK_BY_DEFAULT : PICK_NONE;
    for (size_t i = 0; i < selection->included_count; i++) {
        Selector *selector = &selection->included[i];
        Pick pick = selector->schema.is_pattern ? PICK_BY_DEFAULT
                    : selector->name.is_pattern ? PICK_BY_SCHEMA
                                                : PICK_BY_NAME;
        if (selects(selector, schema, name, in_default_schema) && pick > best)
            best = pick;
    }
    const Owner *owner = selection->owner;
    bool is_wanted = owner == NULL || owner->wants_table == NULL ||
                     owner->wants_table(owner->context, schema, name, in_default_schema);
    return selection_excludes(selection, schema, name) || !is_wanted ? PICK_NONE : best;
}

void selection_report_unused(const Selection *selection, Severity severity, SelectorHint *hint,
                             const void *context, Findings *findings) {
    for (size_t i = 0; i < selection->included_count; i++) {
        const Selector *selector = &selection->included[i];
        if (selector->used)
            continue;
        findings_add(findings, severity, "the source has no table %s", selector->text);
        if (selection->is_of_workspace)
            findings->items[findings->count - 1].code = "actuation.source-table-not-discovered";
        findings_hint(findings, "%s",
                      selection->is_of_workspace
                          ? "Run tailrace discover to list those that it has. Case matters."
                          : hint(findings->arena, selector, context));
    }
    for (size_t i = 0; i < selection->excluded_count; i++)
        if (!selection->excluded[i].used)
            findings_add(findings, FINDING_WARNING, "--exclude %s matches no table",
                         selection->excluded[i].text);
}
