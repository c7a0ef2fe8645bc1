/* Each organization has a daemon of its own in this process, so none waits for another's workers.
 */
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "control/control.h"
#include "store/organizations.h"

enum { LOOK_MS = 1000, RETRY_MS = 5000 };

typedef struct Tenant {
    struct Tenant *next;
    const char *id;
    Store *root;
    ServeOptions options;
    Thread thread;
} Tenant;

typedef struct {
    Arena arena;
    const ServeOptions *options;
    Event stop; /* of the tenants */
    Tenant *first;
    int64_t due_ms;
} Tenants;

static void serve_tenant(void *argument) {
    Tenant *tenant = argument;
    Error err, told = {0};
    log_set_organization(tenant->id);
    do {
        Store *store = organization_open(tenant->root, tenant->id, &err);
        store_disconnect(tenant->root, tenant->options.stop);
        if ((store == NULL || !control_serve(store, &tenant->options, &err)) &&
            err.code != ERR_STOPPED && !text_equal(err.message, told.message)) {
            log_error(&err);
            told = err;
        }
        store_close(store);
    } while (!event_wait(tenant->options.stop, NULL, RETRY_MS));
}

static void take_up(Tenants *tenants, Store *root, const char *id) {
    for (const Tenant *known = tenants->first; known != NULL; known = known->next)
        if (text_equal(known->id, id))
            return;
    Tenant *tenant = ARENA_NEW(&tenants->arena, Tenant, 1);
    *tenant = (Tenant){tenants->first, arena_strdup(&tenants->arena, id),
                       store_clone(root, root->patience_ms), *tenants->options};
    tenant->root->stop = tenant->options.stop = &tenants->stop;
    tenants->first = tenant;
    thread_start(&tenant->thread, "organization", serve_tenant, tenant);
}

/* If the store is away, the default organization's daemon says so. */
static void look(void *context, Store *root) {
    Tenants *tenants = context;
    if (clock_monotonic_ms() < tenants->due_ms)
        return;
    Arena arena = {0};
    Error ignored;
    const char **ids;
    size_t count = 0;
    if (organizations_list(root, &arena, &ids, &count, &ignored))
        for (size_t i = 0; i < count; i++)
            if (!text_equal(ids[i], STORE_DEFAULT))
                take_up(tenants, root, ids[i]);
    tenants->due_ms = clock_monotonic_ms() + LOOK_MS;
    arena_free(&arena);
}

bool control_serve_all(Store *root, const ServeOptions *options, Error *err) {
    Tenants tenants = {.options = options};
    ServeOptions own = *options;
    own.on_poll = look;
    own.context = &tenants;
    event_init(&tenants.stop);
    bool served = control_serve(root, &own, err);
    event_set(&tenants.stop);
    for (Tenant *tenant = tenants.first; tenant != NULL; tenant = tenant->next) {
        thread_join(&tenant->thread);
        store_close(tenant->root);
    }
    event_destroy(&tenants.stop);
    arena_free(&tenants.arena);
    return served;
}
