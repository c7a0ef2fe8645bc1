#include <stdio.h>
#include <sys/stat.h>

#include "base/json.h"
#include "cli/command.h"
#include "cli/grid.h"
#include "control/sources.h"
#include "lang/files.h"
#include "lang/replicate.h"

static bool discover(Invocation *call, const WorkspaceSource *source, json_t *tables, Error *err) {
    Findings findings = {.arena = &call->arena};
    if (!control_discover(source, call->stop, tables, &findings, err))
        return false;
    /* A table that cannot be read is no reason to hide the others. */
    for (size_t i = 0; i < findings.count; i++) {
        if (findings.items[i].severity < FINDING_WARNING)
            continue;
        findings.items[i].severity = FINDING_WARNING;
        finding_log(&findings.items[i]);
    }
    return true;
}

static bool discover_address(Invocation *call, json_t *tables, Error *err) {
    Definition definition;
    bool done =
        replicate_compile(&call->author, call->operands[0], "-", NULL, NULL, &definition, err);
    if (done) {
        const Node *node = plan_node(&definition.plan, ROLE_SOURCE);
        WorkspaceSource source = {node->address.shown, "", node->driver, node->address, ""};
        done = discover(call, &source, tables, err);
    }
    definition_free(&definition);
    return done;
}

static bool refuse_missing(Invocation *call, const Workspace *workspace, const char *path,
                           const char *id, Error *err) {
    if (id == NULL)
        return error_set(err, ERR_CONFIG, "%s has no source that can be read", path);
    Buffer ids = {0};
    for (size_t i = 0; i < workspace->source_count; i++)
        buffer_item(&ids, ", ", "%s", workspace->sources[i].id);
    error_set(err, ERR_CONFIG, "%s has no source %s", path, id);
    return workspace->source_count > 0 &&
           error_hint(err, "It has: %s", buffer_finish(&ids, &call->arena));
}

/* A fault in a resource that is not asked about does not count. */
static bool discover_among(Invocation *call, const Workspace *workspace, const char *path,
                           const char *id, json_t *tables, Error *err) {
    size_t count = 0;
    for (size_t i = 0; i < workspace->source_count; i++) {
        const WorkspaceSource *source = &workspace->sources[i];
        if (id != NULL ? !text_equal(source->id, id) : source->reader == NULL)
            continue;
        if (source->is_broken) {
            cli_log_diagnostics(workspace_diagnose(workspace));
            return error_set(err, ERR_CONFIG, "the source %s is not valid", source->id);
        }
        if (!discover(call, source, tables, err))
            return false;
        count++;
    }
    if (count == 0)
        cli_log_diagnostics(workspace_diagnose(workspace));
    return count > 0 || refuse_missing(call, workspace, path, id, err);
}

/* id may be NULL, for all. */
static bool discover_files(Invocation *call, const char *path, const char *id, json_t *tables,
                           Error *err) {
    FileList files;
    Workspace workspace;
    if (!files_list(&call->arena, &path, 1, &files, err))
        return false;
    Error unreached; /* only a source that names a saved connection needs the store */
    if (invocation_find_store(call, &unreached))
        call->author.store = call->store;
    workspace_read(&call->author, files.workspace, files.workspace_count, WORKSPACE_SOURCES,
                   &workspace);
    bool done = discover_among(call, &workspace, path, id, tables, err);
    workspace_free(&workspace);
    return done;
}

static bool exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0;
}

static bool is_address(const char *text) {
    return strstr(text, "://") != NULL || strstr(text, "${") != NULL ||
           strstr(text, "password=") != NULL;
}

static bool find_tables(Invocation *call, json_t *tables, Error *err) {
    const char *first = call->operands[0], *last = call->operands[call->operand_count - 1];
    if (call->operand_count == 2 && (is_address(first) || is_address(last)))
        return error_set(err, ERR_USAGE, "an address stands alone");
    if (call->operand_count == 2)
        return exists(first) || !exists(last) ? discover_files(call, first, last, tables, err)
                                              : discover_files(call, last, first, tables, err);
    if (is_address(first))
        return discover_address(call, tables, err);
    /* An id has no dot, and wins over a folder of its name. */
    WorkspaceSource source = {0};
    if (strchr(first, '.') == NULL &&
        (!invocation_find_store(call, err) ||
         (call->store != NULL &&
          !control_find_source(call->store, &call->arena, first, &source, err))))
        return false;
    if (source.id != NULL) {
        bool done = discover(call, &source, tables, err);
        json_decref(source.config);
        return done;
    }
    if (exists(first))
        return discover_files(call, first, NULL, tables, err);
    error_set(err, ERR_CONFIG, "%s is no address, file, folder or published source", first);
    return error_hint(err, "For one that is not published, write: tailrace discover PATH ID");
}

static const char *join_names(Arena *arena, const json_t *names) {
    Buffer list = {0};
    for (size_t i = 0; i < json_array_size(names); i++)
        buffer_item(&list, ", ", "%s", json_string_value(json_array_get(names, i)));
    return buffer_finish(&list, arena);
}

static void print_table(Arena *arena, const json_t *table, bool names_source) {
    const json_t *key = json_object_get(table, "key");
    Buffer heading = {0};
    buffer_printf(&heading, "%s%s%s: ", names_source ? field_text(table, "source") : "",
                  names_source ? "." : "", field_text(table, "name"));
    if (json_array_size(key) > 0)
        buffer_printf(&heading, "key (%s)", join_names(arena, key));
    else
        buffer_add_text(&heading, "no key");
    size_t i;
    json_t *item;
    json_array_foreach(json_object_get(table, "unique_keys"), i, item)
        buffer_printf(&heading, ", unique (%s)", join_names(arena, item));
    cli_print_line(buffer_finish(&heading, arena));
    Grid grid = {arena, 3};
    json_array_foreach(json_object_get(table, "columns"), i, item)
        GRID_ROW(&grid, "", field_text(item, "name"), field_text(item, "type"));
    grid_print(&grid);
}

static void print_tables(Arena *arena, const json_t *tables) {
    size_t count = json_array_size(tables);
    bool has_several = !text_equal(field_text(json_array_get(tables, 0), "source"),
                                   field_text(json_array_get(tables, count - 1), "source"));
    if (count == 0)
        printf("There are no tables.\n");
    for (size_t i = 0; i < count; i++) {
        printf("%s", i ? "\n" : "");
        print_table(arena, json_array_get(tables, i), has_several);
    }
}

static bool run(Invocation *call, Error *err) {
    json_t *tables = json_array();
    bool found = find_tables(call, tables, err);
    if (found && invocation_has(call, "json"))
        cli_print_json(json_incref(tables));
    else if (found)
        print_tables(&call->arena, tables);
    json_decref(tables);
    return found;
}

static const Option OPTIONS[] = {JSON_OPTION, {0}};

const Command command_discover = {
    .name = "discover",
    .operands = "SOURCE [ID]",
    .fewest_operands = 1,
    .most_operands = 2,
    .summary = "List a source's tables, with their keys and their columns' types. Changes nothing",
    .details = "SOURCE is an address, the id of a published source, or a workspace's file or "
               "folder.\nID then picks one of its sources.\n\nExamples:\n"
               "  tailrace discover postgres://app@db/shop\n"
               "  tailrace discover shop --json\n"
               "  tailrace discover workspace/ shop\n",
    .options = OPTIONS,
    .run = run,
};
