#include "expr/pattern.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/memory.h"

enum { COMPILE_STEPS = 200, COMPILE_STEPS_PER_BYTE = 10, BACKTRACKING_KIB = 32 * 1024 };

struct Pattern {
    const pcre2_code *code;
};

struct Matcher {
    pcre2_match_context *context;
    pcre2_match_data *data;
    size_t position; /* in the subject, at the last callout */
};

static void *allocate(size_t size_bytes, void *arena) {
    return arena_alloc(arena, size_bytes);
}

static void leave_to_arena(void *block, void *arena) {
    (void)block;
    (void)arena;
}

/* Verbs, look-around, atomic groups, conditions and recursion. */
static bool starts_beyond_re2(const char *item) {
    if (item[0] != '(' || (item[1] != '?' && item[1] != '*'))
        return false;
    if (item[1] == '*')
        return true;
    const char *rest = item + 2;
    if (rest[0] == '<' || rest[0] == 'P')
        return rest[1] == '=' || rest[1] == '!' || rest[1] == '>' || rest[1] == '*';
    rest += strspn(rest, "imsU-");
    return *rest != ':' && *rest != ')';
}

static int find_beyond_re2(pcre2_callout_enumerate_block *item, void *text) {
    return item->next_item_length > 1 &&
           starts_beyond_re2((const char *)text + item->pattern_position);
}

static bool is_beyond_re2(const pcre2_code *code, char *text) {
    uint32_t highest_reference = 0;
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &highest_reference);
    return highest_reference > 0 || starts_beyond_re2(text) ||
           pcre2_callout_enumerate(code, find_beyond_re2, text) != 0;
}

const Pattern *pattern_compile(Eval *eval, Datum text, Datum *failure) {
    if (!eval_spend(eval, COMPILE_STEPS + (size_t)text.size * COMPILE_STEPS_PER_BYTE, 0)) {
        *failure = eval_exceeded(eval);
        return NULL;
    }
    pcre2_compile_context *context = pcre2_compile_context_create(
        pcre2_general_context_create(allocate, leave_to_arena, eval->arena));
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    char *copy = arena_text(eval->arena, datum_slice(text));
    int problem;
    size_t offset;
    /* PCRE2's own limit starts afresh at each position of the subject, so callouts count. */
    const pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)copy, text.size,
                      PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX |
                          PCRE2_NEVER_BACKSLASH_C | PCRE2_NEVER_UCP | PCRE2_AUTO_CALLOUT,
                      &problem, &offset, context);
    if (code != NULL && !is_beyond_re2(code, copy)) {
        Pattern *pattern = ARENA_NEW(eval->arena, Pattern, 1);
        pattern->code = code;
        return pattern;
    }
    char reason[128] = "RE2 syntax has no back-references, look-around or other Perl extensions";
    if (code == NULL)
        pcre2_get_error_message(problem, (PCRE2_UCHAR *)reason, sizeof reason);
    *failure = eval_fail(eval, "%s is not a valid pattern: %s", eval_quote(eval, text), reason);
    return NULL;
}

/* Runs before each item of the pattern. A repeat is one item, however far it went. */
static int count_step(pcre2_callout_block *block, void *context) {
    Eval *eval = context;
    size_t from = eval->matcher->position, to = block->current_position;
    eval->matcher->position = to;
    return eval_spend(eval, 1 + (to > from ? to - from : 0) / 8, 0) ? 0 : PCRE2_ERROR_CALLOUT;
}

static Matcher *matcher_new(Eval *eval) {
    Matcher *matcher = memory_zeroed(sizeof *matcher);
    matcher->context = memory_check(pcre2_match_context_create(NULL));
    matcher->data = memory_check(pcre2_match_data_create(1, NULL));
    pcre2_set_callout(matcher->context, count_step, eval);
    pcre2_set_heap_limit(matcher->context, BACKTRACKING_KIB);
    return matcher;
}

void matcher_free(Matcher *matcher) {
    if (matcher == NULL)
        return;
    pcre2_match_context_free(matcher->context);
    pcre2_match_data_free(matcher->data);
    free(matcher);
}

Datum pattern_match(Eval *eval, const Pattern *pattern, Datum subject) {
    if (!eval_scan(eval, subject.size))
        return eval_exceeded(eval);
    if (eval->matcher == NULL)
        eval->matcher = matcher_new(eval);
    eval->matcher->position = 0;
    int outcome = pcre2_match(pattern->code, (PCRE2_SPTR)subject.data, subject.size, 0, 0,
                              eval->matcher->data, eval->matcher->context);
    if (outcome >= 0 || outcome == PCRE2_ERROR_NOMATCH)
        return datum_bool(outcome >= 0);
    char reason[128];
    pcre2_get_error_message(outcome, (PCRE2_UCHAR *)reason, sizeof reason);
    return eval_fail(eval, "a pattern cannot be matched: %s", reason);
}
