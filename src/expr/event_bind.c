/* What the names in an expression over events stand for. */
#include "base/hash.h"
#include "base/suggest.h"
#include "base/text.h"
#include "expr/cell.h"
#include "expr/compile.h"
#include "expr/event_slot.h"
#include "expr/lexer.h"
#include "expr/program.h"

typedef enum { VAR_AFTER, VAR_BEFORE, VAR_OP, VAR_TS, VAR_SRC, VAR_SCHEMA, VAR_COUNT } Variable;

static const char *const VARIABLES[VAR_COUNT] = {"after", "before", "op", "ts", "src", "schema"};
static const Column TRUTH = {"", .kind = TYPE_BOOL}, OP = {"op", .kind = TYPE_TEXT},
                    TS = {"ts", .kind = TYPE_INT64};

typedef struct {
    Arena *arena;
    Slice source;
    EventScope scope;
    EventProgram *program;
    size_t *slot_numbers; /* by column and kind: the slot's index plus one */
    ColumnNames unknown;
} Binds;

static void bind_slot(Binds *binds, Term *term, SlotKind kind, size_t index) {
    EventProgram *program = binds->program;
    size_t *number = &binds->slot_numbers[index * (SLOT_TS + 1) + kind];
    if (*number == 0) {
        ARENA_PUSH(binds->arena, program->slots, program->slot_count, ((Slot){kind, index}));
        *number = program->slot_count;
    }
    const Column *column = kind == SLOT_OP       ? &OP
                           : kind == SLOT_TS     ? &TS
                           : kind <= SLOT_BEFORE ? &binds->scope.table->columns[index]
                                                 : &TRUTH;
    *term = (Term){FORM_COLUMN, .index = *number - 1, .at = term->at, .height = 1,
                   .size = 1,   .column = column};
    compile_kinds(term, cell_kinds(column->kind));
}

/* For what only a table could tell more of. It is never evaluated. */
static Binding bind_vague(Term *term, Kinds kinds) {
    *term = (Term){FORM_VARIABLE, .at = term->at, .height = 1, .size = 1};
    compile_kinds(term, kinds);
    return BIND_DONE;
}

static void note_input(Binds *binds, int index) {
    const Column *column = &binds->scope.table->columns[index];
    uint64_t *inputs = &binds->program->facts.inputs;
    int64_t identity[] = {column->number, cell_kinds(column->kind)};
    *inputs = hash64((Slice){(const char *)identity, sizeof identity}, *inputs);
}

static Binding refuse_column(Binds *binds, const Term *term, const char *name, Error *err) {
    const Table *table = binds->scope.table;
    source_error(err, binds->source, term->at, "there is no column \"%.100s\"", name);
    err->code = ERR_SCHEMA;
    ARENA_PUSH(binds->arena, binds->unknown.names, binds->unknown.count, name);
    Arena arena = {0};
    const char **names = ARENA_NEW(&arena, const char *, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        names[i] = table->columns[i].name;
    const char *nearest = suggest_nearest(name, names, table->column_count);
    if (nearest != NULL)
        error_format_hint(err, "Did you mean \"%s\"?", nearest);
    else
        error_format_hint(err, "If only some of the tables have it, ask has() or src first.");
    arena_free(&arena);
    return BIND_FAILED;
}

static Binding bind_field(Binds *binds, Term *term, SlotKind kind, const char *name, Error *err) {
    bool asks = kind >= SLOT_HAS_AFTER;
    if (binds->scope.table == NULL)
        return bind_vague(term, asks ? K_BOOL : K_ANY);
    int index = table_find_column(binds->scope.table, name);
    if (index < 0 && !asks)
        return refuse_column(binds, term, name, err);
    if (index < 0) {
        compile_constant(term, datum_bool(false));
    } else {
        note_input(binds, index);
        bind_slot(binds, term, kind, (size_t)index);
    }
    return BIND_DONE;
}

static Binding bind_row(Binds *binds, Term *term, Variable row) {
    const Table *table = binds->scope.table;
    size_t count = table != NULL && row != VAR_SCHEMA ? table->column_count : 0;
    Term *parts = ARENA_NEW(binds->arena, Term, 3 * count);
    *term = (Term){FORM_ROW,    ARENA_NEW(binds->arena, Term *, 3 * count),
                   3 * count,   .at = term->at,
                   .height = 2, .size = 1 + 3 * count};
    compile_kinds(term, K_MAP);
    for (size_t i = 0; i < count; i++) {
        Slice name = slice_of(table->columns[i].name);
        compile_constant(&parts[3 * i], datum_string(name));
        bind_slot(binds, &parts[3 * i + 1], row == VAR_AFTER ? SLOT_HAS_AFTER : SLOT_HAS_BEFORE, i);
        bind_slot(binds, &parts[3 * i + 2], row == VAR_AFTER ? SLOT_AFTER : SLOT_BEFORE, i);
        note_input(binds, (int)i);
        binds->program->facts.inputs = hash64(name, binds->program->facts.inputs);
    }
    for (size_t i = 0; i < 3 * count; i++)
        term->operands[i] = &parts[i];
    return BIND_DONE;
}

/* VAR_COUNT if the term is no variable. */
static Variable variable_of(const Binds *binds, const Term *term) {
    Variable variable = term->form == FORM_NAME ? VAR_AFTER : VAR_COUNT;
    while (variable < VAR_COUNT && !text_equal(term->name, VARIABLES[variable]))
        variable++;
    if (variable == VAR_COUNT || !binds->scope.has_bare_names)
        return variable;
    const Table *table = binds->scope.table;
    bool is_hidden = *term->at == '`' || (variable > VAR_BEFORE &&
                                          (!table || table_find_column(table, term->name) >= 0));
    return is_hidden ? VAR_COUNT : variable;
}

static Binding bind_other_name(Binds *binds, Term *term, Error *err) {
    const Table *table = binds->scope.table;
    Kind kind;
    bool is_type = *term->at != '`' && kind_from_type_name(term->name, &kind);
    if (binds->scope.has_bare_names &&
        (!is_type || table == NULL || table_find_column(table, term->name) >= 0))
        return bind_field(binds, term, SLOT_AFTER, term->name, err);
    if (is_type)
        return BIND_PASSED;
    source_error(err, binds->source, term->at, "there is no variable \"%.100s\"", term->name);
    const char *nearest = suggest_nearest(term->name, VARIABLES, VAR_COUNT);
    if (nearest != NULL && strlen(term->name) > 3)
        error_format_hint(err, "Did you mean \"%s\"?", nearest);
    else
        error_format_hint(err,
                          "For a column, write after.%.100s. The variables are op, ts, src, "
                          "before, after and schema.",
                          term->name);
    return BIND_FAILED;
}

static Binding bind_name(Binds *binds, Term *term, Error *err) {
    const Table *table = binds->scope.table;
    Variable variable = variable_of(binds, term);
    if (variable == VAR_COUNT)
        return bind_other_name(binds, term, err);
    if (variable <= VAR_BEFORE || variable == VAR_SCHEMA)
        return bind_row(binds, term, variable);
    if (variable == VAR_SRC && table == NULL)
        return bind_vague(term, K_STRING);
    if (variable == VAR_SRC)
        compile_constant(term, datum_string(slice_of(table->src ? table->src : "")));
    else if (variable == VAR_OP && binds->scope.is_for_inserts)
        compile_constant(term, datum_string(slice_of("i")));
    else
        bind_slot(binds, term, variable == VAR_OP ? SLOT_OP : SLOT_TS, 0);
    return BIND_DONE;
}

/* row.x, row['x'], has(row.x) and 'x' in row. */
static Binding bind_call(Binds *binds, Term *call, Error *err) {
    bool is_in = text_equal(call->name, "in"), asks = is_in || text_equal(call->name, "has");
    if (call->operand_count != 2 || call->is_method ||
        !(asks || text_equal(call->name, ".") || text_equal(call->name, "[]")))
        return BIND_PASSED;
    Variable row = variable_of(binds, call->operands[is_in]);
    const Term *key = call->operands[!is_in];
    if (row > VAR_BEFORE || key->form != FORM_CONSTANT || key->constant.kind != KIND_STRING ||
        memchr(key->constant.data, '\0', key->constant.size) != NULL)
        return BIND_PASSED;
    SlotKind kind = row == VAR_AFTER ? (asks ? SLOT_HAS_AFTER : SLOT_AFTER)
                                     : (asks ? SLOT_HAS_BEFORE : SLOT_BEFORE);
    call->at = key->at;
    return bind_field(binds, call, kind, arena_text(binds->arena, datum_slice(key->constant)), err);
}

static Binding bind(void *context, Term *term, Error *err) {
    return term->form == FORM_NAME   ? bind_name(context, term, err)
           : term->form == FORM_CALL ? bind_call(context, term, err)
                                     : BIND_PASSED;
}

/* Also looks at the names in branches that are ruled out, where only columns may be unknown. */
static bool note_mentions(Binds *binds, const Term *term, Error *err) {
    EventFacts *facts = &binds->program->facts;
    for (size_t i = 0; i < term->operand_count; i++)
        if (!note_mentions(binds, term->operands[i], err))
            return false;
    facts->mentions_time |= term->form == FORM_CALL && text_equal(term->name, "now");
    if (term->form != FORM_NAME)
        return true;
    Variable variable = variable_of(binds, term);
    bool is_bare = variable == VAR_COUNT && binds->scope.has_bare_names;
    facts->mentions_after |= variable == VAR_AFTER || is_bare;
    facts->mentions_before |= variable == VAR_BEFORE;
    facts->mentions_op |= variable == VAR_OP;
    facts->mentions_time |= variable == VAR_TS;
    Term copy = *term;
    return variable != VAR_COUNT || is_bare || bind_other_name(binds, &copy, err) != BIND_FAILED;
}

const EventProgram *event_compile(Arena *arena, const Expr *expr, EventScope scope,
                                  ColumnNames *unknown, Error *err) {
    EventProgram *program = ARENA_NEW(arena, EventProgram, 1);
    size_t column_count = scope.table ? scope.table->column_count : 0;
    Binds binds = {arena, expr->source, scope, program,
                   ARENA_NEW(arena, size_t, (column_count + 1) * (SLOT_TS + 1))};
    if (!note_mentions(&binds, expr->root, err))
        return NULL;
    Eval eval = {.arena = arena, .others_bytes = arena->used_bytes};
    const Term *root = compile_with(&eval, expr, bind, &binds, err);
    eval_free(&eval);
    if (root == NULL) {
        if (unknown != NULL)
            *unknown = binds.unknown;
        return NULL;
    }
    EventFacts *facts = &program->facts;
    facts->kind = scope.gives_json ? TYPE_JSON : cell_type_for(root->kinds);
    facts->may_be_bool = (root->kinds & K_BOOL) != 0;
    facts->is_constant = root->form == FORM_CONSTANT;
    facts->copied = root->form == FORM_COLUMN && program->slots[root->index].kind == SLOT_AFTER
                        ? (int)program->slots[root->index].column
                        : -1;
    if (scope.table != NULL)
        program->program = program_of(arena, root, facts->kind);
    return program;
}

const EventFacts *event_facts(const EventProgram *program) {
    return &program->facts;
}

uint64_t event_mix_inputs(uint64_t recipe, const EventFacts *facts) {
    return hash64((Slice){(const char *)&facts->inputs, sizeof facts->inputs}, recipe);
}
