#include "lang/files.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "lang/document.h"
#include "lang/workspace.h"

enum { MAX_FOLDER_DEPTH = 16 };

static bool is_named(const char *path, const char *pattern) {
    return fnmatch(pattern, path, FNM_CASEFOLD) == 0;
}

static bool is_yaml(const char *path) {
    return is_named(path, "*.yml") || is_named(path, "*.yaml");
}

static void add_files(Arena *arena, const char *path, int depth, FileList *list) {
    struct stat status;
    struct dirent **entries;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode)) {
        if (is_yaml(path) && (depth == 0 || is_named(path, "*.tap.yml") || workspace_claims(path)))
            ARENA_PUSH(arena, list->workspace, list->workspace_count, path);
        else if (depth == 0 || is_named(path, "*.json"))
            ARENA_PUSH(arena, list->blueprints, list->blueprint_count, path);
        return;
    }
    int entry_count = depth < MAX_FOLDER_DEPTH ? scandir(path, &entries, NULL, alphasort) : -1;
    if (entry_count < 0) /* reading it as a file will say what is wrong */
        ARENA_PUSH(arena, list->blueprints, list->blueprint_count, path);
    for (int i = 0; i < entry_count; i++) {
        if (entries[i]->d_name[0] != '.')
            add_files(arena,
                      arena_printf(arena, "%s%s%s", path, text_matches(path, "*/") ? "" : "/",
                                   entries[i]->d_name),
                      depth + 1, list);
        free(entries[i]);
    }
    if (entry_count >= 0)
        free(entries);
}

/* Beside a workspace there may be other JSON, such as a key file. */
static bool may_be_blueprint(const char *path) {
    Arena arena = {0};
    Document document;
    bool may_be =
        !is_named(path, "*.json") || (document_load(path, NULL, &document, &(Findings){&arena}) &&
                                      strstr(document.text.data, "\"nodes\"") != NULL);
    arena_free(&arena);
    return may_be;
}

static void add_found(Arena *arena, const FileList *found, json_t *seen, FileList *list) {
    for (size_t i = 0; i < found->blueprint_count; i++)
        if (found->workspace_count == 0 || may_be_blueprint(found->blueprints[i]))
            ARENA_PUSH(arena, list->blueprints, list->blueprint_count, found->blueprints[i]);
    for (size_t i = 0; i < found->workspace_count; i++) {
        const char *absolute = path_absolute(arena, found->workspace[i]);
        if (json_object_get(seen, absolute) == NULL)
            ARENA_PUSH(arena, list->workspace, list->workspace_count, found->workspace[i]);
        json_object_set_new_nocheck(seen, absolute, json_true());
    }
}

static bool find_files(Arena *arena, const char *path, FileList *found, Error *err) {
    if (strstr(path, "://") != NULL)
        return error_set(err, ERR_USAGE, "this takes files and folders, and no address");
    add_files(arena, path, 0, found);
    if (found->blueprint_count + found->workspace_count > 0)
        return true;
    error_set(err, ERR_CONFIG, "the folder %s has no *.json file, and no workspace", path);
    return error_hint(err, "A workspace's files are *.tap.yml, or other YAML files that say "
                           "\"version: tapstate/v1\".");
}

bool files_list(Arena *arena, const char *const *paths, size_t path_count, FileList *list,
                Error *err) {
    json_t *seen = json_object();
    bool listed = true;
    *list = (FileList){0};
    for (size_t i = 0; listed && i < path_count; i++) {
        FileList found = {0};
        listed = find_files(arena, paths[i], &found, err);
        add_found(arena, &found, seen, list);
    }
    json_decref(seen);
    return listed;
}
