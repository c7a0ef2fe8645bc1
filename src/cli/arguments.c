/* The list of commands, and the parsing of a command line. */
#include "base/suggest.h"
#include "base/text.h"
#include "cli/command.h"
#include "lang/replicate.h"

const Command *const cli_commands[] = {
    &command_replicate,    &command_check,     &command_validate,
    &command_preview,      &command_publish,   &command_run,
    &command_serve,        &command_status,    &command_verify,
    &command_pause,        &command_resume,    &command_recopy,
    &command_dead_letters, &command_history,   &command_rollback,
    &command_delete,       &command_import,    &command_formula,
    &command_bucket,       &command_incidents, &command_view,
    &command_discover,     &command_eval,      &command_schema,
    &command_connection,   &command_user,      &command_org,
    &command_token,        &command_manual,    NULL,
};

const Option cli_global_options[] = {
    {"db", OPTION_TEXT, "ADDRESS", NULL,
     "The store: a file's path or a postgres:// address (default: $TAILRACE_DB, else "
     "~/.local/state/tailrace/tailrace.db)",
     0, 0},
    {"org", OPTION_TEXT, "ID", NULL,
     "The organization to work in (default: $TAILRACE_ORG, else default)"},
    {"log_format", OPTION_CHOICE, "text|json", "text",
     "With json, each line of progress is one object"},
    {"allow_network", OPTION_LIST, "CIDR", NULL,
     "A range that addresses given over the API may reach, also without TLS (default: "
     "$TAILRACE_ALLOW_NETWORK). May be repeated"},
    {"help", OPTION_SWITCH, NULL, NULL, "Show help", 0, 0},
    {"version", OPTION_SWITCH, NULL, NULL, "Show the version", 0, 0},
    {0},
};

static bool may_hold_secret(const char *word) {
    return strstr(word, "://") != NULL || strcasestr(word, "password=") != NULL;
}

static const char *take_word(Arena *arena, char *word) {
    const char *copy = arena_strdup(arena, word);
    if (may_hold_secret(word))
        memset(word, 'x', strlen(word));
    return copy;
}

const Option *command_options(Arena *arena, const Command *command) {
    Option *options = NULL;
    size_t count = 0;
    for (const Option *option = command->options; option->name != NULL; option++)
        ARENA_PUSH(arena, options, count, *option);
    if (command->takes_pipeline_options)
        replicate_list_options(arena, &options, &count);
    ARENA_PUSH(arena, options, count, (Option){0});
    return options;
}

static bool refuse_command(const char *name, Error *err) {
    const char *names[COUNT_OF(cli_commands)];
    size_t count = 0;
    for (; cli_commands[count] != NULL; count++)
        names[count] = cli_commands[count]->name;
    const char *meant = suggest_nearest(name, names, count);
    error_set(err, ERR_USAGE, "there is no command \"%s\"",
              may_hold_secret(name) ? "(an address)" : name);
    return meant != NULL && error_hint(err, "Did you mean \"%s\"?", meant);
}

static bool refuse_flag(Invocation *call, const char *flag, const char *name, Error *err) {
    const Option *tables[] = {cli_global_options, call->options};
    const char **names = NULL;
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Option *option = tables[i]; option != NULL && option->name != NULL; option++)
            ARENA_PUSH(&call->arena, names, count, option->name);
    const char *meant = suggest_nearest(name, names, count);
    error_set(err, ERR_USAGE, "there is no option %s%s", flag,
              call->command ? "" : " before the command");
    return meant != NULL &&
           error_hint(err, "Did you mean %s?", help_flag(&call->arena, &(Option){meant}));
}

static bool choose_command(Invocation *call, const char *name, Error *err) {
    const Command *const *command = cli_commands;
    while (*command != NULL && !text_equal((*command)->name, name) &&
           ((*command)->alias == NULL || !text_equal((*command)->alias, name)))
        command++;
    if (*command == NULL)
        return refuse_command(name, err);
    call->command = *command;
    call->options = command_options(&call->arena, *command);
    return true;
}

/* Such a flag may be repeated, and gives a list of its values as they were typed. */
static bool gather_value(Invocation *call, const Option *option, const char *text, Error *err) {
    if (!invocation_has(call, option->name))
        json_object_set_new(call->values, option->name, json_array());
    return json_array_append_new(json_object_get(call->values, option->name), json_string(text)) ==
               0 ||
           error_set(err, ERR_USAGE, "takes text, in UTF-8");
}

/* next is the word after it, which *next_used says was the value. */
static bool parse_flag(Invocation *call, const char *word, const char *next, bool *next_used,
                       Error *err) {
    if (text_equal(word, "-h") || text_equal(word, "-y"))
        word = word[1] == 'h' ? "--help" : "--yes";
    const char *flag = arena_text(&call->arena, (Slice){word, strcspn(word, "=:")});
    const char *value = word[strlen(flag)] == '=' ? word + strlen(flag) + 1 : NULL;
    char *name = arena_strdup(&call->arena, text_after(flag, "--") ? flag + 2 : "");
    for (char *c = name; (c = strchr(c, '-')) != NULL;)
        *c = '_';
    const Option *option = option_find(cli_global_options, name);
    if (option == NULL && call->options != NULL)
        option = option_find(call->options, name);
    if (option == NULL)
        return refuse_flag(call, flag, name, err);
    *next_used = option->kind != OPTION_SWITCH && value == NULL;
    if (*next_used && next == NULL)
        return error_set(err, ERR_USAGE, "%s needs a value: %s", flag, option->form);
    value = *next_used ? next : value;
    return (option->kind == OPTION_RECORDS ? gather_value(call, option, value, err)
                                           : option_parse(option, value, call->values, err)) ||
           error_wrap(err, "%s", flag);
}

static bool looks_like_flag(const Command *command, const char *word) {
    if (command == NULL || !command->takes_negative_operands)
        return word[0] == '-' && word[1] != '\0';
    const char *name = text_after(word, "--");
    return text_equal(word, "-h") ||
           (name != NULL && (name[0] == '\0' || (name[0] >= 'a' && name[0] <= 'z')));
}

static bool check_operands(const Invocation *call, Error *err) {
    const Command *command = call->command;
    if (invocation_has(call, "help") || invocation_has(call, "version"))
        return true;
    if (command == NULL)
        return error_set(err, ERR_USAGE, "no command was given");
    return (call->operand_count >= command->fewest_operands &&
            call->operand_count <= command->most_operands) ||
           error_set(err, ERR_USAGE, "the form is: tailrace %s %s [OPTIONS]", command->name,
                     command->operands);
}

bool invocation_parse(Invocation *call, int argc, char **argv, Error *err) {
    *call = (Invocation){.values = json_object()};
    const char **words = ARENA_NEW(&call->arena, const char *, (size_t)argc + 1);
    for (int i = 1; i < argc; i++)
        words[i] = take_word(&call->arena, argv[i]);
    bool options_ended = false;
    for (int i = 1; i < argc; i++) {
        bool is_flag = !options_ended && looks_like_flag(call->command, words[i]);
        bool next_used = false;
        if (is_flag && text_equal(words[i], "--"))
            options_ended = true;
        else if (!is_flag && call->command == NULL && text_equal(words[i], "help"))
            json_object_set_new(call->values, "help", json_true());
        else if (!is_flag && call->command != NULL)
            ARENA_PUSH(&call->arena, call->operands, call->operand_count, words[i]);
        else if (!(is_flag ? parse_flag(call, words[i], words[i + 1], &next_used, err)
                           : choose_command(call, words[i], err)))
            return false;
        i += next_used;
    }
    return check_operands(call, err);
}

void invocation_free(Invocation *call) {
    store_close(call->store);
    store_close(call->root);
    json_decref(call->values);
    arena_free(&call->arena);
}

bool invocation_has(const Invocation *call, const char *option) {
    return json_object_get(call->values, option) != NULL;
}

const char *invocation_text(const Invocation *call, const char *option) {
    return json_string_value(json_object_get(call->values, option));
}

bool invocation_verb_is(const Invocation *call, const char *verb, size_t fewest, size_t most) {
    return text_equal(call->operands[0], verb) && call->operand_count > fewest &&
           call->operand_count <= most + 1;
}

bool invocation_refuse_form(const Invocation *call, Error *err) {
    error_set(err, ERR_USAGE, "%s takes %s", call->command->name, call->command->operands);
    return error_hint(err, "See tailrace %s --help", call->command->name);
}
