#include "lang/document.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/path.h"
#include "base/text.h"

enum { MAX_BYTES = 1 << 20, MAX_DEPTH = 32, MAX_DIAGNOSTICS = 200 };

static bool read_file(Document *document, Findings *findings) {
    Buffer bytes = {0};
    FILE *file = fopen(document->file, "rbe");
    if (file != NULL)
        bytes.size_bytes = fread(buffer_reserve(&bytes, MAX_BYTES + 1), 1, MAX_BYTES + 1, file);
    if (file == NULL || ferror(file))
        findings_at(findings, "dsl.syntax", "", "cannot read it: %s", strerror(errno));
    else if (bytes.size_bytes > MAX_BYTES)
        findings_at(findings, "dsl.too-large", "", "it is larger than %s",
                    text_size(MAX_BYTES).text);
    else
        document->text =
            (Slice){arena_text(findings->arena, buffer_slice(&bytes)), bytes.size_bytes};
    if (file != NULL)
        fclose(file);
    buffer_free(&bytes);
    return document->text.data != NULL;
}

/* What cannot be converted stays as it is, and is then no JSON. */
static void decode(Arena *arena, Slice *text) {
    if (text_after(text->data, "\xff\xfe") != NULL || text_after(text->data, "\xfe\xff") != NULL) {
        size_t left = text->size_bytes, room = 2 * left;
        char *in = (char *)text->data, *start = arena_zeroed(arena, room + 1), *out = start;
        iconv_t converter = iconv_open("UTF-8", "UTF-16");
        if ((intptr_t)converter == -1)
            return;
        if (iconv(converter, &in, &left, &out, &room) != (size_t)-1)
            *text = (Slice){start, (size_t)(out - start)};
        iconv_close(converter);
    }
    if (text_after(text->data, "\xef\xbb\xbf") != NULL)
        *text = (Slice){text->data + 3, text->size_bytes - 3};
}

/* From its opening quote. */
static Slice scan_quoted(Scanner *in) {
    const char *start = ++in->at;
    while (in->at < in->end && *in->at != '"')
        in->at += 1 + (*in->at == '\\' && in->at + 1 < in->end);
    Slice text = {start, (size_t)(in->at - start)};
    scan_if(in, '"');
    return text;
}

/* Stops at the comma or bracket that ends the value, or where it is nested too deeply. */
static bool skip_value(Scanner *in) {
    for (int depth = 0; in->at < in->end;) {
        char c = *in->at;
        bool closes = c == ']' || c == '}';
        if (depth == 0 && (closes || c == ','))
            break;
        depth += (c == '[' || c == '{') - closes;
        if (depth > MAX_DEPTH)
            return false;
        if (c == '"')
            scan_quoted(in);
        else
            in->at++;
    }
    return true;
}

static void explain_syntax(const Document *document, const json_error_t *error,
                           Findings *findings) {
    /* What follows "near" is quoted from the file, and may be a password. */
    const char *near = strstr(error->text, " near '");
    const char *token = near ? near + strlen(" near '") : "";
    bool is_short = strlen(token) <= strlen("x'");
    findings_at(findings, "dsl.syntax", "", "this is not JSON: %.*s",
                (int)(near && !is_short ? (size_t)(near - error->text) : strlen(error->text)),
                error->text);
    if (!text_is_utf8(document->text))
        findings_hint(findings, "Save the file as UTF-8.");
    else if (token[0] == '/' || token[0] == '#')
        findings_hint(findings, "JSON has no comments. Use \"description\".");
    else if (token[0] == ']' || token[0] == '}')
        findings_hint(findings, "JSON allows no comma after the last item.");
    else if (token[0] == '\'' || text_after(token, "\xe2\x80") != NULL)
        findings_hint(findings, "JSON takes plain double quotes.");
}

bool document_load(const char *file, const char *text, Document *document, Findings *findings) {
    *document = (Document){.file = file};
    if (text != NULL) {
        document->text = slice_of(text);
    } else if (!read_file(document, findings)) {
        document->text = slice_of("");
        return false;
    }
    decode(findings->arena, &document->text);
    return true;
}

void document_read(const char *file, const char *text, Document *document, Findings *findings) {
    if (!document_load(file, text, document, findings))
        return;
    Scanner in = scanner_of(document->text);
    if (!skip_value(&in)) {
        document->fault_offset = (size_t)(in.at - document->text.data);
        findings_at(findings, "dsl.too-large", "", "it is nested more than %d deep", MAX_DEPTH);
        return;
    }
    json_error_t error;
    document->json = json_loadb(document->text.data, document->text.size_bytes,
                                JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (document->json != NULL)
        return;
    document->fault_offset = error.position > 0 ? (size_t)error.position - 1 : 0;
    explain_syntax(document, &error, findings);
}

const char *document_beside(Arena *arena, const char *file, const char *path) {
    return path[0] == '/' || path[0] == '\0'
               ? path
               : arena_printf(arena, "%s/%s", path_folder(arena, path_absolute(arena, file)), path);
}

static void skip_space(Scanner *in) {
    while (in->at < in->end && strchr(" \t\r\n:", *in->at) != NULL)
        in->at++;
}

/* From a list or object to one of its values. *key is where that member starts. */
static bool enter(Scanner *in, Slice step, const char **key) {
    bool is_object = scan_if(in, '{');
    int64_t wanted = 0;
    if (!is_object && !(scan_if(in, '[') && text_to_int(step, &wanted)))
        return false;
    for (int64_t i = 0;; i++) {
        skip_space(in);
        *key = in->at;
        if (in->at == in->end || *in->at == ']' || *in->at == '}')
            return false;
        bool is_found = is_object ? slice_equal(scan_quoted(in), step) : i == wanted;
        skip_space(in);
        if (is_found)
            return true;
        if (!skip_value(in) || !scan_if(in, ','))
            return false;
    }
}

/* As far along the path as the file goes. */
static size_t locate(const Document *document, const Finding *finding) {
    if (document->json == NULL)
        return document->fault_offset;
    Scanner in = scanner_of(document->text);
    skip_space(&in);
    const char *value = in.at, *key = in.at, *next_key;
    for (const char *path = finding->path; *path == '/';) {
        Slice step = {path + 1, strcspn(path + 1, "/")};
        if (!enter(&in, step, &next_key))
            break;
        key = next_key;
        value = in.at;
        path = step.data + step.size_bytes;
    }
    return (size_t)((text_equal(finding->code, "dsl.unknown-field") ? key : value) -
                    document->text.data);
}

typedef struct {
    const Finding *finding;
    size_t offset;
} Placed;

static int compare_places(const void *a, const void *b) {
    const Placed *x = a, *y = b;
    return x->offset != y->offset ? (x->offset > y->offset) - (x->offset < y->offset)
                                  : (x->finding > y->finding) - (x->finding < y->finding);
}

void document_place(Slice text, size_t offset, int *line, int *column) {
    *line = *column = 1;
    for (size_t i = 0; i < offset && i < text.size_bytes; i++) {
        const char *c = &text.data[i];
        bool ends_line = c[0] == '\n' || (c[0] == '\r' && c[1] != '\n');
        *line += ends_line;
        *column = ends_line ? 1 : *column + ((c[0] & 0xc0) != 0x80);
    }
}

static json_t *diagnostic(const Document *document, const char *file, Placed placed) {
    int line, column;
    document_place(document->text, placed.offset, &line, &column);
    const Finding *finding = placed.finding;
    return json_pack("{ss si si ss ss ss ss ss}", "file", file, "line", line, "column", column,
                     "severity", finding_label(finding), "code", finding->code, "path",
                     finding->path, "message", finding->message, "hint", finding->hint);
}

json_t *document_diagnose(const Document *document, const Findings *findings) {
    Placed placed[MAX_DIAGNOSTICS];
    size_t count = 0;
    for (Severity severity = FINDING_PROBLEM; severity >= FINDING_WARNING; severity--) {
        for (size_t i = 0; i < findings->count && count < MAX_DIAGNOSTICS; i++) {
            const Finding *finding = &findings->items[i];
            bool is_new = finding->severity == severity;
            for (size_t j = 0; is_new && j < count; j++)
                is_new = !text_equal(placed[j].finding->path, finding->path) ||
                         (placed[j].finding->severity == severity &&
                          !text_equal(placed[j].finding->message, finding->message));
            if (is_new)
                placed[count++] = (Placed){finding, locate(document, finding)};
        }
    }
    qsort(placed, count, sizeof *placed, compare_places);
    char *file = arena_strdup(findings->arena, document->file);
    text_make_printable(file);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, diagnostic(document, file, placed[i]));
    return list;
}
