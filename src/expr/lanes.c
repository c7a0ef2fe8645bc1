#include "expr/lanes.h"

#include "base/text.h"

/* Each level takes a row of lanes from the stack. */
enum { MAX_HEIGHT = 64 };

static bool is_plain_leaf(const Term *term) {
    if (term->form == FORM_CONSTANT)
        return datum_is(term->constant, K_REAL | K_BOOL);
    return term->form == FORM_COLUMN && (term->kinds & ~(Kinds)(K_REAL | K_BOOL)) == 0 &&
           term->column->kind != TYPE_FLOAT32;
}

static bool is_plain_operator(const Term *term) {
    static const char *const on_doubles[] = {"+", "-",  "*", "/",  "abs", "sqrt",
                                             "<", "<=", ">", ">=", "==",  "!="};
    if (term->form != FORM_CALL)
        return term->form == FORM_AND || term->form == FORM_OR;
    /* An int is converted beside a double, but two ints need their 64 bits. */
    Kinds kinds = 0;
    for (size_t i = 0; i < term->operand_count; i++)
        kinds |= term->operands[i]->kinds;
    for (size_t i = 0; i < COUNT_OF(on_doubles); i++)
        if (text_equal(term->name, on_doubles[i]))
            return kinds == K_DOUBLE || kinds == K_REAL;
    return false;
}

/* Constants that were folded may be of a wider type than their value, as dyn(1) is. */
static bool is_plain(const Term *term) {
    for (size_t i = 0; i < term->operand_count; i++)
        if (!is_plain(term->operands[i]))
            return false;
    return __builtin_popcount(term->kinds) == 1 && (is_plain_leaf(term) || is_plain_operator(term));
}

bool lanes_can_eval(const Term *term) {
    return (term->kinds == K_DOUBLE || term->kinds == K_BOOL) && term->height <= MAX_HEIGHT &&
           is_plain(term);
}

static void load(const Term *term, ImageSet images, double *values, bool *has_gap) {
    const Vector *column = &images.columns[term->index];
    bool is_real = term->kinds == K_DOUBLE;
    for (size_t i = 0; i < images.row_count; i++) {
        uint32_t row = images.rows[i];
        bool present = column->states[row] == CELL_PRESENT;
        has_gap[i] |= !present;
        values[i] = !present  ? 0
                    : is_real ? column->values[row].real
                              : (double)column->values[row].integer;
    }
}

static void apply_unary(const Term *term, double *values, size_t count) {
    char initial = term->name[0];
    for (size_t i = 0; i < count; i++)
        values[i] = initial == '-'   ? -values[i]
                    : initial == 'a' ? fabs(values[i])
                                     : sqrt(values[i]);
}

#define EACH_LANE(result)                                                                          \
    for (size_t i = 0; i < count; i++)                                                             \
    a[i] = (result)

static void apply_binary(const Term *term, double *a, const double *b, size_t count) {
    switch (term->name[0]) {
    case '+':
        EACH_LANE(a[i] + b[i]);
        break;
    case '-':
        EACH_LANE(a[i] - b[i]);
        break;
    case '*':
    case '&':
        EACH_LANE(a[i] * b[i]);
        break;
    case '/':
        EACH_LANE(a[i] / b[i]);
        break;
    case '|':
        EACH_LANE(a[i] + b[i] > 0);
        break;
    case '=':
        EACH_LANE(a[i] == b[i]);
        break;
    case '!':
        EACH_LANE(a[i] != b[i]);
        break;
    case '<':
        EACH_LANE(term->name[1] == '=' ? a[i] <= b[i] : a[i] < b[i]);
        break;
    default:
        EACH_LANE(term->name[1] == '=' ? a[i] >= b[i] : a[i] > b[i]);
    }
}

static void fill(const Term *term, ImageSet images, double *values, bool *has_gap) {
    if (term->form == FORM_COLUMN) {
        load(term, images, values, has_gap);
    } else if (term->form == FORM_CONSTANT) {
        double real =
            term->kinds == K_DOUBLE ? term->constant.real : (double)term->constant.integer;
        for (size_t i = 0; i < images.row_count; i++)
            values[i] = real;
    } else {
        fill(term->operands[0], images, values, has_gap);
        if (term->operand_count == 1)
            apply_unary(term, values, images.row_count);
        for (size_t i = 1; i < term->operand_count; i++) {
            double others[LANE_COUNT];
            fill(term->operands[i], images, others, has_gap);
            apply_binary(term, values, others, images.row_count);
        }
    }
}

void lanes_eval(const Term *term, ImageSet images, Lanes *lanes) {
    if (images.row_count > LANE_COUNT)
        images.row_count = LANE_COUNT;
    memset(lanes->has_gap, 0, sizeof lanes->has_gap);
    fill(term, images, lanes->values, lanes->has_gap);
}
