/* JSON Schemas (draft 7) for editors, made from the tables that validation goes by. They know the
 * form of a file, and nothing of its references or expressions. */
#pragma once

#include "plan/option.h"

/* Of one language, or of a file in either. The caller owns it. */
json_t *schema_make(bool of_workspace, bool of_blueprint);
/* Of an object that has those options. */
json_t *schema_of_options(const Option *options);
