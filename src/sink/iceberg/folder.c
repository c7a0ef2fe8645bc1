/* Tables in DIR/<table>/. The highest v<N>.metadata.json is current, and a commit is the link that
 * makes the next, which fails if it exists. Some readers go by version-hint.text instead. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/path.h"
#include "base/text.h"
#include "sink/iceberg/catalog.h"
#include "store/secret.h"

enum { MAX_LOGGED_VERSIONS = 10, MAX_TRIES = 10 };

int64_t catalog_version_of(const char *file_name) {
    const char *digits = file_name + (file_name[0] == 'v');
    size_t size = strspn(digits, "0123456789");
    int64_t version;
    return text_matches(file_name, "*.metadata.json") &&
                   (digits > file_name ? digits[size] == '.' : digits[size] == '-' && size != 8) &&
                   size < 18 && text_to_int((Slice){digits, size}, &version)
               ? version
               : -1;
}

/* Any name is one folder. */
static const char *folder_of(Catalog *catalog, const char *name) {
    Buffer path = {0};
    buffer_printf(&path, "%s/", catalog->address->folder);
    for (const char *c = name; *c != '\0'; c++) {
        if (*c == '/' || *c == '%' || (*c == '.' && c == name))
            buffer_printf(&path, "%%%02X", *c);
        else
            buffer_add_char(&path, *c);
    }
    return buffer_finish(&path, &catalog->scratch);
}

static const char *file_of(Catalog *catalog, const char *folder, int64_t version) {
    return arena_printf(&catalog->scratch, "%s/metadata/v%" PRId64 ".metadata.json", folder,
                        version);
}

/* A folder that is missing is made with the first table. */
static bool open_folder(Catalog *catalog, Error *err) {
    const char *path = catalog->address->folder;
    struct stat status;
    while (stat(path, &status) != 0) {
        if (errno != ENOENT)
            return storage_disk_failed("use", path, err);
        path = path_folder(&catalog->scratch, path);
    }
    errno = ENOTDIR;
    return (S_ISDIR(status.st_mode) && access(path, R_OK | W_OK | X_OK) == 0) ||
           storage_disk_failed("write to", path, err);
}

static bool list_tables(Catalog *catalog, Arena *arena, Names *names, Error *err) {
    if (!storage_list(catalog->storage, arena, catalog->address->folder, names, err))
        return false;
    for (size_t i = 0; i < names->count; i++) {
        char *out = (char *)names->items[i];
        for (const char *c = out; (*out = *c) != '\0'; out++) {
            bool is_escape = *c == '%' && c[1] == '2' && text_hex_digit(c[2]) >= 0;
            *out = (char)(is_escape ? 0x20 + text_hex_digit(c[2]) : *c);
            c += is_escape ? 3 : 1;
        }
    }
    return true;
}

static bool load_once(Catalog *catalog, const char *folder, json_t **loaded, Error *err) {
    Arena *arena = &catalog->scratch;
    const char *place = arena_printf(arena, "%s/metadata", folder), *path = NULL;
    int64_t highest = -1;
    Names names;
    if (!storage_list(catalog->storage, arena, place, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (catalog_version_of(names.items[i]) > highest) {
            highest = catalog_version_of(names.items[i]);
            path = arena_printf(arena, "%s/%s", place, names.items[i]);
        }
    Buffer text = {0};
    bool read = path == NULL || storage_read(catalog->storage, path, 0, 0, &text, err);
    json_t *metadata =
        read && path ? json_loadb(buffer_text(&text), text.size_bytes, JSON_ALLOW_NUL, NULL) : NULL;
    buffer_free(&text);
    if (!read || path == NULL)
        return read;
    if (metadata == NULL) {
        error_set(err, ERR_CONFIG, "%s is not JSON", path);
        return error_hint(err,
                          "Restore it, or move the table's folder away to have it copied again.");
    }
    *loaded = json_pack("{so ss? sI}", "metadata", metadata, "metadata-location", path, "version",
                        (json_int_t)highest);
    return true;
}

/* Its files are named by their whole paths, so we would write to and clean out the original. */
static bool check_not_moved(Catalog *catalog, const char *folder, json_t **loaded, Error *err) {
    const char *location =
        storage_path(field_text(json_object_get(*loaded, "metadata"), "location"));
    if (*loaded == NULL || text_equal(path_absolute(&catalog->scratch, location),
                                      path_absolute(&catalog->scratch, folder)))
        return true;
    error_set(err, ERR_CONFIG, "the table in %s was made in %s, and an Iceberg table cannot move",
              folder, location);
    json_decref(*loaded);
    *loaded = NULL;
    return error_hint(err, "Move it back, or remove it to have it copied again.");
}

static bool load_table(Catalog *catalog, const char *name, json_t **loaded, Error *err) {
    arena_reset(&catalog->scratch);
    const char *folder = folder_of(catalog, name);
    *loaded = NULL;
    for (int tries = 1; !load_once(catalog, folder, loaded, err); tries++)
        if (err->code != ERR_SCHEMA || tries == MAX_TRIES)
            return false;
    return check_not_moved(catalog, folder, loaded, err);
}

/* settle removes those that a crash leaves. */
static bool write_draft(Catalog *catalog, const char *folder, const char *text, const char **path,
                        Error *err) {
    *path = arena_printf(&catalog->scratch, "%s/metadata/%s.draft", folder,
                         secret_random_id(&catalog->scratch, 8));
    if (storage_put(catalog->storage, *path, slice_of(text), err))
        return true;
    unlink(*path);
    return false;
}

/* Of two writers, the one that finishes last also writes the highest. */
static bool write_hint(Catalog *catalog, const char *folder, int64_t version, Error *err) {
    const char *hint = arena_printf(&catalog->scratch, "%s/metadata/version-hint.text", folder),
               *draft;
    do {
        if (!write_draft(catalog, folder, arena_printf(&catalog->scratch, "%" PRId64, version),
                         &draft, err) ||
            (rename(draft, hint) != 0 && !storage_disk_failed("write", hint, err)))
            return false;
    } while (access(file_of(catalog, folder, ++version), F_OK) == 0);
    return true;
}

/* Old versions are removed in order. So if the base is gone, the name may have been used before. */
static bool write_version(Catalog *catalog, const char *folder, const char *base, int64_t version,
                          json_t *metadata, Error *err) {
    const char *path = file_of(catalog, folder, version), *draft;
    if (!write_draft(catalog, folder, json_finish(&catalog->scratch, metadata), &draft, err))
        return false;
    bool is_current = base == NULL || access(base, F_OK) == 0;
    bool linked = is_current && link(draft, path) == 0;
    if (!linked && is_current && errno != EEXIST)
        storage_disk_failed("create", path, err);
    else
        error_set(err, ERR_OUTDATED, "another writer has changed the table");
    unlink(draft);
    if (!linked || (base != NULL && access(base, F_OK) != 0))
        return false;
    fault_point("before_version_hint");
    return write_hint(catalog, folder, version, err);
}

static bool settle(Catalog *catalog, const char *name, const json_t *loaded, Error *err) {
    Arena *arena = &catalog->scratch;
    const char *folder = folder_of(catalog, name),
               *place = arena_printf(arena, "%s/metadata", folder);
    int64_t version = field_int(loaded, "version");
    Buffer hint = {0};
    Names names;
    bool is_right =
        storage_read(catalog->storage, arena_printf(arena, "%s/version-hint.text", place), 0, 0,
                     &hint, err) &&
        text_equal(buffer_text(&hint), arena_printf(arena, "%" PRId64, version));
    buffer_free(&hint);
    if (!storage_list(catalog->storage, arena, place, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (text_matches(names.items[i], "*.draft"))
            unlink(arena_printf(arena, "%s/%s", place, names.items[i]));
    return storage_sync_folder(place, err) &&
           (is_right || access(file_of(catalog, folder, version), F_OK) != 0 ||
            write_hint(catalog, folder, version, err));
}

static bool create_table(Catalog *catalog, const char *name, json_t *schema, json_t *properties,
                         Error *err) {
    Arena *arena = &catalog->scratch;
    const char *folder = folder_of(catalog, name);
    /* Readers take the rest of a URI as it is, but end it at these. */
    const char *location =
        arena_printf(arena, "%s%s", strpbrk(folder, "#?;%") ? "" : "file://", folder);
    const char *id = secret_random_id(arena, 16);
    json_t *metadata = json_pack(
        "{si ss ss si sI sI s[O] si s[{si s[]}] si si s[{si s[]}] si sO si s{} s[] s[] s[]}",
        "format-version", 2, "table-uuid",
        arena_printf(arena, "%.8s-%.4s-4%.3s-8%.3s-%.12s", id, id + 8, id + 12, id + 16, id + 20),
        "location", location, "last-sequence-number", 0, "last-updated-ms",
        (json_int_t)(clock_wall_ms()), "last-column-id",
        (json_int_t)json_array_size(json_object_get(schema, "fields")), "schemas", schema,
        "current-schema-id", 0, "partition-specs", "spec-id", 0, "fields", "default-spec-id", 0,
        "last-partition-id", 999, "sort-orders", "order-id", 0, "fields", "default-sort-order-id",
        0, "properties", properties, "current-snapshot-id", -1, "refs", "snapshots", "snapshot-log",
        "metadata-log");
    return (write_version(catalog, folder, NULL, 1, metadata, err) || err->code == ERR_OUTDATED) &&
           storage_sync_folder(folder, err) && storage_sync_folder(catalog->address->folder, err);
}

static json_t *member(json_t *metadata, const char *name, json_t *(*make)(void)) {
    json_t *empty = make();
    if (json_object_get(metadata, name) == NULL ||
        json_typeof(json_object_get(metadata, name)) != json_typeof(empty))
        json_object_set(metadata, name, empty);
    json_decref(empty);
    return json_object_get(metadata, name);
}

static void remove_snapshot(json_t *metadata, int64_t id) {
    static const char *const LISTS[] = {"snapshots", "snapshot-log", "statistics",
                                        "partition-statistics"};
    for (size_t i = 0; i < COUNT_OF(LISTS); i++) {
        json_t *list = json_object_get(metadata, LISTS[i]);
        for (size_t at = json_array_size(list); at-- > 0;)
            if (field_int(json_array_get(list, at), "snapshot-id") == id)
                json_array_remove(list, at);
    }
}

/* Just those that this driver makes. */
static void apply_update(json_t *metadata, json_t *update, json_int_t now_ms) {
    const char *action = field_text(update, "action");
    json_t *snapshot = json_object_get(update, "snapshot"),
           *schema = json_object_get(update, "schema"), *each;
    size_t i;
    if (text_equal(action, "add-snapshot")) {
        json_array_append(member(metadata, "snapshots", json_array), snapshot);
        json_object_set(metadata, "last-sequence-number",
                        json_object_get(snapshot, "sequence-number"));
    } else if (text_equal(action, "set-snapshot-ref")) {
        json_t *id = json_object_get(update, "snapshot-id");
        json_object_set(metadata, "current-snapshot-id", id);
        json_object_update_new(member(member(metadata, "refs", json_object), "main", json_object),
                               json_pack("{sO ss}", "snapshot-id", id, "type", "branch"));
        json_array_append_new(member(metadata, "snapshot-log", json_array),
                              json_pack("{sO sI}", "snapshot-id", id, "timestamp-ms", now_ms));
    } else if (text_equal(action, "add-schema")) {
        json_array_append(member(metadata, "schemas", json_array), schema);
        json_object_set(metadata, "current-schema-id", json_object_get(schema, "schema-id"));
        json_object_set(metadata, "last-column-id", json_object_get(update, "last-column-id"));
    } else if (text_equal(action, "set-current-schema") && field_int(update, "schema-id") >= 0) {
        json_object_set(metadata, "current-schema-id", json_object_get(update, "schema-id"));
    } else if (text_equal(action, "set-properties")) {
        json_object_update(member(metadata, "properties", json_object),
                           json_object_get(update, "updates"));
    }
    json_array_foreach(json_object_get(update, "removals"), i, each)
        json_object_del(json_object_get(metadata, "properties"), json_string_value(each));
    json_array_foreach(json_object_get(update, "snapshot-ids"), i, each)
        remove_snapshot(metadata, json_integer_value(each));
}

static bool commit(Catalog *catalog, const char *name, const json_t *loaded, json_t *updates,
                   Error *err) {
    arena_reset(&catalog->scratch);
    json_t *metadata = json_deep_copy(json_object_get(loaded, "metadata")), *update;
    json_t *log = member(metadata, "metadata-log", json_array);
    const char *base = field_text(loaded, "metadata-location"), *folder = folder_of(catalog, name);
    json_int_t last_ms = field_int(metadata, "last-updated-ms"), now_ms = clock_wall_ms();
    size_t i;
    now_ms = now_ms > last_ms ? now_ms : last_ms + 1;
    json_array_foreach(updates, i, update)
        apply_update(metadata, update, now_ms);
    json_object_set_new(metadata, "last-updated-ms", json_integer(now_ms));
    json_array_append_new(log,
                          json_pack("{ss sI}", "metadata-file", base, "timestamp-ms", last_ms));
    while (json_array_size(log) > MAX_LOGGED_VERSIONS)
        json_array_remove(log, 0);
    return write_version(catalog, folder, base, field_int(loaded, "version") + 1, metadata, err);
}

const CatalogKind catalog_folder = {open_folder,  list_tables, load_table,
                                    create_table, commit,      settle};
