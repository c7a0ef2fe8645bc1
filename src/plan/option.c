#include "plan/option.h"

#include <inttypes.h>
#include <stdlib.h>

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
        return json_is_boolean(value) || error_set(err, ERR_USAGE, "takes no value");
    case OPTION_TEXT:
        return json_is_string(value) || error_set(err, ERR_USAGE, "takes text, in UTF-8");
    case OPTION_CHOICE:
        return (json_is_string(value) && is_choice(option->form, json_string_value(value))) ||
               error_set(err, ERR_USAGE, "takes one of %s", option->form);
    case OPTION_INT:
        return (json_is_integer(value) && json_integer_value(value) >= option->lowest &&
                json_integer_value(value) <= option->highest) ||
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

bool config_validate(const Config *config, Error *err) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)config->values, name, value) {
        const Option *option = option_find(config->options, name);
        if (option == NULL)
            return error_set(err, ERR_CONFIG, "there is no setting \"%s\"", name);
        if (!check_value(option, value, err)) {
            err->code = ERR_CONFIG;
            return error_wrap(err, "%s", name);
        }
    }
    return true;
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
    return value ? json_integer_value(value) : strtoll(config_text(config, name), NULL, 10);
}

int64_t config_size(const Config *config, const char *name, bool *is_bytes) {
    int64_t amount;
    return parse_amount(OPTION_RATE, config_text(config, name), &amount, is_bytes) ? amount : 0;
}

const json_t *config_list(const Config *config, const char *name) {
    return json_object_get(config->values, name);
}
