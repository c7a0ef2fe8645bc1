#include "expr/lexer.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "expr/digits.h"
#include "expr/utf8.h"

void source_error(Error *err, Slice source, const char *at, const char *fmt, ...) {
    char message[sizeof err->message];
    va_list args;
    va_start(args, fmt);
    vsnprintf(message, sizeof message, fmt, args);
    va_end(args);
    size_t line = 1, column = 1;
    for (const char *c = source.data; c < at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + !utf8_continues(*c);
    }
    if (line == 1)
        error_format(err, ERR_CONFIG, "%s (at character %zu)", message, column);
    else
        error_format(err, ERR_CONFIG, "%s (at line %zu, character %zu)", message, line, column);
}

static bool scan_text(Scanner *in, Slice text) {
    if (scanner_left(in) < text.size_bytes || memcmp(in->at, text.data, text.size_bytes) != 0)
        return false;
    in->at += text.size_bytes;
    return true;
}

static bool scan_one_of(Scanner *in, const char *choices) {
    return in->at < in->end && *in->at != '\0' && strchr(choices, *in->at) != NULL &&
           scan_if(in, *in->at);
}

static Slice scan_word(Scanner *in) {
    const char *start = in->at;
    while (in->at < in->end && (isalnum((unsigned char)*in->at) || *in->at == '_'))
        in->at++;
    return (Slice){start, (size_t)(in->at - start)};
}

static void skip_blanks(Scanner *in) {
    do {
        if (scan_text(in, slice_of("//")))
            while (in->at < in->end && *in->at != '\n')
                in->at++;
    } while (scan_one_of(in, " \t\n\f\r"));
}

static bool set_token(Lexer *lexer, TokenKind kind, Datum value) {
    lexer->token.kind = kind;
    lexer->token.value = value;
    return true;
}

static bool set_name(Lexer *lexer, TokenKind kind, Slice name) {
    name.data = arena_text(lexer->arena, name);
    return set_token(lexer, kind, datum_string(name));
}

/* Consumes a double's digits, if that is what comes next. */
static bool scan_double(Scanner *in) {
    Scanner ahead = *in;
    bool has_whole = digits_scan(&ahead).size_bytes > 0, found = false;
    Scanner fraction = ahead;
    if (scan_if(&fraction, '.') && digits_scan(&fraction).size_bytes > 0) {
        *in = ahead = fraction;
        found = true;
    }
    if ((has_whole || found) && scan_one_of(&ahead, "eE")) {
        digits_scan_sign(&ahead);
        if (digits_scan(&ahead).size_bytes > 0) {
            *in = ahead;
            found = true;
        }
    }
    return found;
}

static bool finish_double(Lexer *lexer, const char *start) {
    double real =
        strtod(arena_text(lexer->arena, (Slice){start, (size_t)(lexer->in.at - start)}), NULL);
    return isinf(real) ? lexer_fail(lexer, start, "the number is too large for a double")
                       : set_token(lexer, TOKEN_LITERAL, datum_double(real));
}

static bool read_integer(Lexer *lexer) {
    Scanner *in = &lexer->in;
    const char *start = in->at;
    int base = scan_text(in, slice_of("0x")) || scan_text(in, slice_of("0X")) ? 16 : 10;
    Slice digits = {in->at, 0};
    for (; in->at < in->end && (base == 16 ? text_hex_digit(*in->at) >= 0 : digits_ahead(in));
         in->at++)
        digits.size_bytes++;
    Datum value = {.kind = scan_one_of(in, "uU") ? KIND_UINT : KIND_INT};
    if (!digits_value(digits, base, &value.natural))
        return lexer_fail(lexer, start, "the integer is %s",
                          digits.size_bytes == 0 ? "incomplete" : "too large");
    return set_token(lexer, TOKEN_LITERAL, value);
}

/* What follows a backslash. Returns the end of what it wrote, and fails in if it is no escape. */
static char *put_escape(Scanner *in, bool is_bytes, char *out) {
    static const char letters[] = "abfnrtv\\?\"'`", meanings[] = "\a\b\f\n\r\t\v\\?\"'`";
    uint32_t point;
    if (scan_one_of(in, letters)) {
        point = (uint8_t)meanings[strchr(letters, in->at[-1]) - letters];
    } else if (scan_one_of(in, "xX")) {
        point = digits_scan_fixed(in, 2, 16);
    } else if (!is_bytes && scan_one_of(in, "uU")) {
        point = digits_scan_fixed(in, in->at[-1] == 'u' ? 4 : 8, 16);
    } else {
        point = digits_scan_fixed(in, 3, 8);
        in->failed |= point > UINT8_MAX;
    }
    in->failed |= point > 0x10ffff || utf8_is_surrogate(point);
    if (in->failed)
        return out;
    if (!is_bytes)
        return utf8_put(out, point);
    *out = (char)point;
    return out + 1;
}

/* Consumes the quotes and what they hold, which is *body. */
static bool scan_quoted(Scanner *in, bool is_raw, Slice *body) {
    const char *start = in->at;
    Slice quote = {start,
                   scanner_left(in) >= 3 && start[1] == *start && start[2] == *start ? 3 : 1};
    in->at += quote.size_bytes;
    for (*body = (Slice){in->at, 0}; !scan_text(in, quote);
         body->size_bytes = (size_t)(in->at - body->data)) {
        if (in->at == in->end || (quote.size_bytes == 1 && scan_one_of(in, "\r\n")))
            return false;
        if (scan_u8(in) == '\\' && !is_raw)
            scan_u8(in);
    }
    return true;
}

static bool read_string(Lexer *lexer, bool is_raw, bool is_bytes) {
    Slice body;
    if (!scan_quoted(&lexer->in, is_raw, &body))
        return lexer_fail(lexer, lexer->token.text.data, "the string is not closed");
    /* No escape is shorter than what it stands for. */
    char *start = arena_alloc(lexer->arena, body.size_bytes), *out = start;
    for (Scanner in = scanner_of(body); in.at < in.end;) {
        const char *at = in.at++;
        if (*at == '\\' && !is_raw)
            out = put_escape(&in, is_bytes, out);
        else
            *out++ = *at;
        if (in.failed) {
            source_error(lexer->err, lexer->source, at, "the escape is not valid");
            return error_hint(lexer->err, "Double the backslash, or use a raw string: r'\\d+'.");
        }
    }
    return set_token(
        lexer, TOKEN_LITERAL,
        datum_of_slice(is_bytes ? KIND_BYTES : KIND_STRING, (Slice){start, (size_t)(out - start)}));
}

/* A doubled backtick stands for one, so that any column can be named. */
static bool read_quoted_name(Lexer *lexer) {
    Scanner *in = &lexer->in;
    Buffer name = {0};
    bool closed = false;
    while (!closed && in->at < in->end && *in->at != '\0') {
        char c = *in->at++;
        closed = c == '`' && !scan_if(in, '`');
        if (!closed)
            buffer_add_char(&name, c);
    }
    bool valid = closed && name.size_bytes > 0;
    set_name(lexer, TOKEN_QUOTED_NAME, buffer_slice(&name));
    buffer_free(&name);
    return valid || lexer_fail(lexer, lexer->token.text.data, "the quoted name is %s",
                               closed ? "empty" : "not closed");
}

static bool read_word(Lexer *lexer) {
    Slice word = scan_word(&lexer->in);
    if (slice_is(word, "true") || slice_is(word, "false"))
        return set_token(lexer, TOKEN_LITERAL, datum_bool(word.data[0] == 't'));
    if (slice_is(word, "null"))
        return set_token(lexer, TOKEN_LITERAL, (Datum){.kind = KIND_NULL});
    return set_name(lexer, slice_is(word, "in") ? TOKEN_SYMBOL : TOKEN_WORD, word);
}

static bool read_symbol(Lexer *lexer) {
    static const char *const pairs[] = {"&&", "||", "==", "!=", "<=", ">="};
    Scanner *in = &lexer->in;
    lexer->token.kind = TOKEN_SYMBOL;
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (scan_text(in, slice_of(pairs[i])))
            return true;
    if (scan_one_of(in, "()[]{}.,:?!<>+-*/%"))
        return true;
    const char *start = in->at;
    uint32_t point = utf8_scan(in);
    if (point < ' ' || point > '~')
        return lexer_fail(lexer, start, "the character U+%04X is not expected", point);
    source_error(lexer->err, lexer->source, start, "the character %c is not expected", *start);
    return strchr("=&|", *start) != NULL &&
           error_hint(lexer->err, "Did you mean %c%c?", *start, *start);
}

static bool read_token(Lexer *lexer) {
    Scanner *in = &lexer->in;
    const char *start = in->at;
    if (in->at == in->end)
        return true;
    if (scan_double(in))
        return finish_double(lexer, start);
    if (digits_ahead(in))
        return read_integer(lexer);
    if (scan_if(in, '`'))
        return read_quoted_name(lexer);
    bool is_bytes = scan_one_of(in, "bB"), is_raw = scan_one_of(in, "rR");
    is_bytes = is_bytes || (is_raw && scan_one_of(in, "bB"));
    if (in->at < in->end && (*in->at == '"' || *in->at == '\''))
        return read_string(lexer, is_raw, is_bytes);
    in->at = start;
    return isalpha((unsigned char)*start) || *start == '_' ? read_word(lexer) : read_symbol(lexer);
}

bool lexer_advance(Lexer *lexer) {
    skip_blanks(&lexer->in);
    lexer->token = (Token){.kind = TOKEN_END, .text = {lexer->in.at, 0}};
    bool read = read_token(lexer);
    lexer->token.text.size_bytes = (size_t)(lexer->in.at - lexer->token.text.data);
    return read;
}
