/* Decimals in scripts, with the arithmetic of expressions. */
#include "base/text.h"
#include "expr/compare.h"
#include "expr/function.h"
#include "expr/numeric.h"
#include "operator/lua/child/parts.h"

/* A string counts as the number that it spells, as elsewhere in Lua's arithmetic. */
static Datum number_at(lua_State *lua, Eval *eval, int index) {
    if (lua_type(lua, index) == LUA_TSTRING)
        return child_check(lua, eval, numeric_parse(eval, child_string_at(lua, index)));
    if (lua_type(lua, index) != LUA_TNUMBER && !child_is_decimal(lua, index))
        luaL_error(lua, "attempt to use a %s value as a number", luaL_typename(lua, index));
    return child_datum_at(lua, eval, index);
}

static bool takes(const Overload *overload, const char *name, const Call *call) {
    return datum_is(call->operands[0], overload->operands[0]) &&
           (call->count == 1 ? overload->operands[1] == 0
                             : datum_is(call->operands[1], overload->operands[1])) &&
           text_equal(overload->name, name);
}

static Datum apply(lua_State *lua, Eval *eval, const char *name, Call call) {
    static const Overload *const tables[] = {arithmetic_overloads, math_overloads};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const Overload *overload = tables[i]; overload->name != NULL; overload++) {
            call.variant = overload->variant;
            if (takes(overload, name, &call))
                return child_check(lua, eval, overload->apply(eval, &call));
        }
    }
    return child_check(lua, eval, eval_fail(eval, "cannot apply %s to those numbers", name));
}

static Datum combine(lua_State *lua, Eval *eval, const char *name, Datum a, Datum b) {
    return apply(lua, eval, name, (Call){{a, b}, 2});
}

/* Lua's remainder has the divisor's sign. */
static Datum floored_remainder(lua_State *lua, Eval *eval, Datum a, Datum b) {
    Datum rest = combine(lua, eval, "%", a, b);
    Order sign = datum_order(eval, rest, datum_int(0));
    return sign == ORDER_EQUAL || sign == datum_order(eval, b, datum_int(0))
               ? rest
               : combine(lua, eval, "+", rest, b);
}

/* The operator is its upvalue. */
static int calculate(lua_State *lua) {
    Eval *eval = child_fresh_eval();
    const char *name = lua_tostring(lua, lua_upvalueindex(1));
    Datum a = number_at(lua, eval, 1), b = number_at(lua, eval, 2), result;
    if (text_equal(name, "%")) {
        result = floored_remainder(lua, eval, a, b);
    } else if (text_equal(name, "//")) {
        Datum whole = combine(lua, eval, "-", a, floored_remainder(lua, eval, a, b));
        result = apply(lua, eval, "floor", (Call){{combine(lua, eval, "/", whole, b)}, 1});
    } else {
        result = combine(lua, eval, name, a, b);
    }
    child_push_datum(lua, eval, result);
    return 1;
}

static int negate(lua_State *lua) {
    Eval *eval = child_fresh_eval();
    child_push_datum(lua, eval, apply(lua, eval, "-", (Call){{number_at(lua, eval, 1)}, 1}));
    return 1;
}

static int relate(lua_State *lua, unsigned orders) {
    Eval *eval = child_fresh_eval();
    Datum a = number_at(lua, eval, 1), b = number_at(lua, eval, 2);
    lua_pushboolean(lua, (datum_order(eval, a, b) & orders) != 0);
    return 1;
}

static int is_less(lua_State *lua) {
    return relate(lua, ORDER_LESS);
}

static int is_at_most(lua_State *lua) {
    return relate(lua, ORDER_LESS | ORDER_EQUAL);
}

static int is_equal(lua_State *lua) {
    return child_is_decimal(lua, 1) && child_is_decimal(lua, 2) ? relate(lua, ORDER_EQUAL) : 0;
}

static void spell_decimals(lua_State *lua) {
    for (int i = lua_gettop(lua); i > 0; i--) {
        if (child_is_decimal(lua, i)) {
            lua_pushstring(lua, child_box_at(lua, i)->data);
            lua_replace(lua, i);
        }
    }
}

static int to_string(lua_State *lua) {
    spell_decimals(lua);
    return 1;
}

static int concatenate(lua_State *lua) {
    spell_decimals(lua);
    lua_concat(lua, 2);
    return 1;
}

void child_push_plain(lua_State *lua, int index) {
    Eval *eval = child_fresh_eval();
    DecimalParts parts = decimal_split(child_box_slice(child_box_at(lua, index)));
    Slice whole = {parts.whole.data - parts.negative, parts.whole.size_bytes + parts.negative};
    Datum exact = number_at(lua, eval, index), plain = datum_int(0);
    if (!text_to_int(whole, &plain.integer) || !datum_equal(eval, exact, plain))
        plain = datum_double(number_to_double(eval, exact));
    if (datum_equal(eval, exact, plain))
        child_push_datum(lua, eval, plain);
    else
        lua_pushvalue(lua, index);
}

/* Stands in for its upvalue, a function of Lua's that takes a number as a string too. */
static int call_with_digits(lua_State *lua) {
    spell_decimals(lua);
    return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

/* The same for one whose result has to be exact. The second upvalue is its name. */
static int call_exactly(lua_State *lua) {
    int count = lua_gettop(lua), first = 1;
    while (first <= count && !child_is_decimal(lua, first))
        first++;
    if (first > count)
        return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
    Eval *eval = child_fresh_eval();
    const char *name = lua_tostring(lua, lua_upvalueindex(2));
    bool is_extreme = text_equal(name, "min") || text_equal(name, "max");
    Datum result = number_at(lua, eval, 1);
    for (int i = 2; is_extreme && i <= count; i++)
        result = combine(lua, eval, name, result, number_at(lua, eval, i));
    child_push_datum(lua, eval, is_extreme ? result : apply(lua, eval, name, (Call){{result}, 1}));
    if (!is_extreme && !text_equal(name, "abs") && child_is_decimal(lua, -1))
        child_push_plain(lua, lua_gettop(lua));
    return 1;
}

static int make_decimal(lua_State *lua) {
    Eval *eval = child_fresh_eval();
    if (lua_isnoneornil(lua, 1))
        lua_pushnil(lua);
    else
        child_push_datum(lua, eval,
                         child_check(lua, eval, numeric_of(eval, number_at(lua, eval, 1))));
    return 1;
}

static int round_to_places(lua_State *lua) {
    Eval *eval = child_fresh_eval();
    Datum places = datum_int(luaL_optinteger(lua, 2, 0));
    child_push_datum(lua, eval, combine(lua, eval, "round", number_at(lua, eval, 1), places));
    return 1;
}

static void wrap(lua_State *lua, const char *library, const char *name, lua_CFunction wrapper) {
    lua_getglobal(lua, library);
    lua_getfield(lua, -1, name);
    lua_pushstring(lua, name);
    lua_pushcclosure(lua, wrapper, 2);
    lua_setfield(lua, -2, name);
    lua_pop(lua, 1);
}

void child_open_decimals(lua_State *lua) {
    static const luaL_Reg metamethods[] = {{"__unm", negate},
                                           {"__lt", is_less},
                                           {"__le", is_at_most},
                                           {"__eq", is_equal},
                                           {"__tostring", to_string},
                                           {"__concat", concatenate},
                                           {0}};
    static const char *const operators[][2] = {{"__add", "+"},  {"__sub", "-"}, {"__mul", "*"},
                                               {"__div", "/"},  {"__mod", "%"}, {"__idiv", "//"},
                                               {"__pow", "pow"}};
    static const char *const exact[] = {"abs", "ceil", "floor", "max", "min"};
    static const char *const inexact[] = {"acos", "asin", "atan", "cos",      "deg",
                                          "exp",  "fmod", "log",  "modf",     "rad",
                                          "sin",  "sqrt", "tan",  "tointeger"};
    child_define_box(lua, BOX_DECIMAL, metamethods);
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        lua_pushstring(lua, operators[i][1]);
        lua_pushcclosure(lua, calculate, 1);
        lua_setfield(lua, -2, operators[i][0]);
    }
    lua_pop(lua, 1);
    for (size_t i = 0; i < COUNT_OF(exact); i++)
        wrap(lua, "math", exact[i], call_exactly);
    for (size_t i = 0; i < COUNT_OF(inexact); i++)
        wrap(lua, "math", inexact[i], call_with_digits);
    wrap(lua, "string", "format", call_with_digits);
    wrap(lua, LUA_GNAME, "tonumber", call_with_digits);
    lua_register(lua, "decimal", make_decimal);
    lua_register(lua, "round", round_to_places);
}
