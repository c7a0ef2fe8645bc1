#include <stdio.h>

#include "cli/command.h"
#include "engine/drivers.h"

enum { INDENT = 28, WIDTH = 100 };

static void print_entry(const char *term, const char *text) {
    int column = printf("  %s", term);
    if (column >= INDENT - 1)
        column = printf("\n") - 1;
    while (*text != '\0') {
        int size = (int)strcspn(text, " ");
        if (column + 1 + size > WIDTH)
            column = printf("\n") - 1;
        column += printf("%*s%.*s", column < INDENT ? INDENT - column : 1, "", size, text);
        text += size + (text[size] == ' ');
    }
    printf("\n");
}

const char *help_flag(Arena *arena, const Option *option) {
    char *flag = arena_printf(arena, "--%s", option->name);
    for (char *c = flag; (c = strchr(c, '_')) != NULL;)
        *c = '-';
    return flag;
}

const char *help_term(Arena *arena, const Option *option) {
    const char *flag = help_flag(arena, option);
    return option->form ? arena_printf(arena, "%s %s", flag, option->form) : flag;
}

const char *help_meaning(Arena *arena, const Option *option) {
    return option->fallback
               ? arena_printf(arena, "%s (default: %s)", option->help, option->fallback)
               : option->help;
}

static void print_options(Arena *arena, const Option *options) {
    for (const Option *option = options; option->name != NULL; option++)
        print_entry(help_term(arena, option), help_meaning(arena, option));
}

static void print_addresses(void) {
    for (Role role = ROLE_SOURCE; role <= ROLE_SINK; role++) {
        printf("\n%s:\n", role == ROLE_SOURCE ? "Sources" : "Destinations");
        for (const Driver *const *driver = engine_drivers; *driver != NULL; driver++)
            if ((*driver)->role == role)
                printf("  %s\n", (*driver)->address_form);
    }
}

static void print_overview(Arena *arena) {
    printf("Tailrace " HELP_SUMMARY ".\n\n"
           "Usage: tailrace [--db ADDRESS] COMMAND ...\n\nCommands:\n");
    for (const Command *const *command = cli_commands; *command != NULL; command++)
        print_entry(arena_printf(arena, "%s %s", (*command)->name, (*command)->operands),
                    (*command)->summary);
    printf("\nOptions:\n");
    print_options(arena, cli_global_options);
    print_addresses();
    printf("\nExamples:\n"
           "  tailrace replicate postgres://app@db/shop clickhouse://default@warehouse/shop\n"
           "  tailrace status\n"
           "  tailrace replicate --help\n");
}

void help_print(Invocation *call) {
    const Command *command = call->command;
    if (command == NULL) {
        print_overview(&call->arena);
        return;
    }
    printf("Usage: tailrace %s %s [OPTIONS]\n\n%s.\n\nOptions:\n", command->name, command->operands,
           command->summary);
    print_options(&call->arena, call->options);
    print_options(&call->arena, cli_global_options);
    if (command->takes_pipeline_options)
        print_addresses();
    printf("\n%s", command->details);
}
