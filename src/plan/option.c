#include "plan/option.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/suggest.h"
#include "base/text.h"

const Option *option_find(const Option *options, const char *name) {
    for (; options->name != NULL; options++)
        if (text_equal(options->name, name))
            return options;
    return NULL;
}

static bool is_choice(const char *choices, const char *text) {
    for (size_t size; *choices != '\0'; choices += size + (choices[size] == '|')) {
        size = strcspn(choices, "|");
        if (slice_is((Slice){choices, size}, text))
            return true;
    }
    return false;
}

static bool parse_amount(OptionKind kind, const char *text, int64_t *amount, bool *is_bytes) {
    Slice number = slice_of(text ? text : "");
    if (kind == OPTION_RATE && text_matches(number.data, "*/s"))
        number.size_bytes -= strlen("/s");
    return text_to_size(number, amount, is_bytes);
}

static bool check_value(const Option *option, const json_t *value, Error *err) {
    bool valid = json_is_array(value);
    int64_t amount;
    switch (option->kind) {
    case OPTION_SWITCH:
        return json_is_boolean(value) || error_set(err, ERR_USAGE, "takes true or false");
    case OPTION_RECORDS:
        return (json_array_size(value) > 0 && json_array_size(value) <= OPTION_MAX_RECORDS) ||
               error_set(err, ERR_USAGE, "takes a list of 1 to %d objects", OPTION_MAX_RECORDS);
    case OPTION_ANY:
        return true;
    case OPTION_OBJECT:
        return json_is_object(value) || error_set(err, ERR_USAGE, "takes an object, in { }");
    case OPTION_DURATION:
        return (json_is_string(value) && text_to_duration_ms(json_string_value(value), &amount) &&
                amount >= option->lowest && amount <= option->highest) ||
               error_set(err, ERR_USAGE, "takes a duration from %s to %s, such as 45s or 2m",
                         text_duration((double)option->lowest / 1000).text,
                         text_duration((double)option->highest / 1000).text);
    case OPTION_TEXT:
        return json_is_string(value) || error_set(err, ERR_USAGE, "takes text, in UTF-8");
    case OPTION_CHOICE:
        return (json_is_string(value) && is_choice(option->form, json_string_value(value))) ||
               error_set(err, ERR_USAGE, "takes one of %s", option->form);
    case OPTION_INT:
        return (json_is_number(value) && json_number_value(value) >= (double)option->lowest &&
                json_number_value(value) <= (double)option->highest &&
                json_number_value(value) == trunc(json_number_value(value))) ||
               error_set(err, ERR_USAGE, "takes a number from %" PRId64 " to %" PRId64,
                         option->lowest, option->highest);
    case OPTION_SIZE:
    case OPTION_RATE:
        return parse_amount(option->kind, json_string_value(value), &amount, NULL) ||
               error_set(err, ERR_USAGE, "takes %s",
                         option->kind == OPTION_SIZE
                             ? "a size, such as 512MB or 10GiB"
                             : "rows a second, such as 5000, or bytes, such as 20MB");
    case OPTION_LIST:
        for (size_t i = 0; i < json_array_size(value); i++)
            valid &= json_is_string(json_array_get(value, i));
    }
    return (valid && json_array_size(value) > 0) ||
           error_set(err, ERR_USAGE, "takes a list of one or more names");
}

/* Commas between double quotes belong to a name. */
static json_t *parse_list(const json_t *earlier, const char *text) {
    json_t *list = earlier ? json_deep_copy(earlier) : json_array();
    while (text += strspn(text, ", "), *text != '\0') {
        const char *start = text;
        for (bool quoted = false; *text != '\0' && (quoted || *text != ','); text++)
            quoted ^= *text == '"';
        size_t size = (size_t)(text - start);
        while (start[size - 1] == ' ')
            size--;
        json_t *item = json_stringn(start, size);
        json_array_append_new(list, item ? item : json_null());
    }
    return list;
}

bool option_parse(const Option *option, const char *text, json_t *values, Error *err) {
    json_t *value;
    int64_t number;
    if (option->kind == OPTION_SWITCH && text != NULL)
        return error_set(err, ERR_USAGE, "takes no value");
    if (text == NULL)
        value = json_true();
    else if (option->kind == OPTION_LIST)
        value = parse_list(json_object_get(values, option->name), text);
    else if (option->kind == OPTION_INT && text_to_int(slice_of(text), &number))
        value = json_integer(number);
    else
        value = json_string(text);
    bool valid = check_value(option, value, err);
    if (valid)
        json_object_set(values, option->name, value);
    json_decref(value);
    return valid;
}

static void suggest_choice(const Option *option, const json_t *value, Findings *findings) {
    const char **choices = NULL;
    size_t count = 0;
    for (const char *at = option->form; *at != '\0'; at += *at == '|') {
        size_t size = strcspn(at, "|");
        ARENA_PUSH(findings->arena, choices, count, arena_text(findings->arena, (Slice){at, size}));
        at += size;
    }
    findings_suggest(findings, json_is_string(value) ? json_string_value(value) : "", choices,
                     count);
}

static void check_member(const Option *option, const json_t *value, const char *path,
                         Findings *findings) {
    Error err;
    if (!check_value(option, value, &err)) {
        bool is_long =
            option->kind == OPTION_RECORDS && json_array_size(value) > OPTION_MAX_RECORDS;
        findings_at(findings, is_long ? "dsl.too-large" : "dsl.illegal-value", path, "\"%s\" %s",
                    option->name, err.message);
        if (option->kind == OPTION_CHOICE)
            suggest_choice(option, value, findings);
    } else if (option->is_required && json_is_string(value) && json_string_length(value) == 0) {
        findings_at(findings, "dsl.illegal-value", path, "\"%s\" is empty", option->name);
    }
    for (size_t i = 0;
         option->members != NULL && i < json_array_size(value) && i < OPTION_MAX_RECORDS; i++)
        config_check(&(Config){option->members, json_array_get(value, i)},
                     arena_printf(findings->arena, "%s/%zu", path, i), findings);
}

void config_check(const Config *config, const char *path, Findings *findings) {
    Arena *arena = findings->arena;
    if (config->values != NULL && !json_is_object(config->values)) {
        findings_at(findings, "dsl.illegal-value", path, "this must be an object, in { }");
        return;
    }
    const char **names = NULL, *name;
    size_t count = 0;
    for (const Option *option = config->options; option->name != NULL; option++)
        ARENA_PUSH(arena, names, count, option->name);
    const char **meant = ARENA_NEW(arena, const char *, json_object_size(config->values));
    size_t meant_count = 0;
    json_t *value;
    json_object_foreach((json_t *)config->values, name, value) {
        const Option *option = option_find(config->options, name);
        const char *place = arena_printf(arena, "%s/%s", path, name);
        if (option != NULL) {
            check_member(option, value, place, findings);
            continue;
        }
        findings_at(findings, "dsl.unknown-field", place, "there is no key \"%.100s\" here", name);
        findings_suggest(findings, name, names, count);
        meant[meant_count++] = suggest_nearest(name, names, count);
    }
    for (const Option *option = config->options; option->name != NULL; option++) {
        bool is_missing = option->is_required && !json_object_get(config->values, option->name);
        for (size_t i = 0; i < meant_count; i++)
            is_missing &= meant[i] != option->name; /* misspelt, which has been said */
        if (is_missing) {
            findings_at(findings, "dsl.missing-field", path, "\"%s\" is missing", option->name);
            findings_hint(findings, "%s.", option->help);
        }
    }
}

const char *config_text(const Config *config, const char *name) {
    const char *text = json_string_value(json_object_get(config->values, name));
    const Option *option = option_find(config->options, name);
    if (text == NULL && option != NULL)
        text = option->fallback;
    return text ? text : "";
}

int64_t config_int(const Config *config, const char *name) {
    const json_t *value = json_object_get(config->values, name);
    return value ? (int64_t)json_number_value(value) : strtoll(config_text(config, name), NULL, 10);
}

int64_t config_size(const Config *config, const char *name, bool *is_bytes) {
    int64_t amount;
    return parse_amount(OPTION_RATE, config_text(config, name), &amount, is_bytes) ? amount : 0;
}

int64_t config_duration_ms(const Config *config, const char *name) {
    int64_t ms;
    return text_to_duration_ms(config_text(config, name), &ms) ? ms : 0;
}

bool config_switch(const Config *config, const char *name) {
    const json_t *value = json_object_get(config->values, name);
    return value ? json_is_true(value) : text_equal(config_text(config, name), "true");
}

const json_t *config_list(const Config *config, const char *name) {
    return json_object_get(config->values, name);
}
