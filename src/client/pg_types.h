#pragma once

/* SQL for the statement that creates a domain or a composite type, and NULL for any other. It needs
 * the type's row of pg_type as t, and its quoted name as name. */
#define PG_TYPE_DEFINITION                                                                         \
    "CASE t.typtype"                                                                               \
    " WHEN 'd' THEN format('CREATE DOMAIN %s AS %s', name, format_type(t.typbasetype, "            \
    "t.typtypmod))"                                                                                \
    " WHEN 'c' THEN format('CREATE TYPE %s AS (%s)', name,"                                        \
    "  (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', '"        \
    "   ORDER BY attnum) FROM pg_attribute"                                                        \
    "   WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)) END"
