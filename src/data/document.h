/* Values as they stand in a JSON document. */
#pragma once

#include "data/batch.h"

/* Appends what PostgreSQL's to_json gives for it in UTC, with no spaces of its own. */
void document_add_value(Buffer *out, const Column *column, Value value);
