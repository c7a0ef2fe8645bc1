/* A JSON file that a person wrote, and places in it. */
#pragma once

#include <jansson.h>

#include "plan/findings.h"

typedef struct {
    const char *file;
    Slice text;          /* in UTF-8, with no byte order mark */
    json_t *json;        /* NULL if it could not be read; the caller owns it */
    size_t fault_offset; /* why not */
} Document;

/* Reads only the text, of any language. It ends with a NUL. If text is given, no file is read. */
MUST_USE bool document_load(const char *file, const char *text, Document *document,
                            Findings *findings);
/* The text goes in the findings' arena. */
void document_read(const char *file, const char *text, Document *document, Findings *findings);
/* The findings in the order of the file, each once, as a list of objects that the caller owns. */
json_t *document_diagnose(const Document *document, const Findings *findings);
/* A relative path starts from the folder of the file that has it. */
const char *document_beside(Arena *arena, const char *file, const char *path);
/* Both count from 1, and a column counts characters. */
void document_place(Slice text, size_t offset, int *line, int *column);
