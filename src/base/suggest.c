#include "base/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { LONGEST_WORD = 128, MOST_EDITS = 3 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Optimal string alignment, which looks two rows back. */
static size_t distance(const char *word, size_t word_size, const char *name, size_t name_size) {
    size_t rows[3][LONGEST_WORD + 1];
    for (size_t j = 0; j <= word_size; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= name_size; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= word_size; j++) {
            row[j] = least(least(above[j], row[j - 1]) + 1,
                           above[j - 1] + !same_letter(name[i - 1], word[j - 1]));
            if (i > 1 && j > 1 && same_letter(name[i - 1], word[j - 2]) &&
                same_letter(name[i - 2], word[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[name_size % 3][word_size];
}

const char *suggest_nearest(const char *word, const char *const *names, size_t count) {
    size_t size = strlen(word);
    if (size > LONGEST_WORD)
        return NULL;
    /* An edit for every three letters: with more, short words are all near each other. */
    size_t too_far = least((size + 1) / 3, MOST_EDITS) + 1;
    const char *nearest = NULL;
    for (size_t i = 0; i < count; i++) {
        size_t name_size = strlen(names[i]);
        if (name_size >= size + too_far || size >= name_size + too_far)
            continue;
        size_t edits = distance(word, size, names[i], name_size);
        if (edits < too_far) {
            too_far = edits;
            nearest = names[i];
        }
    }
    return nearest;
}
