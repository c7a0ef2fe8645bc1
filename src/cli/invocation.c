/* What commands need beside their arguments: the store, a pipeline, a person's consent. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "cli/command.h"
#include "lang/replicate.h"
#include "store/organizations.h"

static void close_stores(Invocation *call) {
    store_close(call->store);
    store_close(call->root);
    call->store = call->root = NULL;
}

static bool enter_organization(Invocation *call, Store *root, Error *err) {
    const char *id =
        invocation_has(call, "org") ? invocation_text(call, "org") : getenv("TAILRACE_ORG");
    close_stores(call);
    call->store = root;
    if (root == NULL || id == NULL || id[0] == '\0' || text_equal(id, STORE_DEFAULT))
        return root != NULL;
    if (root->id == NULL)
        return error_set(err, ERR_CONFIG, "there is no store at %s, and so no organization",
                         root->address.shown);
    call->root = root;
    call->store = organization_open(root, id, err);
    return call->store != NULL;
}

bool invocation_open_store(Invocation *call, Error *err) {
    return enter_organization(call, store_open(invocation_text(call, "db"), err), err);
}

bool invocation_peek_store(Invocation *call, Error *err) {
    return enter_organization(call, store_peek(invocation_text(call, "db"), err), err);
}

bool invocation_find_store(Invocation *call, Error *err) {
    if (!invocation_peek_store(call, err))
        return false;
    if (call->store->id == NULL)
        close_stores(call);
    return true;
}

bool invocation_compile_mirror(Invocation *call, const char *destination, Definition *definition,
                               Error *err) {
    const char *source = call->operands[0];
    *definition = (Definition){0};
    return ((!author_is_id(source) && !author_is_id(destination)) ||
            invocation_find_store(call, err)) &&
           replicate_compile(&(Author){call->store}, source, destination,
                             invocation_text(call, "name"), call->values, definition, err);
}

bool invocation_find_pipeline(Invocation *call, Pipeline *pipeline, Error *err) {
    return invocation_open_store(call, err) &&
           registry_get(call->store, &call->arena, call->operands[0], pipeline, err);
}

bool invocation_prepare_trial(Invocation *call, const Plan *plan, Trial *trial, Error *err) {
    Pipeline *stored = NULL;
    size_t count = 0;
    if (!invocation_find_store(call, err) ||
        (call->store != NULL &&
         !registry_list(call->store, &call->arena, plan->name, &stored, &count, err)))
        return false;
    *trial = (Trial){plan, call->store, count > 0 ? stored->uid : "", call->stop};
    return true;
}

bool invocation_confirm(const Invocation *call, const char *question, Error *err) {
    if (invocation_has(call, "yes") || !isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return true;
    fprintf(stderr, "%s [y/N] ", question);
    char answer[16] = "";
    if (fgets(answer, sizeof answer, stdin) != NULL)
        answer[strcspn(answer, "\r\n")] = '\0';
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0 ||
           error_set(err, ERR_STOPPED, "nothing was changed");
}
