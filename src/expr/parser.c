/* Recursive descent. A function that fails has filled the error, and gives NULL or false. */
#include "base/text.h"
#include "expr/lexer.h"
#include "expr/term.h"

typedef struct {
    Lexer lexer;
    int nesting;
    const char *variables[EXPR_MAX_NESTING + 1]; /* of the enclosing macros, outermost first */
    size_t variable_count;
} Parser;

const char *const macro_names[MACRO_COUNT] = {"all", "exists", "exists_one", "filter", "map"};

static Term *parse_expression(Parser *parser);

static bool sees(const Parser *parser, const char *symbol) {
    return parser->lexer.token.kind == TOKEN_SYMBOL && slice_is(parser->lexer.token.text, symbol);
}

static bool advance(Parser *parser) {
    return lexer_advance(&parser->lexer);
}

static bool fail_expecting(Parser *parser, const char *wanted) {
    Slice found = parser->lexer.token.text;
    if (found.size_bytes == 0)
        return lexer_fail(&parser->lexer, found.data, "the expression ends before %s", wanted);
    const char *text =
        parser->lexer.token.kind == TOKEN_LITERAL
            ? "a literal"
            : arena_printf(parser->lexer.arena, "\"%.*s\"", (int)found.size_bytes, found.data);
    return lexer_fail(&parser->lexer, found.data, "expected %s, but found %s", wanted, text);
}

static bool expect(Parser *parser, const char *symbol) {
    return sees(parser, symbol)
               ? advance(parser)
               : fail_expecting(parser, arena_printf(parser->lexer.arena, "\"%s\"", symbol));
}

/* It is located at the next token. */
static Term *new_term(Parser *parser, Form form, const char *name) {
    Term *term = ARENA_NEW(parser->lexer.arena, Term, 1);
    *term = (Term){
        .form = form, .name = name, .at = parser->lexer.token.text.data, .height = 1, .size = 1};
    return term;
}

/* A NULL operand is one that failed. */
static bool attach(Parser *parser, Term *term, Term *operand) {
    if (operand == NULL)
        return false;
    ARENA_PUSH(parser->lexer.arena, term->operands, term->operand_count, operand);
    term->size += operand->size;
    if (operand->height >= term->height)
        term->height = operand->height + 1;
    return term->height <= EXPR_MAX_DEPTH ||
           lexer_fail(&parser->lexer, term->at,
                      "the expression chains more than the limit of 1,000 operations");
}

static bool attach_next(Parser *parser, Term *term) {
    return attach(parser, term, parse_expression(parser));
}

/* From the opening bracket to past the closing one. A literal may end in a comma. */
static bool parse_items(Parser *parser, Term *term, const char *closer) {
    bool may_close = true;
    do {
        if (!advance(parser))
            return false;
        if (may_close && sees(parser, closer))
            break;
        if (!attach_next(parser, term) ||
            (term->form == FORM_MAP && (!expect(parser, ":") || !attach_next(parser, term))))
            return false;
        may_close = term->form != FORM_CALL;
    } while (sees(parser, ","));
    return expect(parser, closer);
}

static Term *parse_literal(Parser *parser, bool negative) {
    const Token *token = &parser->lexer.token;
    Term *term = new_term(parser, FORM_CONSTANT, NULL);
    term->constant = token->value;
    if (token->value.kind == KIND_DOUBLE) {
        term->name = arena_printf(parser->lexer.arena, "%s%.*s", negative ? "-" : "",
                                  (int)token->text.size_bytes, token->text.data);
        term->constant.real *= negative ? -1 : 1;
    } else if (token->value.kind == KIND_INT) {
        if (token->value.natural > (uint64_t)INT64_MAX + negative) {
            lexer_fail(&parser->lexer, term->at, "the integer is too large");
            return NULL;
        }
        term->constant.natural = negative ? -token->value.natural : token->value.natural;
    }
    return advance(parser) ? term : NULL;
}

static bool check_unreserved(Parser *parser) {
    static const char *const reserved[] = {
        "as",  "break", "const",   "continue",  "else",   "for", "function", "if",   "import",
        "let", "loop",  "package", "namespace", "return", "var", "void",     "while"};
    const Token *token = &parser->lexer.token;
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (slice_is(token->text, reserved[i])) {
            lexer_fail(&parser->lexer, token->text.data, "\"%s\" is a reserved word", reserved[i]);
            return error_hint(parser->lexer.err, "For a column, write `%s`.", reserved[i]);
        }
    }
    return true;
}

/* Gives the name, with a NUL after it, as a string constant. */
static Term *parse_word(Parser *parser) {
    const Token *token = &parser->lexer.token;
    if (token->kind != TOKEN_WORD && token->kind != TOKEN_QUOTED_NAME) {
        fail_expecting(parser, "a name");
        return NULL;
    }
    Term *term = new_term(parser, FORM_CONSTANT, token->value.data);
    term->constant = token->value;
    return advance(parser) ? term : NULL;
}

/* has(a.b) asks a about b, without selecting it. */
static bool finish_has(Parser *parser, Term *call) {
    const Term *operand = call->operand_count == 1 ? call->operands[0] : NULL;
    if (operand != NULL && operand->form == FORM_CALL && text_equal(operand->name, ".")) {
        call->operands = operand->operands;
        call->operand_count = operand->operand_count;
        return true;
    }
    return (operand != NULL && operand->form == FORM_NAME) ||
           lexer_fail(&parser->lexer, call->at, "has() takes a column, or a field such as doc.a");
}

/* min(a, b, c) is min(min(a, b), c). */
static Term *pair_up(Parser *parser, const Term *call) {
    Term *result = call->operands[0];
    for (size_t i = 1; i < call->operand_count; i++) {
        Term *pair = new_term(parser, FORM_CALL, call->name);
        pair->at = call->at;
        if (!attach(parser, pair, result) || !attach(parser, pair, call->operands[i]))
            return NULL;
        result = pair;
    }
    return result;
}

static Term *parse_function(Parser *parser, Term *call) {
    call->form = FORM_CALL;
    if (!parse_items(parser, call, ")"))
        return NULL;
    if (text_equal(call->name, "has"))
        return finish_has(parser, call) ? call : NULL;
    if (text_equal(call->name, "coalesce") && call->operand_count > 0)
        call->form = FORM_COALESCE;
    bool is_extreme = text_equal(call->name, "min") || text_equal(call->name, "max");
    return is_extreme && call->operand_count > 2 ? pair_up(parser, call) : call;
}

/* A leading dot looks past the macros' variables. */
static Term *parse_name(Parser *parser) {
    bool is_global = sees(parser, ".");
    Term *term =
        (!is_global || advance(parser)) && check_unreserved(parser) ? parse_word(parser) : NULL;
    if (term == NULL)
        return NULL;
    if (sees(parser, "(") && *term->at != '`')
        return parse_function(parser, term);
    term->form = FORM_NAME;
    for (size_t i = 0; !is_global && i < parser->variable_count; i++) {
        if (text_equal(parser->variables[i], term->name)) {
            term->form = FORM_VARIABLE;
            term->index = i;
        }
    }
    return term;
}

static Term *parse_primary(Parser *parser) {
    TokenKind kind = parser->lexer.token.kind;
    if (kind == TOKEN_LITERAL)
        return parse_literal(parser, false);
    if (kind == TOKEN_WORD || kind == TOKEN_QUOTED_NAME || sees(parser, "."))
        return parse_name(parser);
    if (sees(parser, "(")) {
        Term *term = advance(parser) ? parse_expression(parser) : NULL;
        return term != NULL && expect(parser, ")") ? term : NULL;
    }
    if (sees(parser, "[") || sees(parser, "{")) {
        Term *term = new_term(parser, sees(parser, "[") ? FORM_LIST : FORM_MAP, NULL);
        return parse_items(parser, term, term->form == FORM_LIST ? "]" : "}") ? term : NULL;
    }
    fail_expecting(parser, "a value");
    return NULL;
}

/* From the opening bracket on. */
static bool parse_macro(Parser *parser, Term *macro) {
    const Term *variable = advance(parser) && check_unreserved(parser) ? parse_word(parser) : NULL;
    if (variable == NULL || !expect(parser, ","))
        return false;
    macro->index = parser->variable_count;
    parser->variables[parser->variable_count++] = variable->name;
    bool parsed = attach_next(parser, macro);
    if (parsed && macro->form == FORM_TRANSFORM && sees(parser, ","))
        parsed = advance(parser) && attach_next(parser, macro);
    parser->variable_count--;
    return parsed && expect(parser, ")");
}

static bool parse_method(Parser *parser, Term *call) {
    call->is_method = true;
    for (size_t i = 0; i < MACRO_COUNT; i++) {
        if (text_equal(call->name, macro_names[i])) {
            call->form = (Form)(FORM_ALL + i);
            return parse_macro(parser, call);
        }
    }
    return parse_items(parser, call, ")");
}

/* From the dot on. */
static Term *parse_selection(Parser *parser, Term *target) {
    Term *term = new_term(parser, FORM_CALL, ".");
    Term *field = attach(parser, term, target) && advance(parser) ? parse_word(parser) : NULL;
    if (field == NULL)
        return NULL;
    if (!sees(parser, "(") || *field->at == '`')
        return attach(parser, term, field) ? term : NULL;
    term->name = field->name;
    term->at = field->at;
    return parse_method(parser, term) ? term : NULL;
}

static Term *parse_index(Parser *parser, Term *target) {
    Term *term = new_term(parser, FORM_CALL, "[]");
    return attach(parser, term, target) && advance(parser) && attach_next(parser, term) &&
                   expect(parser, "]")
               ? term
               : NULL;
}

static Term *parse_suffixes(Parser *parser, Term *term) {
    while (term != NULL && (sees(parser, ".") || sees(parser, "[")))
        term = sees(parser, ".") ? parse_selection(parser, term) : parse_index(parser, term);
    return term;
}

static Term *parse_unary(Parser *parser) {
    const Token *token = &parser->lexer.token;
    Term **prefixes = NULL;
    size_t count = 0;
    while (sees(parser, "!") || sees(parser, "-")) {
        Term *prefix = new_term(parser, FORM_CALL, sees(parser, "!") ? "!" : "-");
        ARENA_PUSH(parser->lexer.arena, prefixes, count, prefix);
        if (!advance(parser))
            return NULL;
    }
    /* The sign belongs to the number, or the lowest int could not be written. */
    bool is_signed = count > 0 && prefixes[count - 1]->name[0] == '-' &&
                     token->kind == TOKEN_LITERAL && datum_is(token->value, K_REAL);
    Term *term =
        parse_suffixes(parser, is_signed ? parse_literal(parser, true) : parse_primary(parser));
    for (count -= is_signed; count > 0; term = prefixes[--count])
        if (!attach(parser, prefixes[count - 1], term))
            return NULL;
    return term;
}

typedef struct {
    const char *symbol;
    int precedence;
    Form form;
} Infix;

static const Infix *seen_infix(const Parser *parser) {
    static const Infix infixes[] = {
        {"||", 1, FORM_OR},   {"&&", 2, FORM_AND},  {"==", 3, FORM_CALL}, {"!=", 3, FORM_CALL},
        {"<", 3, FORM_CALL},  {"<=", 3, FORM_CALL}, {">", 3, FORM_CALL},  {">=", 3, FORM_CALL},
        {"in", 3, FORM_CALL}, {"+", 4, FORM_CALL},  {"-", 4, FORM_CALL},  {"*", 5, FORM_CALL},
        {"/", 5, FORM_CALL},  {"%", 5, FORM_CALL}};
    for (size_t i = 0; i < COUNT_OF(infixes); i++)
        if (sees(parser, infixes[i].symbol))
            return &infixes[i];
    return NULL;
}

/* Takes the operators that bind more tightly than above. */
static Term *parse_binary(Parser *parser, int above) {
    Term *term = parse_unary(parser);
    const Infix *infix;
    while (term != NULL && (infix = seen_infix(parser)) != NULL && infix->precedence > above) {
        /* A run of && or of || is one term, so that its length does not count as depth. */
        if (infix->form == FORM_CALL || infix->form != term->form) {
            Term *left = term;
            term = new_term(parser, infix->form, infix->symbol);
            if (!attach(parser, term, left))
                return NULL;
        }
        if (!advance(parser) || !attach(parser, term, parse_binary(parser, infix->precedence)))
            return NULL;
    }
    return term;
}

static Term *parse_choice(Parser *parser) {
    Term *condition = parse_binary(parser, 0);
    if (condition == NULL || !sees(parser, "?"))
        return condition;
    Term *term = new_term(parser, FORM_CHOICE, "?");
    return attach(parser, term, condition) && advance(parser) &&
                   attach(parser, term, parse_binary(parser, 0)) && expect(parser, ":") &&
                   attach_next(parser, term)
               ? term
               : NULL;
}

static Term *parse_expression(Parser *parser) {
    if (parser->nesting > EXPR_MAX_NESTING) {
        lexer_fail(&parser->lexer, parser->lexer.token.text.data,
                   "the expression is nested deeper than the limit of 250 levels");
        return NULL;
    }
    parser->nesting++;
    Term *term = parse_choice(parser);
    parser->nesting--;
    return term;
}

Term *term_parse(Arena *arena, Slice source, Error *err) {
    Parser parser = {
        .lexer = {.arena = arena, .source = source, .in = scanner_of(source), .err = err}};
    Term *root = advance(&parser) ? parse_expression(&parser) : NULL;
    if (root == NULL || parser.lexer.token.kind == TOKEN_END)
        return root;
    fail_expecting(&parser, "an operator or the end");
    return NULL;
}
