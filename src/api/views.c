/* Views' documents. They are passed on as text, since their numbers may have more digits than a
 * double. */
#include <sodium.h>

#include "api/route.h"
#include "base/json.h"
#include "base/text.h"
#include "control/documents.h"

enum {
    MAX_PAGE_BYTES = 8 << 20,
    MAX_FILTERS = 32,
    VARIANT = sodium_base64_VARIANT_URLSAFE_NO_PADDING
};

typedef struct {
    Request *request;
    int64_t room; /* for documents */
    size_t count;
    json_t *key, *last_key;
    bool has_more;
} Page;

static bool list_views(Request *request, Error *err) {
    ViewRecord *views;
    size_t count;
    if (!views_find(request->store, &request->arena, NULL, &views, &count, err))
        return false;
    json_t *items = json_array();
    for (const ViewRecord *view = views; view < views + count; view++) {
        json_t *columns = json_array(), *key = json_array();
        for (size_t i = 0; i < view->table->column_count; i++)
            json_array_append_new(columns, json_pack("{ss sb}", "name",
                                                     view->table->columns[i].name, "is_nested",
                                                     view->table->columns[i].kind >= TYPE_JSON));
        for (size_t i = 0; i < view->table->key_count; i++)
            json_array_append_new(key, json_string(view->table->columns[view->table->key[i]].name));
        json_array_append_new(items, json_pack("{ss ss? so so}", "id", view->name, "pipeline",
                                               view->pipeline[0] ? view->pipeline : NULL, "key",
                                               key, "columns", columns));
    }
    return request_reply_list(request, items);
}

static bool take_document(void *context, Slice document, Error *err) {
    Page *page = context;
    Buffer *out = &page->request->raw;
    page->has_more = page->room-- == 0 || out->size_bytes > MAX_PAGE_BYTES;
    if (page->has_more)
        return error_set(err, ERR_STOPPED, "the page is full");
    if (page->count++ > 0)
        buffer_add_char(out, ',');
    buffer_add_slice(out, document);
    json_array_clear(page->last_key);
    json_array_extend(page->last_key, page->key);
    return true;
}

static const char *write_cursor(Arena *arena, const json_t *key) {
    const char *text = json_text(arena, key);
    size_t size_bytes = sodium_base64_encoded_len(strlen(text), VARIANT);
    return sodium_bin2base64(arena_alloc(arena, size_bytes), size_bytes, (const uint8_t *)text,
                             strlen(text), VARIANT);
}

static bool read_cursor(Arena *arena, const char *cursor, DocumentQuery *query, Error *err) {
    size_t size_bytes = strlen(cursor);
    uint8_t *text = arena_alloc(arena, size_bytes + 1);
    json_t *key = sodium_base642bin(text, size_bytes, cursor, size_bytes, NULL, &size_bytes, NULL,
                                    VARIANT) == 0
                      ? json_loadb((const char *)text, size_bytes, 0, NULL)
                      : NULL;
    const char **parts = ARENA_NEW(arena, const char *, json_array_size(key));
    while (json_is_string(json_array_get(key, query->key_count))) {
        parts[query->key_count] =
            arena_strdup(arena, json_string_value(json_array_get(key, query->key_count)));
        query->key_count++;
    }
    query->key = parts;
    json_decref(key);
    return query->key_count > 0 ||
           error_set(err, ERR_USAGE, "\"after\" takes the \"next\" of a page");
}

static bool read_filters(Request *request, DocumentQuery *query, Error *err) {
    DocumentFilter *filters = ARENA_NEW(&request->arena, DocumentFilter, request->parameter_count);
    for (size_t i = 0; i < request->parameter_count; i++) {
        char *name = arena_strdup(&request->arena, request->parameters[i].name),
             *bracket = strrchr(name, '[');
        filters[i] = (DocumentFilter){name, "eq", request->parameters[i].value};
        if (bracket == NULL || !text_matches(bracket, "[*]"))
            continue;
        bracket[strlen(bracket) - 1] = '\0';
        *bracket = '\0';
        filters[i].operator= bracket + 1;
    }
    query->filters = filters;
    query->filter_count = request->parameter_count;
    return query->filter_count <= MAX_FILTERS ||
           error_set(err, ERR_USAGE, "there are %d filters at most", MAX_FILTERS);
}

static bool list_documents(Request *request, Error *err) {
    Arena *arena = &request->arena;
    const char *after = request_text(&request->query, "after");
    Page page = {request, config_int(&request->query, "limit"), .key = json_array(),
                 .last_key = json_array()};
    DocumentQuery query = {.limit = page.room + 1,
                           .visit = take_document,
                           .context = &page,
                           .stop = request->stop,
                           .is_after = true,
                           .visited_key = page.key};
    ViewRecord view;
    buffer_add_text(&request->raw, "{\"items\":[");
    bool was_read = documents_find_view(request->store, arena, request->arguments[0], &view, err) &&
                    read_filters(request, &query, err) &&
                    (after == NULL || read_cursor(arena, after, &query, err)) &&
                    (documents_read(request->store, &view, &query, err) || page.has_more);
    buffer_printf(&request->raw, "],\"next\":%s}\n",
                  page.has_more ? arena_printf(arena, "\"%s\"", write_cursor(arena, page.last_key))
                                : "null");
    json_decref(page.key);
    json_decref(page.last_key);
    return was_read;
}

static bool get_document(Request *request, Error *err) {
    Page page = {request, 1};
    DocumentQuery query = {
        request->arguments + 1, request->argument_count - 1, 1, take_document, &page,
        request->stop};
    ViewRecord view;
    return documents_find_view(request->store, &request->arena, request->arguments[0], &view,
                               err) &&
           documents_read(request->store, &view, &query, err) &&
           (page.count > 0 ||
            error_set(err, ERR_MISSING, "the view %s has no document with that key", view.name));
}

const Route routes_of_views[] = {
    {"GET", "/v1/views", ACCESS_READ, list_views, "listViews",
     "The views, by the names of their tables",
     "{items:[{id:text pipeline:text? key:[text] columns:[{name:text is_nested:bool}]}]}"},
    {"GET", "/v1/views/{id}", ACCESS_READ, list_documents, "listDocuments",
     "A page of documents, in the order of their keys", "{items:[object] next:text?}",
     request_page_options, .is_slow = true, .takes_filters = true},
    {"GET", "/v1/views/{id}/{key+}", ACCESS_READ, get_document, "getDocument",
     "One document. Each column of the key is a segment", "object"},
    {0},
};
