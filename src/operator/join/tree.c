/* From a query's FROM to the tree that a pool keeps. */
#include "base/text.h"
#include "expr/compare.h"
#include "operator/join/join.h"
#include "operator/join/query.h"

static const char ON_HINT[] = "ON takes equalities such as c.id = o.customer_id, joined by AND. "
                              "Put other conditions in WHERE.";
static const char CHAIN_HINT[] = "Join each table to the driving one, or use a step of type nest.";

static void name_relation(Query *query, SqlRelation *relation, const char *const *aliases,
                          size_t count) {
    int found = query_find_name(relation->alias, aliases, count);
    if (found >= 0) {
        relation->alias = aliases[found];
    } else if (query_fail(query, "actuation.join-source-not-declared", relation->at,
                          "the step's from has no alias \"%.100s\"", relation->alias)) {
        if (relation->name != NULL && query_find_name(relation->name, aliases, count) >= 0)
            findings_hint(query->findings,
                          "The aliases are the SQL's tables, so write just \"%s\".",
                          relation->name);
        else
            findings_suggest(query->findings, relation->alias, aliases, count);
    }
    if (relation->name == NULL)
        relation->name = relation->alias;
    if (strchr(relation->name, '.') != NULL)
        query_refuse(query, relation->at, "a table with a dot in its name",
                     "Give it another with AS.");
    for (const SqlRelation *other = query->relations; other < relation; other++)
        if (text_equal(other->name, relation->name) &&
            query_fail(query, SQL_INVALID, relation->at, "the join has two tables named \"%.100s\"",
                       relation->name))
            findings_hint(query->findings, "Give one another name with AS.");
}

static void check_qualifiers(Query *query, const SqlValue *value) {
    if (value->qualifier != NULL)
        query_find_relation(query, value);
    for (size_t i = 0; i < value->count; i++)
        check_qualifiers(query, value->operands[i]);
}

static const char *fault_of_equality(const SqlValue *value) {
    if (value->form == SQL_OR)
        return "OR in ON";
    if (value->form != SQL_COMPARE || value->variant != ORDER_EQUAL)
        return "an ON that is not an equality";
    for (size_t i = 0; i < 2; i++) {
        if (value->operands[i]->form != SQL_COLUMN)
            return "a literal or an expression in ON";
        if (value->operands[i]->qualifier == NULL)
            return "an unqualified column in ON";
    }
    return NULL;
}

static void add_equalities(Query *query, const SqlValue *value, int driving, int dimension,
                           json_t *on) {
    if (value->form == SQL_AND) {
        for (size_t i = 0; i < value->count; i++)
            add_equalities(query, value->operands[i], driving, dimension, on);
        return;
    }
    const char *fault = fault_of_equality(value);
    if (fault != NULL) {
        query_refuse(query, value->at, fault, ON_HINT);
        return;
    }
    int sides[] = {query_find_relation(query, value->operands[0]),
                   query_find_relation(query, value->operands[1])};
    bool child = sides[1] == dimension;
    const char *own = value->operands[child]->text, *parents = value->operands[!child]->text;
    const char *earlier = json_string_value(json_object_get(on, own));
    if (sides[0] == sides[1] || sides[child] != dimension)
        query_refuse(query, value->at, "an ON that does not tie its table to the driving one",
                     ON_HINT);
    else if (sides[!child] != driving)
        query_refuse(query, value->at, "a chain from one dimension to another", CHAIN_HINT);
    else if (earlier != NULL && !text_equal(earlier, parents))
        query_refuse(query, value->at, "a column that ON equates with two others", ON_HINT);
    else
        json_object_set_new(on, own, json_string(parents));
}

static json_t *level_of(const SqlRelation *relation) {
    return json_pack("{ss ss*}", "from", relation->alias, "name",
                     text_equal(relation->name, relation->alias) ? NULL : relation->name);
}

json_t *query_resolve(Query *query, const char *const *aliases, size_t alias_count) {
    for (size_t i = 0; i < query->relation_count; i++)
        name_relation(query, &query->relations[i], aliases, alias_count);
    int driving = query->relation_count > 1 && query->relations[1].join == SQL_RIGHT;
    json_t *root = level_of(&query->relations[driving]), *embeds = json_array();
    for (int i = 1; i < (int)query->relation_count; i++) {
        const SqlRelation *joined = &query->relations[i];
        int dimension = i == driving ? 0 : i;
        if (joined->join == SQL_RIGHT && i != driving)
            query_refuse(query, joined->at, "a RIGHT JOIN after another join",
                         "Put that table first, and use LEFT JOIN.");
        json_t *embed = level_of(&query->relations[dimension]), *on = json_object();
        add_equalities(query, joined->on, driving, dimension, on);
        json_object_set_new(embed, "on", on);
        json_object_set_new(embed, "as", json_string(joined->join == SQL_INNER ? "inner" : "left"));
        json_array_append_new(embeds, embed);
    }
    json_object_set_new(root, "embed", embeds);
    for (size_t i = 0; i < query->item_count; i++)
        check_qualifiers(query, query->items[i].value);
    if (query->where != NULL)
        check_qualifiers(query, query->where);
    if (!query->has_failed)
        return root;
    json_decref(root);
    return NULL;
}

json_t *join_tree(const char *sql, const char *const *aliases, size_t alias_count, const char *path,
                  Findings *findings) {
    Query *query = query_parse(sql, path, findings);
    return query ? query_resolve(query, aliases, alias_count) : NULL;
}
