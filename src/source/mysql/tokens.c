#include "source/mysql/tokens.h"

#include <ctype.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/text.h"

static bool is_word_byte(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || (uint8_t)c >= 0x80;
}

static Slice scan_character(Scanner *in, MyReading reading) {
    uint8_t first = scanner_left(in) >= 2 && (uint8_t)in->at[1] >= 0x40 ? (uint8_t)in->at[0] : 0;
    bool is_pair = first > 0x80 && (reading == READ_PAIRS ||
                                    (reading == READ_SHIFT_JIS && (first < 0xa0 || first >= 0xe0)));
    return scan_bytes(in, is_pair ? 2 : 1);
}

static bool scan_text(Scanner *in, const char *text) {
    size_t size_bytes = strlen(text);
    if (scanner_left(in) < size_bytes || memcmp(in->at, text, size_bytes) != 0)
        return false;
    in->at += size_bytes;
    return true;
}

static bool is_at_line_comment(const Scanner *in) {
    size_t left = scanner_left(in);
    return in->at[0] == '#' || (left >= 2 && in->at[0] == '-' && in->at[1] == '-' &&
                                (left == 2 || (uint8_t)in->at[2] <= ' '));
}

static void skip_version(Scanner *in) {
    size_t digits = 0;
    while (digits < 6 && digits < scanner_left(in) && isdigit((unsigned char)in->at[digits]))
        digits++;
    scan_bytes(in, digits >= 5 ? digits : 0);
}

/* The server logs a versioned comment that it did not obey as a plain one. */
static void skip_space(Tokens *tokens) {
    Scanner *in = &tokens->in;
    while (scanner_left(in) > 0) {
        if ((uint8_t)in->at[0] <= ' ') {
            in->at++;
        } else if (is_at_line_comment(in)) {
            while (scanner_left(in) > 0 && scan_u8(in) != '\n')
                continue;
        } else if (scan_text(in, "/*!") ||
                   ((tokens->sql_mode & MODE_MYSQL) == 0 && scan_text(in, "/*M!"))) {
            skip_version(in);
            tokens->in_versioned_comment = true;
        } else if (scan_text(in, "/*")) {
            while (!in->failed && !scan_text(in, "*/"))
                scan_u8(in);
        } else if (tokens->in_versioned_comment && scan_text(in, "*/")) {
            tokens->in_versioned_comment = false;
        } else {
            return;
        }
    }
}

static void add_escaped(Buffer *out, char c) {
    static const char letters[] = "0bnrtZ", meanings[] = "\0\b\n\r\t\x1a";
    const char *letter = memchr(letters, c, sizeof letters - 1);
    if (c == '%' || c == '_')
        buffer_add_char(out, '\\');
    buffer_add(out, letter ? &meanings[letter - letters] : &c, 1);
}

/* From the opening quote on. out may be NULL. */
static void scan_quoted(const Tokens *tokens, Scanner *in, Buffer *out) {
    char quote = (char)scan_u8(in);
    if (quote == '[')
        quote = ']';
    bool has_escapes =
        tokens->kind == TOKEN_STRING && (tokens->sql_mode & MODE_NO_BACKSLASH_ESCAPES) == 0;
    while (!in->failed) {
        if (has_escapes && scan_if(in, '\\')) {
            char c = (char)scan_u8(in);
            if (out != NULL)
                add_escaped(out, c);
            continue;
        }
        if (scan_if(in, quote) && (scanner_left(in) == 0 || in->at[0] != quote))
            return;
        Slice character = scan_character(in, tokens->reading);
        if (out != NULL)
            buffer_add_slice(out, character);
    }
}

static MyTokenKind kind_of(char first, uint64_t sql_mode) {
    if (first == '`' || (first == '"' && (sql_mode & MODE_ANSI_QUOTES) != 0) ||
        (first == '[' && (sql_mode & MODE_MSSQL) != 0))
        return TOKEN_QUOTED_NAME;
    return first == '"' || first == '\'' ? TOKEN_STRING
           : is_word_byte(first)         ? TOKEN_WORD
                                         : TOKEN_MARK;
}

static bool is_only_space_left(Tokens ahead) {
    do
        skip_space(&ahead);
    while (scan_text(&ahead.in, ";"));
    return scanner_done(&ahead.in);
}

void tokens_advance(Tokens *tokens) {
    Scanner *in = &tokens->in;
    skip_space(tokens);
    const char *start = in->at;
    tokens->kind = scanner_left(in) == 0 ? TOKEN_END : kind_of(*start, tokens->sql_mode);
    if (tokens->kind == TOKEN_MARK)
        in->at++;
    if (tokens->kind == TOKEN_STRING || tokens->kind == TOKEN_QUOTED_NAME)
        scan_quoted(tokens, in, NULL);
    while (tokens->kind == TOKEN_WORD && scanner_left(in) > 0 && is_word_byte(in->at[0]))
        scan_character(in, tokens->reading);
    tokens->text = (Slice){start, (size_t)(in->at - start)};
    if (slice_is(tokens->text, ";") && is_only_space_left(*tokens))
        tokens->kind = TOKEN_END;
}

Tokens tokens_open(Arena *arena, Slice text, const char *schema, uint64_t sql_mode,
                   MyReading reading) {
    Tokens tokens = {arena, scanner_of(text), schema, sql_mode, reading};
    tokens_advance(&tokens);
    return tokens;
}

static bool take_phrase(Tokens *tokens, const char *phrase) {
    for (Tokens ahead = *tokens;; phrase++) {
        size_t size_bytes = strcspn(phrase, " |");
        if ((ahead.kind != TOKEN_WORD && ahead.kind != TOKEN_MARK) ||
            ahead.text.size_bytes != size_bytes ||
            strncasecmp(ahead.text.data, phrase, size_bytes) != 0)
            return false;
        tokens_advance(&ahead);
        phrase += size_bytes;
        if (*phrase != ' ') {
            *tokens = ahead;
            return true;
        }
    }
}

bool tokens_take(Tokens *tokens, const char *phrases) {
    while (!take_phrase(tokens, phrases)) {
        phrases = strchr(phrases, '|');
        if (phrases == NULL)
            return false;
        phrases++;
    }
    return true;
}

bool tokens_at(const Tokens *tokens, const char *phrases) {
    Tokens ahead = *tokens;
    return tokens_take(&ahead, phrases);
}

bool tokens_text_at(const char *text, const char *phrases) {
    Tokens tokens = tokens_open(NULL, slice_of(text), "", 0, READ_UTF8);
    return tokens_take(&tokens, phrases);
}

void tokens_skip(Tokens *tokens) {
    size_t depth = 0;
    do {
        depth += slice_is(tokens->text, "(");
        depth -= depth > 0 && slice_is(tokens->text, ")");
        tokens_advance(tokens);
    } while (depth > 0 && tokens->kind != TOKEN_END);
}

void tokens_skip_to(Tokens *tokens, const char *phrases) {
    while (tokens->kind != TOKEN_END && !tokens_at(tokens, phrases))
        tokens_skip(tokens);
}

static const char *take_text(Tokens *tokens) {
    Buffer out = {0};
    Scanner in = scanner_of(tokens->text);
    if (tokens->kind == TOKEN_WORD)
        buffer_add_slice(&out, tokens->text);
    else
        scan_quoted(tokens, &in, &out);
    Slice text = buffer_slice(&out);
    bool is_clear = text_is_utf8(text);
    for (size_t i = 0; i < text.size_bytes; i++)
        is_clear &=
            text.data[i] != '\0' && (tokens->reading == READ_UTF8 || (uint8_t)text.data[i] < 0x80);
    const char *taken = is_clear ? arena_text(tokens->arena, text) : MY_VAGUE_NAME;
    buffer_free(&out);
    tokens_advance(tokens);
    return taken;
}

/* SET STATEMENT may log another sql_mode than the one that the statement was read by. */
const char *tokens_take_name(Tokens *tokens) {
    bool is_name = tokens->kind == TOKEN_WORD || tokens->kind == TOKEN_QUOTED_NAME ||
                   (tokens->kind == TOKEN_STRING && tokens->text.data[0] == '"');
    return is_name ? take_text(tokens) : NULL;
}

const char *tokens_take_string(Tokens *tokens) {
    return tokens->kind == TOKEN_STRING ? take_text(tokens) : NULL;
}

const char *tokens_take_lowered(Tokens *tokens) {
    if (tokens->kind == TOKEN_END || tokens->kind == TOKEN_MARK)
        return NULL;
    char *text = arena_strdup(tokens->arena, take_text(tokens));
    text_make_lower(text);
    return text;
}

bool tokens_take_table(Tokens *tokens, MyName *table) {
    tokens_take(tokens, ".");
    *table = (MyName){tokens->schema, tokens_take_name(tokens)};
    if (table->name != NULL && tokens_take(tokens, "."))
        *table = (MyName){table->name, tokens_take_name(tokens)};
    return table->name != NULL;
}
