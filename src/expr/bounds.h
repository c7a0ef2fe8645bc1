/* The limits that docs/expressions.md states. */
#pragma once

enum {
    EXPR_MAX_TEXT_BYTES = 64 * 1024,
    EXPR_MAX_NESTING = 250, /* of brackets and conditionals, which the parser recurses into */
    EXPR_MAX_DEPTH = 1000,  /* of a tree or a value, which everything else recurses into */
    EXPR_MAX_DIGITS = 10000,
    EXPR_MAX_STEPS = 10 * 1000 * 1000, /* per row; a step takes some 10 ns */
    EXPR_BYTES_PER_STEP = 16,
    EXPR_MAX_MEMORY_BYTES = 128 << 20, /* per row */
};
