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

/* An item of FROM that gives the type, modifier and typtype under all the domains of the column
 * whose row of pg_attribute is a. */
#define PG_BASE_TYPE                                                                               \
    "LATERAL (WITH RECURSIVE chain(type, modifier) AS ("                                           \
    " SELECT a.atttypid, a.atttypmod UNION ALL SELECT typbasetype, greatest(typtypmod, modifier)"  \
    " FROM chain JOIN pg_type t ON t.oid = type AND typtype = 'd')"                                \
    " SELECT type, modifier, typtype FROM chain JOIN pg_type t ON t.oid = type AND typtype <> 'd'" \
    ") base"
