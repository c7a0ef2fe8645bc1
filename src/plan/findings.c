#include "plan/findings.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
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
    log_info("%s: %s", finding_label(finding), finding->message);
    if (finding->hint[0] != '\0')
        log_info("hint: %s", finding->hint);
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
