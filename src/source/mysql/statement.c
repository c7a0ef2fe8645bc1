#include <ctype.h>

#include "base/hash.h"
#include "base/text.h"
#include "source/mysql/action.h"

/* The first that fits. */
static const struct {
    const char *phrases;
    StatementKind kind;
} OPENINGS[] = {
    {"BEGIN NOT ATOMIC", STATEMENT_WRITE},
    {"BEGIN|START TRANSACTION", STATEMENT_BEGIN},
    {"COMMIT", STATEMENT_COMMIT},
    {"ROLLBACK TO|ROLLBACK WORK TO", STATEMENT_ROLLBACK_TO},
    {"ROLLBACK", STATEMENT_ROLLBACK},
    {"SAVEPOINT", STATEMENT_SAVEPOINT},
    {"XA START|XA BEGIN", STATEMENT_XA_START},
    {"XA END", STATEMENT_XA_END},
    {"XA COMMIT", STATEMENT_XA_COMMIT},
    {"XA ROLLBACK", STATEMENT_XA_ROLLBACK},
    {"XA|RELEASE|GRANT|REVOKE|FLUSH|OPTIMIZE|INSTALL|UNINSTALL|RENAME USER|SET PASSWORD|"
     "SET DEFAULT ROLE|ANALYZE TABLE|ANALYZE TABLES|ANALYZE LOCAL|ANALYZE NO_WRITE_TO_BINLOG",
     STATEMENT_HARMLESS},
    {"CREATE|ALTER|DROP|RENAME|TRUNCATE|REPAIR", STATEMENT_DDL},
};

static bool parse_tables(Tokens *tokens, MyStatement *statement, MyAction action) {
    do {
        if (!tokens_take_table(tokens, &action.table))
            return false;
        my_add_action(tokens, statement, action);
    } while (tokens_take(tokens, ","));
    return true;
}

static bool parse_dropped_database(Tokens *tokens, MyStatement *statement) {
    tokens_take(tokens, "IF EXISTS");
    MyName all = {tokens_take_name(tokens), NULL};
    my_add_action(tokens, statement, (MyAction){ACTION_DROP, all, "its database was dropped"});
    return true;
}

static bool parse_dropped_index(Tokens *tokens, MyStatement *statement) {
    tokens_take(tokens, "IF EXISTS");
    MyAction action = {ACTION_DROP_INDEX, .name = tokens_take_name(tokens)};
    tokens_skip_to(tokens, "ON");
    return action.name != NULL && tokens_take(tokens, "ON") &&
           parse_tables(tokens, statement, action);
}

static bool parse_create(Tokens *tokens, MyStatement *statement) {
    bool replaces = tokens_take(tokens, "OR REPLACE");
    if (replaces && tokens_take(tokens, "DATABASE|SCHEMA"))
        return parse_dropped_database(tokens, statement);
    if (replaces &&
        tokens_take(tokens, "INDEX|UNIQUE INDEX|FULLTEXT INDEX|SPATIAL INDEX|VECTOR INDEX"))
        return parse_dropped_index(tokens, statement);
    if (!tokens_take(tokens, "TABLE|SEQUENCE"))
        return true;
    bool valid = tokens_take(tokens, "IF NOT EXISTS") ||
                 parse_tables(tokens, statement,
                              (MyAction){ACTION_DROP, .why = "it was dropped and created again"});
    tokens_skip_to(tokens, "START TRANSACTION");
    statement->opens_transaction = tokens->kind != TOKEN_END;
    return valid;
}

static bool parse_drop(Tokens *tokens, MyStatement *statement) {
    if (tokens_take(tokens, "DATABASE|SCHEMA"))
        return parse_dropped_database(tokens, statement);
    if (tokens_take(tokens, "INDEX|ONLINE INDEX|OFFLINE INDEX"))
        return parse_dropped_index(tokens, statement);
    if (!tokens_take(tokens, "TABLE|TABLES"))
        return true;
    tokens_take(tokens, "IF EXISTS");
    return parse_tables(tokens, statement,
                        (MyAction){ACTION_DROP, .why = "it was dropped and created again"});
}

static bool parse_rename(Tokens *tokens, MyStatement *statement) {
    tokens_take(tokens, "TABLE|TABLES");
    tokens_take(tokens, "IF EXISTS");
    do {
        MyAction action = {ACTION_RENAME};
        if (!tokens_take_table(tokens, &action.table))
            return false;
        my_skip_wait(tokens);
        if (!tokens_take(tokens, "TO") || !tokens_take_table(tokens, &action.new_table))
            return false;
        my_add_action(tokens, statement, action);
    } while (tokens_take(tokens, ","));
    return tokens->kind == TOKEN_END;
}

void my_statement_doubt_truncation(Arena *arena, MyStatement *statement) {
    if (statement->truncated.name != NULL)
        ARENA_PUSH(arena, statement->actions, statement->action_count,
                   ((MyAction){ACTION_BREAK, statement->truncated, "it may have been truncated"}));
    statement->truncated.name = NULL;
}

static bool parse_truncate(Tokens *tokens, MyStatement *statement) {
    MyName *table = &statement->truncated;
    tokens_take(tokens, "TABLE");
    if (!tokens_take_table(tokens, table))
        return false;
    if (text_equal(table->schema, MY_VAGUE_NAME) || text_equal(table->name, MY_VAGUE_NAME))
        my_statement_doubt_truncation(tokens->arena, statement);
    return true;
}

/* False if it cannot be told which tables are meant. DDL on anything else has no actions. */
static bool parse_ddl(Tokens *tokens, MyStatement *statement) {
    if (tokens_take(tokens, "CREATE"))
        return parse_create(tokens, statement);
    if (tokens_take(tokens, "DROP"))
        return parse_drop(tokens, statement);
    if (tokens_take(tokens, "RENAME"))
        return parse_rename(tokens, statement);
    if (tokens_take(tokens, "TRUNCATE"))
        return parse_truncate(tokens, statement);
    if (tokens_take(tokens, "REPAIR")) {
        tokens_take(tokens, "LOCAL|NO_WRITE_TO_BINLOG");
        return !tokens_take(tokens, "TABLE|TABLES") ||
               parse_tables(tokens, statement, (MyAction){ACTION_BREAK, .why = "it was repaired"});
    }
    bool ignores = false;
    while (tokens_take(tokens, "ALTER|ONLINE|OFFLINE|IGNORE"))
        ignores |= tokens_at(tokens, "IGNORE");
    return !tokens_take(tokens, "TABLE") || my_parse_alter(tokens, ignores, statement);
}

static void list_mentions(Tokens *tokens, MyStatement *statement) {
    while (tokens->kind != TOKEN_END) {
        MyName name;
        bool is_number = tokens->kind == TOKEN_WORD;
        for (size_t i = 0; is_number && i < tokens->text.size_bytes; i++)
            is_number = isdigit((unsigned char)tokens->text.data[i]);
        if (is_number || tokens->kind == TOKEN_MARK || tokens->kind == TOKEN_STRING ||
            tokens_at(tokens, "NULL"))
            tokens_advance(tokens);
        else if (tokens_take_table(tokens, &name))
            ARENA_PUSH(tokens->arena, statement->mentions, statement->mention_count, name);
    }
}

/* Without the ONE PHASE or SUSPEND that may follow it. */
static const char *parse_xid(Tokens *tokens) {
    const char *start = tokens->text.data, *end = start;
    for (; tokens->kind != TOKEN_END && !tokens_at(tokens, "ONE|SUSPEND|JOIN|RESUME");
         tokens_advance(tokens))
        end = tokens->text.data + tokens->text.size_bytes;
    return arena_text(tokens->arena, (Slice){start, (size_t)(end - start)});
}

static const char *verb_of(const Tokens *tokens) {
    enum { MAX_VERB_BYTES = 16 };
    char *verb = arena_zeroed(tokens->arena, MAX_VERB_BYTES + 1);
    for (size_t i = 0; i < MAX_VERB_BYTES && i < tokens->text.size_bytes &&
                       isalpha((unsigned char)tokens->text.data[i]);
         i++)
        verb[i] = (char)toupper((unsigned char)tokens->text.data[i]);
    return verb[0] != '\0' ? verb : "unknown";
}

/* Adds to the statement's actions and mentions. */
static void parse(Tokens *tokens, MyStatement *statement) {
    while (tokens_take(tokens, "SET STATEMENT")) {
        tokens_skip_to(tokens, "FOR");
        tokens_advance(tokens);
    }
    size_t i = 0;
    while (i < COUNT_OF(OPENINGS) && !tokens_at(tokens, OPENINGS[i].phrases))
        i++;
    statement->verb = verb_of(tokens);
    statement->kind = i < COUNT_OF(OPENINGS)      ? OPENINGS[i].kind
                      : tokens->kind == TOKEN_END ? STATEMENT_HARMLESS
                                                  : STATEMENT_WRITE;
    if (statement->kind == STATEMENT_WRITE) {
        list_mentions(tokens, statement);
    } else if (statement->kind == STATEMENT_DDL) {
        if (!parse_ddl(tokens, statement))
            my_add_action(tokens, statement, (MyAction){ACTION_BREAK, .why = MY_NOT_UNDERSTOOD});
    } else if (tokens_take(tokens, "XA")) {
        tokens_advance(tokens);
        statement->xid = parse_xid(tokens);
    }
}

/* Of where its tokens end; 0 if the last has no end, so that the server cannot have read it so. */
static uint64_t hash_reading(Tokens tokens) {
    uint64_t hash = 1;
    for (; tokens.kind != TOKEN_END; tokens_advance(&tokens))
        hash = hash64(tokens.text, hash);
    return tokens.in.failed ? 0 : hash;
}

/* If it can be read in several ways, all that any of them names may have changed. */
static void parse_each_reading(Arena *arena, Slice text, const char *schema, uint64_t sql_mode,
                               MyStatement *statement) {
    size_t count = 0;
    uint64_t last = 0;
    for (MyReading reading = READ_BYTES; reading <= READ_SHIFT_JIS; reading++) {
        Tokens tokens = tokens_open(arena, text, schema, sql_mode, reading);
        uint64_t hash = hash_reading(tokens);
        if ((hash == 0 || hash == last) && (count > 0 || reading < READ_SHIFT_JIS))
            continue;
        my_statement_doubt_truncation(arena, statement);
        parse(&tokens, statement);
        if (count > 0)
            my_statement_doubt_truncation(arena, statement);
        last = hash;
        count++;
    }
    for (size_t i = 0; count > 1 && i < statement->action_count; i++)
        statement->actions[i] =
            (MyAction){ACTION_BREAK, statement->actions[i].table, MY_NOT_UNDERSTOOD};
}

MyStatement my_statement_parse(Arena *arena, Slice text, const char *schema, uint64_t sql_mode,
                               bool is_utf8) {
    MyStatement statement = {STATEMENT_HARMLESS};
    Tokens tokens = tokens_open(arena, text, schema, sql_mode, READ_UTF8);
    if (is_utf8)
        parse(&tokens, &statement);
    else
        parse_each_reading(arena, text, schema, sql_mode, &statement);
    return statement;
}
