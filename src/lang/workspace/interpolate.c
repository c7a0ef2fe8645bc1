/* ${NAME} and ${var:NAME:fallback}. A value is put in after parsing, so it cannot change the
 * document's structure. For {host: ${HOST}} to parse, a variable's punctuation is first swapped for
 * noncharacters, one for one, which keeps every column. */
#include <ctype.h>

#include "base/text.h"
#include "base/url.h"
#include "lang/workspace/loader.h"

static const char PUNCTUATION[] = "{}[],:#";
/* U+FDD0 and on are this, and a third byte from FIRST_STAND_IN. */
static const char STAND_IN[] = "\xef\xb7";
enum { FIRST_STAND_IN = 0x90, MIN_CONCEALED_BYTES = 3 };

typedef struct {
    const char *start, *end;
    const char *name;     /* NULL if it is malformed */
    const char *fallback; /* may be NULL */
} Variable;

static bool next_variable(Arena *arena, const char *text, Variable *variable) {
    const char *start = strstr(text, "${");
    if (start == NULL)
        return false;
    const char *close = start + strcspn(start, "}\r\n"), *name = start + 2;
    *variable = (Variable){start, close + (*close == '}')};
    bool has_fallback = text_after(name, "var:") != NULL;
    name += has_fallback ? strlen("var:") : 0;
    const char *after = name;
    while (isalnum((unsigned char)*after) || *after == '_')
        after++;
    if (*close != '}' || after == name || isdigit((unsigned char)*name) ||
        *after != (has_fallback ? ':' : '}'))
        return true;
    variable->name = arena_text(arena, (Slice){name, (size_t)(after - name)});
    if (has_fallback)
        variable->fallback = arena_text(arena, (Slice){after + 1, (size_t)(close - after - 1)});
    return true;
}

/* The character that the one at text stands in for, or 0. */
static char hidden_at(const char *text) {
    const char *last = text_after(text, STAND_IN);
    size_t number = last ? (size_t)((unsigned char)*last - FIRST_STAND_IN) : SIZE_MAX;
    return (char)(number < strlen(PUNCTUATION) ? PUNCTUATION[number] : '\0');
}

const char *interpolate_hide(Arena *arena, Slice text, Slice *hidden) {
    for (const char *c = text.data; c < text.data + text.size_bytes; c++)
        if (*c == '\0' || hidden_at(c) != '\0')
            return c;
    Buffer out = {0};
    const char *at = text.data;
    for (Variable variable; next_variable(arena, at, &variable);) {
        buffer_add(&out, at, (size_t)(variable.start - at));
        /* One that is never closed must not take the rest of its line with it. */
        const char *last =
            variable.name ? variable.end : variable.start + strcspn(variable.start, " ,'\"");
        for (at = variable.start; at < variable.end; at++) {
            const char *mark = at < last ? strchr(PUNCTUATION, *at) : NULL;
            if (mark == NULL)
                buffer_add_char(&out, *at);
            else
                buffer_printf(&out, "%s%c", STAND_IN, (int)(FIRST_STAND_IN + (mark - PUNCTUATION)));
        }
    }
    buffer_add_text(&out, at);
    hidden->size_bytes = out.size_bytes;
    hidden->data = buffer_finish(&out, arena);
    return NULL;
}

static const char *reveal(Arena *arena, const char *text) {
    char *shown = arena_strdup(arena, text), *out = shown;
    for (; *text != '\0'; out++) {
        char mark = hidden_at(text);
        *out = (char)(mark ? mark : *text);
        text += mark ? strlen(STAND_IN) + 1 : 1;
    }
    *out = '\0';
    return shown;
}

/* Whether it stands for some of a URL's user or password. */
static bool is_credential(const char *url, const Variable *variable) {
    const char *authority = strstr(url, "://");
    return authority != NULL && authority < variable->start &&
           memchr(authority + 3, '/', (size_t)(variable->start - authority - 3)) == NULL &&
           memchr(variable->end, '@', strcspn(variable->end, "/")) != NULL;
}

static const char *value_of(const Loader *loader, const Variable *variable) {
    const char *value = variable->name ? author_variable(loader->author, variable->name) : NULL;
    return value ? value : variable->fallback;
}

void interpolate_scalar(Loader *loader, Tree *scalar, bool is_url) {
    Arena *arena = &loader->arena;
    if (strstr(scalar->text, STAND_IN) == NULL)
        return;
    const char *at = scalar->text = scalar->written = reveal(arena, scalar->text);
    Buffer out = {0};
    for (Variable variable; next_variable(arena, at, &variable); at = variable.end) {
        const char *value = value_of(loader, &variable);
        buffer_add(&out, at, (size_t)(variable.start - at));
        if (value == NULL || !text_is_utf8(slice_of(value)))
            scalar->is_unresolved = true;
        else if (is_url && value != variable.fallback && is_credential(scalar->written, &variable))
            url_encode(&out, value);
        else
            buffer_add_text(&out, value);
    }
    buffer_add_text(&out, at);
    if (!scalar->is_unresolved)
        scalar->text = buffer_finish(&out, arena);
    buffer_free(&out);
}

static void check_variable(Loader *loader, const Tree *at, const Variable *variable) {
    const char *value = value_of(loader, variable);
    if (variable->name == NULL) {
        loader_error(loader, at, "dsl.malformed-interpolation", "this ${ starts no variable");
        findings_hint(&loader->findings,
                      "Write ${NAME} or ${var:NAME:fallback}. To mean the characters themselves, "
                      "put the text in a variable.");
    } else if (value == NULL && loader->purpose != WORKSPACE_OFFLINE) {
        loader_error(loader, at, "dsl.undefined-variable", "the variable %s is not set",
                     variable->name);
        findings_hint(&loader->findings, "%s, or write ${var:%s:fallback}.",
                      loader->author->is_guest ? "Give it among the \"variables\"" : "Export it",
                      variable->name);
    } else if (value != NULL && !text_is_utf8(slice_of(value))) {
        loader_error(loader, at, "dsl.malformed-interpolation",
                     "the value of the variable %s is not in UTF-8", variable->name);
    }
}

void interpolate_check(Loader *loader, const Tree *tree) {
    for (size_t i = 0; i < tree->count; i++)
        interpolate_check(loader, tree->items[i]);
    const char *texts[] = {tree->unresolved_key, tree->is_unresolved ? tree->written : NULL};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *at = texts[i] ? texts[i] : "";
        for (Variable variable; next_variable(&loader->arena, at, &variable); at = variable.end)
            check_variable(loader, tree, &variable);
    }
}

const char *interpolate_conceal(Loader *loader, const Tree *scalar, const char *message) {
    Arena *arena = &loader->arena;
    const char *at = scalar->written && !scalar->is_unresolved ? scalar->written : "";
    for (Variable variable; next_variable(arena, at, &variable); at = variable.end) {
        const char *value = variable.name ? author_variable(loader->author, variable.name) : NULL;
        if (value == NULL || strlen(value) < MIN_CONCEALED_BYTES)
            continue;
        Buffer out = {0};
        for (const char *found; (found = strstr(message, value)); message = found + strlen(value))
            buffer_printf(&out, "%.*s${%s}", (int)(found - message), message, variable.name);
        buffer_add_text(&out, message);
        message = buffer_finish(&out, arena);
    }
    return message;
}
