#include "lang/variables.h"

#include <stdlib.h>

#include "base/url.h"

/* A variable that stands for a user or password is percent-encoded, so it can hold anything. */
bool variables_expand(Arena *arena, const char *text, const char **expanded, Error *err) {
    const char *authority = strstr(text, "://"), *at = strrchr(text, '@');
    Buffer out = {0};
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));) {
        const char *name = arena_text(arena, (Slice){start + 2, (size_t)(end - start - 2)});
        const char *value = getenv(name);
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
