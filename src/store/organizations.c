#include "store/organizations.h"

#include <inttypes.h>

#include "base/text.h"
#include "client/pg_address.h"
#include "store/audit.h"
#include "store/logins.h"
#include "store/secret.h"

enum { MAX_ID_BYTES = 63 };

bool organization_check_id(const char *noun, const char *id, Error *err) {
    size_t size = strspn(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    return (size > 0 && size <= MAX_ID_BYTES && id[size] == '\0' && id[0] != '-') ||
           error_set(err, ERR_USAGE, "the id of %s is 1 to %d letters, digits, _ and -", noun,
                     MAX_ID_BYTES);
}

static Store *open_at(const Store *root, Arena *arena, const char *id, const char *location,
                      const char *password, Error *err) {
    Address address;
    if (root->kind == DB_POSTGRES)
        address = pg_other_login(arena, &root->address, location, location, password);
    else if (!sqlite_resolve_address(arena, arena_printf(arena, "%s/%s.db", root->folder, location),
                                     &address, err))
        return NULL;
    return store_open_beside(root, id, &address, err);
}

/* A schema would not do: every login of a database can read its whole catalog. */
static bool create_database(Store *root, Arena *arena, const char *name, const char *password,
                            Error *err) {
    Db *db = &root->db;
    if (!store_borrow(root, err))
        return false;
    bool created =
        login_create(db, arena, name, password, err) &&
        db_exec(db, arena_printf(arena, "GRANT %s TO CURRENT_USER", name), NO_PARAMS, err) &&
        db_exec(db,
                arena_printf(arena, "CREATE DATABASE %s OWNER %s TEMPLATE template0", name, name),
                NO_PARAMS, err) &&
        db_exec(db, arena_printf(arena, "REVOKE ALL ON DATABASE %s FROM PUBLIC", name), NO_PARAMS,
                err);
    return store_give_back(root, created, err) ||
           error_hint(err,
                      "To add an organization, the store's user needs CREATEDB and CREATEROLE.");
}

static bool refuse_taken(const char *id, Error *err) {
    return error_set(err, ERR_CONFLICT, "there is an organization %s already", id);
}

/* It is listed last, so a crash leaves no organization that is half made. */
static bool add(Store *root, Arena *arena, const char *id, Error *err) {
    const char *location = arena_printf(arena, "tailrace_%s", secret_random_id(arena, 8)), *sealed;
    const char *password = root->kind == DB_POSTGRES ? secret_random_id(arena, 24) : "";
    Rows rows;
    if (!organization_check_id("an organization", id, err) ||
        !store_query(root, arena, "SELECT 1 FROM x_organizations WHERE id = $1",
                     PARAMS(param_text(id)), &rows, err) ||
        (rows.count > 0 && !refuse_taken(id, err)) ||
        !secret_seal(root, arena, password, &sealed, err) ||
        (root->kind == DB_POSTGRES && !create_database(root, arena, location, password, err)))
        return false;
    Store *store = open_at(root, arena, id, location, password, err);
    bool is_ready =
        store != NULL && (root->kind != DB_POSTGRES || login_add_reader(root, store, err));
    store_close(store);
    if (!is_ready || !store_begin(root, err))
        return false;
    return store_end(
        root,
        db_query(
            &root->db, arena,
            "INSERT INTO x_organizations VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id",
            PARAMS(param_text(id), param_text(location), param_text(sealed)), &rows, err) &&
            (rows.count > 0 || refuse_taken(id, err)),
        err);
}

bool organization_add(Store *root, const char *id, Error *err) {
    Arena arena = {0};
    bool added = add(root, &arena, id, err);
    arena_free(&arena);
    return added;
}

bool organizations_list(Store *root, Arena *arena, const char ***ids, size_t *count, Error *err) {
    Rows rows;
    if (!store_query(root, arena, "SELECT id FROM x_organizations ORDER BY id", NO_PARAMS, &rows,
                     err))
        return false;
    *count = rows.count;
    *ids = ARENA_NEW(arena, const char *, rows.count);
    for (size_t i = 0; i < rows.count; i++)
        (*ids)[i] = rows_text(&rows, i, 0);
    return true;
}

Store *organization_open(Store *root, const char *id, Error *err) {
    if (text_equal(id, STORE_DEFAULT))
        return store_clone(root, root->patience_ms);
    Arena arena = {0};
    Rows rows;
    const char *password = "";
    bool is_found =
        organization_check_id("an organization", id, err) &&
        store_query(root, &arena,
                    "SELECT location, sealed_password FROM x_organizations WHERE id = $1",
                    PARAMS(param_text(id)), &rows, err) &&
        (rows.count > 0 || error_set(err, ERR_MISSING, "there is no organization %s", id)) &&
        secret_open(root, &arena, rows_text(&rows, 0, 1), &password, err);
    Store *store =
        is_found ? open_at(root, &arena, id, rows_text(&rows, 0, 0), password, err) : NULL;
    arena_free(&arena);
    return store;
}

bool organization_set_plan(Store *store, const char *name, int64_t max_pipelines, Error *err) {
    bool is_limited = max_pipelines != PLAN_UNLIMITED;
    if (!organization_check_id("a plan", name, err) || !store_begin(store, err))
        return false;
    Buffer detail = {0};
    buffer_printf(&detail, "%s pipelines",
                  is_limited ? text_count((uint64_t)max_pipelines).text : "unlimited");
    bool set =
        db_exec(&store->db, "UPDATE x_store SET plan = $1, max_pipelines = $2",
                PARAMS(param_text(name), is_limited ? param_int(max_pipelines) : param_text(NULL)),
                err) &&
        audit_put(store, "plan.set", name, buffer_text(&detail), err);
    buffer_free(&detail);
    return store_end(store, set, err);
}

json_t *organization_describe(Store *store, Error *err) {
    json_t *list = store_list(store,
                              "SELECT CAST($1 AS TEXT), plan, max_pipelines, (SELECT count(*) FROM "
                              "x_blueprints) FROM x_store",
                              PARAMS(param_text(store->organization)),
                              "id plan max_pipelines:i pipeline_count:i", err);
    json_t *one = json_incref(json_array_get(list, 0));
    json_decref(list);
    return one;
}

/* The turn lasts until the commit, so the count has every rival's pipeline that will be stored. */
bool organization_check_plan(Store *store, Arena *arena, Error *err) {
    Db *db = &store->db;
    Rows plan, count;
    if (!db_query(db, arena, "SELECT plan, max_pipelines FROM x_store", NO_PARAMS, &plan, err))
        return false;
    if (rows_is_null(&plan, 0, 1))
        return true;
    if (!db_take_turn(db, "x_store", "plan", err) ||
        !db_query(db, arena, "SELECT count(*) FROM x_blueprints", NO_PARAMS, &count, err))
        return false;
    int64_t most = rows_int(&plan, 0, 1);
    if (rows_int(&count, 0, 0) <= most)
        return true;
    error_set(err, ERR_DENIED,
              "the plan of the organization %s has a limit of %" PRId64 " pipeline%s",
              store->organization, most, most == 1 ? "" : "s");
    return error_hint(err,
                      "Delete one, or have the operator raise the limit with tailrace org plan.");
}

json_t *projects_list(Store *store, Error *err) {
    return store_list(
        store,
        "SELECT id, (SELECT count(*) FROM x_blueprints WHERE project = p.id),"
        " (SELECT count(*) FROM x_sources WHERE project = p.id) FROM x_projects p ORDER BY id",
        NO_PARAMS, "id pipeline_count:i connection_count:i", err);
}

bool project_check(Store *store, Arena *arena, const char *id, Error *err) {
    Rows rows;
    return db_query(&store->db, arena, "SELECT 1 FROM x_projects WHERE id = $1",
                    PARAMS(param_text(id)), &rows, err) &&
           (rows.count > 0 || error_set(err, ERR_MISSING, "there is no project %.63s", id));
}

bool project_add(Store *store, const char *id, Error *err) {
    if (!organization_check_id("a project", id, err) || !store_begin(store, err))
        return false;
    Arena arena = {0};
    Rows rows;
    bool added =
        db_query(&store->db, &arena,
                 "INSERT INTO x_projects VALUES ($1) ON CONFLICT DO NOTHING RETURNING id",
                 PARAMS(param_text(id)), &rows, err) &&
        (rows.count > 0 || error_set(err, ERR_CONFLICT, "there is a project %s already", id)) &&
        audit_put(store, "project.add", id, "", err);
    arena_free(&arena);
    return store_end(store, added, err);
}

bool project_remove(Store *store, const char *id, Error *err) {
    if (text_equal(id, STORE_DEFAULT))
        return error_set(err, ERR_CONFLICT, "the default project cannot be removed");
    if (!store_begin(store, err))
        return false;
    Arena arena = {0};
    Rows rows;
    bool removed =
        project_check(store, &arena, id, err) &&
        db_query(&store->db, &arena,
                 "DELETE FROM x_projects WHERE id = $1 AND id NOT IN (SELECT project FROM "
                 "x_blueprints UNION SELECT project FROM x_sources) RETURNING id",
                 PARAMS(param_text(id)), &rows, err) &&
        (rows.count > 0 ||
         error_set(err, ERR_CONFLICT, "the project %s still has pipelines or connections", id)) &&
        audit_put(store, "project.remove", id, "", err);
    arena_free(&arena);
    return store_end(store, removed, err);
}
