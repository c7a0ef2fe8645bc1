/* Completion for bash and zsh, from the commands' declarations. It opens no store, so it does not
 * know the pipelines' ids. */
#include <ctype.h>
#include <stdio.h>

#include "cli/command.h"

/* With spaces between them. "add ID | list" has two, and "SOURCE DEST" none. */
static const char *verbs_of(Arena *arena, const Command *command) {
    Buffer verbs = {0};
    for (const char *at = command->operands; islower((unsigned char)*at);) {
        buffer_item(&verbs, " ", "%.*s", (int)strcspn(at, " "), at);
        at += strcspn(at, "|");
        at += strspn(at, "| ");
    }
    return buffer_finish(&verbs, arena);
}

/* The same; "" if its value is no choice. */
static const char *choices_of(Arena *arena, const Option *option) {
    char *choices = arena_strdup(arena, option->kind == OPTION_CHOICE ? option->form : "");
    for (char *c = choices; (c = strchr(c, '|')) != NULL;)
        *c = ' ';
    return choices;
}

static void print_bash_flags(Arena *arena, const Option *options) {
    for (const Option *option = options; option->name != NULL; option++)
        printf(" %s", help_flag(arena, option));
}

/* Where there are no words, bash goes on to the names of files. */
static void print_bash_values(Arena *arena, const char *pattern, const Option *options) {
    for (const Option *option = options; option->name != NULL; option++)
        if (option->kind != OPTION_SWITCH)
            printf("    %s:%s) words='%s' ;;\n", pattern, help_flag(arena, option),
                   choices_of(arena, option));
}

void completion_print_bash(Arena *arena) {
    printf("# shellcheck shell=bash\n"
           "_tailrace_values() {\n"
           "    case $1:$2 in\n");
    print_bash_values(arena, "*", cli_global_options);
    for (const Command *const *command = cli_commands; *command != NULL; command++)
        print_bash_values(arena, (*command)->name, command_options(arena, *command));
    printf("    *) return 1 ;;\n"
           "    esac\n"
           "}\n\n"
           "_tailrace() {\n"
           "    local word=$2 command='' flags='' verbs='' words='' i\n"
           "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
           "        case ${command:-${COMP_WORDS[i]}} in\n");
    for (const Command *const *command = cli_commands; *command != NULL; command++) {
        const char *alias = (*command)->alias;
        printf("        %s%s%s) command=%s verbs='%s' flags='", (*command)->name,
               alias ? " | " : "", alias ? alias : "", (*command)->name, verbs_of(arena, *command));
        print_bash_flags(arena, command_options(arena, *command));
        printf("' ;;\n");
    }
    printf("        esac\n"
           "    done\n"
           "    if _tailrace_values \"$command\" \"$3\"; then :\n"
           "    elif [[ $word == -* ]]; then words=\"$flags");
    print_bash_flags(arena, cli_global_options);
    printf("\"\n"
           "    elif [[ $3 == \"$command\" ]]; then words=$verbs\n"
           "    elif [[ -z $command ]]; then words='");
    for (const Command *const *command = cli_commands; *command != NULL; command++)
        printf(" %s", (*command)->name);
    printf("'\n"
           "    fi\n"
           "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
           "}\n\n"
           "complete -o default -F _tailrace tailrace\n");
}

/* Within single quotes. */
static void put_zsh(const char *text, const char *escaped) {
    for (const char *c = text; *c != '\0'; c++)
        if (*c == '\'')
            fputs("'\\''", stdout);
        else
            printf(strchr(escaped, *c) ? "\\%c" : "%c", *c);
}

static void print_zsh_options(Arena *arena, const Option *options) {
    for (const Option *option = options; option->name != NULL; option++) {
        bool repeats = option->kind == OPTION_LIST || option->kind == OPTION_RECORDS;
        printf(" \\\n            '%s%s%s[", repeats ? "*" : "", help_flag(arena, option),
               option->kind == OPTION_SWITCH ? "" : "=");
        put_zsh(option->help, "\\[]:");
        if (option->kind == OPTION_CHOICE)
            printf("]:value:(%s)'", choices_of(arena, option));
        else
            printf("]%s'", option->kind == OPTION_SWITCH ? "" : ":value:_files");
    }
}

void completion_print_zsh(Arena *arena) {
    printf("#compdef tailrace\n\n"
           "local curcontext=$curcontext state state_descr line\n"
           "local -A opt_args\n"
           "local -a known=(");
    for (const Command *const *command = cli_commands; *command != NULL; command++) {
        printf("\n    '%s:", (*command)->name);
        put_zsh((*command)->summary, "");
        putchar('\'');
    }
    printf(")\n\n_arguments -C '1: :->command' '*:: :->operands'");
    print_zsh_options(arena, cli_global_options);
    printf(" && return\n\n"
           "[[ $state == operands ]] || { _describe command known; return; }\n"
           "case $words[1] in\n");
    for (const Command *const *command = cli_commands; *command != NULL; command++) {
        const char *alias = (*command)->alias, *verbs = verbs_of(arena, *command);
        printf("    %s%s%s)\n        _arguments", (*command)->name, alias ? " | " : "",
               alias ? alias : "");
        if (verbs[0] != '\0')
            printf(" '1:verb:(%s)'", verbs);
        printf(" '*:file:_files'");
        print_zsh_options(arena, command_options(arena, *command));
        print_zsh_options(arena, cli_global_options);
        printf(" ;;\n");
    }
    printf("esac\n");
}
