#include "data/naming.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/text.h"

/* Letters beyond ASCII stay as they are. */
static bool is_in_word(unsigned char c) {
    return isalnum(c) || c >= 0x80;
}

static bool starts_word(const unsigned char *name, size_t at) {
    return at == 0 || !is_in_word(name[at - 1]) ||
           (isupper(name[at]) && (!isupper(name[at - 1]) || islower(name[at + 1])));
}

static const char *change_case(Arena *arena, const char *letter_case, const char *text) {
    const unsigned char *name = (const unsigned char *)text;
    bool is_pascal = text_equal(letter_case, "pascal");
    bool joins = is_pascal || text_equal(letter_case, "camel");
    Buffer out = {0};
    for (size_t at = 0; name[at] != '\0'; at++) {
        bool is_capital = joins ? starts_word(name, at) && (is_pascal || out.size_bytes > 0)
                                : text_equal(letter_case, "upper");
        if (!joins || is_in_word(name[at]))
            buffer_add_char(&out, (char)(is_capital ? toupper(name[at]) : tolower(name[at])));
    }
    return buffer_finish(&out, arena);
}

const char *naming_apply(Arena *arena, const Naming *naming, const char *usual) {
    if (naming == NULL || naming->fixed != NULL)
        return naming == NULL ? usual : naming->fixed;
    if (naming->letter_case[0] != '\0')
        usual = change_case(arena, naming->letter_case, usual);
    return arena_printf(arena, "%s%s%s", naming->prefix, usual, naming->suffix);
}
