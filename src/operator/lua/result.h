/* Makes a view of what a script has returned, and learns from it. */
#pragma once

#include "operator/lua/lesson.h"
#include "operator/lua/process.h"

/* The process's reply answers the view's rows that are not deletes. Fails with ERR_SCHEMA if the
 * lesson has grown. */
MUST_USE bool script_read_result(ScriptLesson *lesson, ScriptProcess *process, Arena *arena,
                                 View *view, Error *err);
