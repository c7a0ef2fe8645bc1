#include "expr/function.h"

#include <ctype.h>

#include "base/text.h"

static const Overload *const TABLES[] = {
    arithmetic_overloads, collection_overloads, conversion_overloads, math_overloads,
    relation_overloads,   search_overloads,     string_overloads,     time_overloads};

static size_t arity(const Overload *overload) {
    size_t count = 0;
    while (count < CALL_MAX_OPERANDS && overload->operands[count] != 0)
        count++;
    return count;
}

Overload *function_overloads(Arena *arena, const char *name, bool is_method, size_t operand_count,
                             size_t *count) {
    Overload *found = NULL;
    *count = 0;
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const Overload *overload = TABLES[i]; overload->name != NULL; overload++)
            if (text_equal(overload->name, name) && arity(overload) == operand_count &&
                (overload->style & (is_method ? AS_METHOD : AS_FUNCTION)) != 0)
                ARENA_PUSH(arena, found, *count, *overload);
    return found;
}

const char **function_names(Arena *arena, size_t *count) {
    const char **names = NULL;
    *count = 0;
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const Overload *overload = TABLES[i]; overload->name != NULL; overload++)
            if (isalpha((unsigned char)overload->name[0]) && !text_equal(overload->name, "in"))
                ARENA_PUSH(arena, names, *count, overload->name);
    return names;
}

Datum function_mismatch(Eval *eval, const char *name, const Kinds *operands, size_t count) {
    if (text_equal(name, ".") || text_equal(name, "has"))
        return eval_fail(eval, "a value of type %s has no fields", kinds_name(operands[0]));
    Buffer *list = eval_start_text(eval);
    for (size_t i = 0; i < count; i++)
        buffer_item(list, i + 1 < count ? ", " : " and ", "%s", kinds_name(operands[i]));
    return eval_fail(eval, "cannot apply \"%s\" to %s", name, buffer_text(list));
}
