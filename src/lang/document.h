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

/* The text goes in the findings' arena. */
void document_read(const char *file, Document *document, Findings *findings);
/* The findings in the order of the file, each once, as a list of objects that the caller owns. */
json_t *document_diagnose(const Document *document, const Findings *findings);
