/* Reads the clauses of ALTER TABLE. One that is not known is taken to change rows. */
#include "base/text.h"
#include "source/mysql/action.h"

typedef struct {
    Tokens *tokens;
    MyStatement *statement;
    MyName table, new_table;
} Alter;

static const char NEW_KEY[] = "its primary key was dropped or added";
static const char NEW_PARTITIONING[] = "PARTITION BY|REMOVE PARTITIONING";

/* These all give true. */
static bool add(Alter *alter, MyAction action) {
    action.table = alter->table;
    my_add_action(alter->tokens, alter->statement, action);
    return true;
}

static bool skip_clause(Alter *alter) {
    tokens_skip_to(alter->tokens, ",|)");
    return true;
}

/* For a clause that comes last, and may have commas of its own. */
static bool skip_rest(Alter *alter) {
    while (alter->tokens->kind != TOKEN_END)
        tokens_advance(alter->tokens);
    return true;
}

static bool add_break(Alter *alter, const char *why) {
    return add(alter, (MyAction){ACTION_BREAK, .why = why});
}

static bool parse_column(Alter *alter, MyAction action) {
    Tokens *tokens = alter->tokens;
    action.new_name = tokens_take_name(tokens);
    action.name = action.name ? action.name : action.new_name;
    return action.new_name != NULL && my_parse_declaration(tokens, &action.declaration) &&
           add(alter, action) && (!action.declaration.is_primary || add_break(alter, NEW_KEY));
}

static bool parse_added(Alter *alter, bool is_conditional) {
    static const char constraints[] = "PRIMARY KEY|UNIQUE|FOREIGN KEY|CHECK";
    Tokens *tokens = alter->tokens;
    if (tokens_take(tokens, "CONSTRAINT IF NOT EXISTS|CONSTRAINT") &&
        !tokens_at(tokens, constraints))
        tokens_skip(tokens);
    if (tokens_at(tokens, "PRIMARY KEY"))
        add_break(alter, NEW_KEY);
    if (tokens_at(tokens, constraints) ||
        tokens_at(tokens, "INDEX|KEY|FULLTEXT|SPATIAL|VECTOR INDEX|VECTOR KEY|VECTOR ("))
        return skip_clause(alter);
    return !tokens_at(tokens, "PERIOD FOR|PERIOD IF|SYSTEM VERSIONING") &&
           parse_column(alter, (MyAction){ACTION_ADD_COLUMN, .is_conditional = is_conditional});
}

static bool parse_add(Alter *alter) {
    Tokens *tokens = alter->tokens;
    tokens_take(tokens, "COLUMN");
    bool is_conditional = tokens_take(tokens, "IF NOT EXISTS");
    if (!tokens_take(tokens, "("))
        return parse_added(alter, is_conditional);
    do {
        if (!parse_added(alter, is_conditional))
            return false;
    } while (tokens_take(tokens, ","));
    return tokens_take(tokens, ")");
}

/* Takes "[IF EXISTS] name". */
static MyAction parse_subject(Tokens *tokens, MyActionKind kind) {
    MyAction action = {kind, .is_conditional = tokens_take(tokens, "IF EXISTS")};
    action.name = tokens_take_name(tokens);
    return action;
}

static bool parse_drop(Alter *alter) {
    Tokens *tokens = alter->tokens;
    if (tokens_take(tokens, "PRIMARY KEY"))
        return add_break(alter, NEW_KEY);
    if (tokens_take(tokens, "FOREIGN KEY|CHECK"))
        return skip_clause(alter);
    if (tokens_at(tokens, "PERIOD FOR|PERIOD IF|SYSTEM VERSIONING"))
        return false;
    bool is_index = tokens_take(tokens, "INDEX|KEY|CONSTRAINT");
    tokens_take(tokens, "COLUMN");
    MyAction action = parse_subject(tokens, is_index ? ACTION_DROP_INDEX : ACTION_DROP_COLUMN);
    tokens_take(tokens, "RESTRICT|CASCADE");
    return action.name != NULL && add(alter, action);
}

static bool parse_rename(Alter *alter) {
    Tokens *tokens = alter->tokens;
    bool is_column = tokens_take(tokens, "COLUMN");
    if (!is_column && !tokens_take(tokens, "INDEX|KEY")) {
        tokens_take(tokens, "TO|AS|=");
        return tokens_take_table(tokens, &alter->new_table);
    }
    MyAction action = parse_subject(tokens, is_column ? ACTION_RENAME_COLUMN : ACTION_RENAME_INDEX);
    action.new_name = tokens_take(tokens, "TO") ? tokens_take_name(tokens) : NULL;
    return action.name != NULL && action.new_name != NULL && add(alter, action);
}

static bool parse_inner_alter(Alter *alter) {
    Tokens *tokens = alter->tokens;
    if (tokens_take(tokens, "INDEX|KEY|CHECK|CONSTRAINT"))
        return skip_clause(alter);
    tokens_take(tokens, "COLUMN");
    MyAction action = parse_subject(tokens, ACTION_SET_DEFAULT);
    return action.name != NULL && (tokens_take(tokens, "SET VISIBLE|SET INVISIBLE") ||
                                   (tokens_take(tokens, "SET DEFAULT|DROP DEFAULT") &&
                                    add(alter, action) && skip_clause(alter)));
}

static bool parse_exchange(Alter *alter) {
    static const char why[] = "its rows were exchanged with those of a partition or a table";
    Tokens *tokens = alter->tokens;
    MyName other;
    add_break(alter, why);
    tokens_skip_to(tokens, "TABLE");
    if (!tokens_take(tokens, "TABLE") || !tokens_take_table(tokens, &other))
        other = (MyName){NULL, NULL};
    my_add_action(tokens, alter->statement, (MyAction){ACTION_BREAK, other, why});
    return skip_rest(alter);
}

/* Rows whose value is in none of the new lists are lost without an error. */
static bool parse_reorganize(Alter *alter) {
    Tokens *tokens = alter->tokens;
    while (tokens->kind != TOKEN_END && !tokens_at(tokens, "VALUES IN"))
        tokens_advance(tokens);
    if (tokens->kind != TOKEN_END)
        add_break(alter, "its list partitions were reorganized");
    return skip_rest(alter);
}

/* Several may follow each other without commas. Engines define more of their own. */
static bool parse_option(Tokens *tokens) {
    if (tokens_take(tokens, "ENGINE|STORAGE ENGINE")) {
        tokens_take(tokens, "=");
        const char *engine = tokens_take_lowered(tokens);
        return engine != NULL && tokens_text_at(engine, "INNODB|MYISAM|ARIA|ROCKSDB");
    }
    if (tokens_take(tokens, "FORCE|ENABLE KEYS|DISABLE KEYS|WITH VALIDATION|WITHOUT VALIDATION|"
                            "SECONDARY_LOAD|SECONDARY_UNLOAD|UPGRADE PARTITIONING"))
        return true;
    tokens_take(tokens, "DEFAULT");
    /* Under binary, a column that is redeclared as it was has its text padded or read anew. */
    if (tokens_take(tokens, "CHARACTER SET|CHAR SET|CHARSET|COLLATE")) {
        tokens_take(tokens, "=");
        const char *name = tokens_take_lowered(tokens);
        return name != NULL && !text_equal(name, "binary");
    }
    if (tokens_take(tokens,
                    "ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT|"
                    "ROW_FORMAT|KEY_BLOCK_SIZE|AVG_ROW_LENGTH|MAX_ROWS|MIN_ROWS|CHECKSUM|PACK_KEYS|"
                    "COMPRESSION|ENCRYPTION|DELAY_KEY_WRITE|STATS_AUTO_RECALC|STATS_PERSISTENT|"
                    "STATS_SAMPLE_PAGES|TABLESPACE|STORAGE|AUTOEXTEND_SIZE|DATA DIRECTORY|"
                    "INDEX DIRECTORY|SECONDARY_ENGINE"))
        tokens_take(tokens, "=");
    else if (tokens_take_name(tokens) == NULL || !tokens_take(tokens, "="))
        return false;
    tokens_skip(tokens);
    return true;
}

static bool is_at_clause_end(const Tokens *tokens) {
    return tokens->kind == TOKEN_END || tokens_at(tokens, ",") ||
           tokens_at(tokens, NEW_PARTITIONING);
}

static bool parse_clause(Alter *alter) {
    Tokens *tokens = alter->tokens;
    if (tokens_take(tokens, "DROP PARTITION|TRUNCATE PARTITION|REPAIR PARTITION"))
        return add_break(alter, "a partition was dropped, truncated or repaired") &&
               skip_rest(alter);
    if (tokens_take(tokens, "DISCARD|IMPORT"))
        return add_break(alter, "its tablespace was discarded or imported") && skip_rest(alter);
    if (tokens_at(tokens, "EXCHANGE PARTITION|CONVERT PARTITION|CONVERT TABLE"))
        return parse_exchange(alter);
    if (tokens_take(tokens, "REORGANIZE PARTITION"))
        return parse_reorganize(alter);
    if (tokens_take(tokens, NEW_PARTITIONING) ||
        tokens_take(tokens, "ADD PARTITION|COALESCE PARTITION|REBUILD PARTITION|CHECK PARTITION|"
                            "OPTIMIZE PARTITION|ANALYZE PARTITION|ORDER BY"))
        return skip_rest(alter);
    if (tokens_take(tokens, "CONVERT TO"))
        return add_break(alter, "it was converted to another character set") && skip_clause(alter);
    if (tokens_take(tokens, "ADD"))
        return parse_add(alter);
    if (tokens_take(tokens, "DROP"))
        return parse_drop(alter);
    if (tokens_take(tokens, "CHANGE COLUMN|CHANGE"))
        return parse_column(alter, parse_subject(tokens, ACTION_CHANGE_COLUMN));
    if (tokens_take(tokens, "MODIFY COLUMN|MODIFY"))
        return parse_column(alter, (MyAction){ACTION_CHANGE_COLUMN,
                                              .is_conditional = tokens_take(tokens, "IF EXISTS")});
    if (tokens_take(tokens, "RENAME"))
        return parse_rename(alter);
    if (tokens_take(tokens, "ALTER"))
        return parse_inner_alter(alter);
    while (!is_at_clause_end(tokens))
        if (!parse_option(tokens))
            return false;
    return true;
}

void my_skip_wait(Tokens *tokens) {
    if (tokens_take(tokens, "WAIT"))
        tokens_skip(tokens);
    tokens_take(tokens, "NOWAIT");
}

bool my_parse_alter(Tokens *tokens, bool ignores, MyStatement *statement) {
    Alter alter = {tokens, statement};
    tokens_take(tokens, "IF EXISTS");
    if (!tokens_take_table(tokens, &alter.table))
        return false;
    my_skip_wait(tokens);
    if (ignores)
        add_break(&alter, "ALTER IGNORE may have removed rows");
    while (tokens->kind != TOKEN_END) {
        if (!parse_clause(&alter) || !is_at_clause_end(tokens)) {
            add_break(&alter, MY_NOT_UNDERSTOOD);
            tokens_skip_to(tokens, ",");
        }
        tokens_take(tokens, ",");
    }
    if (tokens->in.failed)
        add_break(&alter, MY_NOT_UNDERSTOOD);
    /* Last, as the other clauses go by the old name. */
    return alter.new_table.name == NULL ||
           add(&alter, (MyAction){ACTION_RENAME, .new_table = alter.new_table});
}
