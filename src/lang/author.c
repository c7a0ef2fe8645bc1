#include "lang/author.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/text.h"
#include "base/url.h"
#include "client/catalog.h"
#include "client/fence.h"
#include "store/migrations.h"

const char *author_variable(const Author *author, const char *name) {
    return author->is_guest ? json_string_value(json_object_get(author->variables, name))
                            : getenv(name);
}

/* A variable that stands for a user or password is percent-encoded, so it can hold anything. */
bool author_expand(const Author *author, Arena *arena, const char *text, const char **expanded,
                   Error *err) {
    const char *authority = strstr(text, "://"), *at = strrchr(text, '@');
    Buffer out = {0};
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));) {
        const char *name = arena_text(arena, (Slice){start + 2, (size_t)(end - start - 2)});
        const char *value = author_variable(author, name);
        if (value == NULL) {
            buffer_free(&out);
            error_set(err, ERR_CONFIG, "the variable %s is not set", name);
            return error_hint(err, "Set it. To mean the characters themselves, write $ as %%24.");
        }
        buffer_add(&out, text, (size_t)(start - text));
        if (authority != NULL && at != NULL && start > authority && start < at)
            url_encode(&out, value);
        else
            buffer_add_text(&out, value);
        text = end + 1;
    }
    buffer_add_text(&out, text);
    *expanded = buffer_finish(&out, arena);
    return true;
}

bool author_is_id(const char *text) {
    return text[0] != '\0' && !text_equal(text, "-") && strpbrk(text, ".:/=@$") == NULL;
}

static bool recall_saved(const Author *author, Arena *arena, const char *id, Address *address,
                         Error *err) {
    StoredSource saved = {0};
    if (author->store != NULL && author->store->id != NULL &&
        !sources_find(author->store, arena, id, &saved, err))
        return false;
    if (author->is_guest && (saved.id == NULL || !text_equal(saved.project, author->project))) {
        error_set(err, ERR_CONFIG, "the project %s has no connection of that id", author->project);
        return error_hint(err, "Save one, or write an address.");
    }
    *address = saved.address;
    return true;
}

bool author_recall(const Author *author, Arena *arena, const char *text, Address *address,
                   Error *err) {
    *address = (Address){0};
    if (author_is_id(text))
        return recall_saved(author, arena, text, address, err);
    for (size_t i = 0; author->present != NULL && i < author->present->plan.node_count; i++) {
        const Address *known = &author->present->plan.nodes[i].address;
        if (strchr(known->shown, ':') == NULL || !text_equal(known->shown, text))
            continue;
        if (address->secret != NULL && !text_equal(address->secret, known->secret)) {
            error_set(err, ERR_CONFIG, "the present version has several credentials for %s", text);
            return error_hint(err, "Give each address in full, or save each as a connection.");
        }
        *address = *known;
    }
    return true;
}

bool author_resolve(const Author *author, Arena *arena, const Driver *driver, const char *text,
                    Address *address, Error *err) {
    if (!author->is_guest)
        return driver->resolve(arena, text, address, err);
    if (driver->resolve_guest == NULL)
        return fence_refuse_file("such an address", err);
    return driver->resolve_guest(arena, text, address, err) &&
           fence_foresee(arena, address->shown, err);
}

bool author_check_table(const Author *author, Arena *arena, const char *name, Error *err) {
    if (!author->is_guest || name[0] == '\0')
        return true;
    const char *qualified = catalog_sql_name(arena, DB_POSTGRES, name);
    return (!migrations_is_ours(catalog_bare_name(arena, DB_POSTGRES, name)) &&
            !migrations_is_ours(catalog_bare_name(arena, DB_SQLITE, name)) &&
            text_after(qualified, "\"pg_") == NULL &&
            text_after(qualified, "\"information_schema\".") == NULL) ||
           error_set(err, ERR_CONFIG,
                     "%.200s is a name that Tailrace or the database keeps for itself", name);
}

void author_sign(const Author *author, Definition *definition) {
    if (!author->is_guest)
        return;
    json_object_set_new(definition->json, "is_guests", json_true());
    definition->project = author->project;
}
