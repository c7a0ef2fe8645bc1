#include "plan/findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"

__attribute__((format(printf, 2, 0))) static const char *printable(Arena *arena, const char *fmt,
                                                                   va_list args) {
    char text[1024];
    vsnprintf(text, sizeof text, fmt, args);
    text_make_printable(text);
    return arena_strdup(arena, text);
}

void findings_add(Findings *findings, Severity severity, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    Finding finding = {severity, printable(findings->arena, fmt, args), ""};
    va_end(args);
    ARENA_PUSH(findings->arena, findings->items, findings->count, finding);
}

void findings_hint(Findings *findings, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    findings->items[findings->count - 1].hint = printable(findings->arena, fmt, args);
    va_end(args);
}

void findings_at(Findings *findings, const char *code, const char *path, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    Finding finding = {FINDING_PROBLEM, printable(findings->arena, fmt, args), "", code,
                       arena_strdup(findings->arena, path)};
    va_end(args);
    ARENA_PUSH(findings->arena, findings->items, findings->count, finding);
}

void findings_suggest(Findings *findings, const char *name, const char *const *names,
                      size_t count) {
    enum { MAX_LISTED = 20, MAX_SUGGESTIONS = 200 };
    const char *nearest =
        findings->count <= MAX_SUGGESTIONS ? suggest_nearest(name, names, count) : NULL;
    Buffer list = {0};
    for (size_t i = 0; i < count && i < MAX_LISTED; i++)
        buffer_item(&list, ", ", "%.64s", names[i]);
    if (nearest != NULL)
        findings_hint(findings, "Did you mean \"%s\"?", nearest);
    else if (count > 0)
        findings_hint(findings, "Choose from: %s%s", buffer_text(&list),
                      count > MAX_LISTED ? ", ..." : "");
    buffer_free(&list);
}

void findings_add_error(Findings *findings, const Error *err) {
    findings_add(findings, FINDING_PROBLEM, "%s", err->message);
    findings_hint(findings, "%s", err->hint);
}

const char *finding_label(const Finding *finding) {
    return finding->severity == FINDING_PROBLEM ? "error" : "warning";
}

bool findings_have_problem(const Findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].severity == FINDING_PROBLEM)
            return true;
    return false;
}

void finding_log(const Finding *finding) {
    Arena arena = {0};
    char *message = arena_strdup(&arena, finding->message),
         *hint = arena_strdup(&arena, finding->hint);
    text_make_printable(message);
    text_make_printable(hint);
    log_hinted(finding_label(finding), message, hint);
    arena_free(&arena);
}

bool findings_pass(const Findings *findings, Error *err) {
    const Finding *last = NULL;
    for (size_t i = 0; i < findings->count; i++) {
        if (findings->items[i].severity != FINDING_PROBLEM)
            continue;
        if (last != NULL)
            finding_log(last);
        last = &findings->items[i];
    }
    if (last == NULL)
        return true;
    error_set(err, ERR_CONFIG, "%s", last->message);
    return error_hint(err, "%s", last->hint);
}
