/* The references of commands and of settings, from their declarations. */
#include <stdio.h>

#include "cli/command.h"
#include "lang/glossary.h"

typedef struct {
    void (*heading)(int level, const char *text);
    void (*paragraph)(const char *text);
    void (*verbatim)(const char *lines);
    void (*entry)(const char *term, const char *text);
    const char *before_entries;
} Markup;

static void put_roff(const char *text) {
    for (const char *c = text; *c != '\0'; c++) {
        if (c == text || c[-1] == '\n')
            fputs("\\&", stdout); /* so that no line is taken for a request */
        const char *escape = *c == '\\'   ? "\\e"
                             : *c == '-'  ? "\\-"
                             : *c == '\'' ? "\\(aq"
                             : *c == '~'  ? "\\(ti"
                                          : NULL;
        if (escape != NULL)
            fputs(escape, stdout);
        else
            putchar(*c);
    }
    if (text[0] != '\0' && text[strlen(text) - 1] != '\n')
        putchar('\n');
}

static void man_heading(int level, const char *text) {
    puts(level == 1 ? ".SH" : ".SS");
    put_roff(text);
}

static void man_paragraph(const char *text) {
    puts(".PP");
    put_roff(text);
}

static void man_verbatim(const char *lines) {
    puts(".PP\n.nf");
    put_roff(lines);
    puts(".fi");
}

static void man_entry(const char *term, const char *text) {
    puts(".TP\n.B");
    put_roff(term);
    put_roff(text);
}

static void put_markdown(const char *text, const char *escaped) {
    for (const char *c = text; *c != '\0'; c++)
        printf(strchr(escaped, *c) ? "\\%c" : "%c", *c);
}

#define MARKDOWN_MARKS "\\|*_<`$~"

static void markdown_heading(int level, const char *text) {
    printf("\n%s %s\n", level == 1 ? "##" : "###", text);
}

static void markdown_paragraph(const char *text) {
    putchar('\n');
    put_markdown(text, MARKDOWN_MARKS);
    putchar('\n');
}

static void markdown_verbatim(const char *lines) {
    printf("\n```text\n%s```\n", lines);
}

static void markdown_entry(const char *term, const char *text) {
    printf("| `");
    put_markdown(term, "|");
    printf("` | ");
    put_markdown(text, MARKDOWN_MARKS);
    printf(" |\n");
}

static const Markup MAN = {man_heading, man_paragraph, man_verbatim, man_entry, ""};
static const Markup MARKDOWN = {markdown_heading, markdown_paragraph, markdown_verbatim,
                                markdown_entry, "\n| Name | Meaning |\n|---|---|\n"};

static void print_options(const Markup *markup, Arena *arena, const Option *options) {
    if (options->name != NULL)
        fputs(markup->before_entries, stdout);
    for (const Option *option = options; option->name != NULL; option++)
        markup->entry(help_term(arena, option), help_meaning(arena, option));
}

static void print_reference(const Markup *markup, Arena *arena) {
    static const char *const VARIABLES[][2] = {
        {"TAILRACE_DB", "The store, unless --db is given"},
        {"TAILRACE_KEY",
         "Seals the secrets in the store; without it, the file tailrace.key is made and used"},
        {"TAILRACE_ORG", "The organization, unless --org is given"},
        {"TAILRACE_ALLOW_NETWORK", "Stands for --allow-network"},
        {"XDG_STATE_HOME", "Holds the folder tailrace, with the default store and key"},
    };
    markup->heading(1, "Synopsis");
    markup->verbatim("tailrace [--db ADDRESS] COMMAND ...\n");
    markup->paragraph("Results go to standard output, and progress and errors to standard error. "
                      "The exit status is 0 when done, 1 on a failure or a problem found, and 2 on "
                      "bad usage.");
    markup->heading(1, "Options");
    print_options(markup, arena, cli_global_options);
    markup->heading(1, "Commands");
    for (const Command *const *each = cli_commands; *each != NULL; each++) {
        const Command *command = *each;
        markup->heading(2, command->name);
        markup->verbatim(arena_printf(arena, "tailrace %s%s%s [OPTIONS]\n", command->name,
                                      command->operands[0] ? " " : "", command->operands));
        markup->paragraph(arena_printf(arena, "%s.", command->summary));
        print_options(markup, arena, command_options(arena, command));
        if (command->details[0] != '\0')
            markup->verbatim(command->details);
    }
    markup->heading(1, "Environment");
    fputs(markup->before_entries, stdout);
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++)
        markup->entry(VARIABLES[i][0], VARIABLES[i][1]);
}

static void print_settings(Arena *arena) {
    puts("# Settings\n\nThis page is the output of `tailrace manual settings`. "
         "[Blueprints](blueprints.md) and [workspaces](workspaces.md) explain them.");
    size_t count;
    const Section *sections = glossary_make(arena, &count);
    for (size_t i = 0; i < count; i++) {
        markdown_heading(sections[i].level, sections[i].title);
        if (sections[i].count > 0)
            fputs(MARKDOWN.before_entries, stdout);
        for (size_t j = 0; j < sections[i].count; j++)
            markdown_entry(sections[i].entries[j].name, sections[i].entries[j].meaning);
    }
}

static bool run(Invocation *call, Error *err) {
    if (invocation_verb_is(call, "man", 0, 0)) {
        puts(".TH TAILRACE 1\n.ad l\n.nh\n.SH NAME\ntailrace \\- " HELP_SUMMARY);
        print_reference(&MAN, &call->arena);
        man_heading(1, "See also");
        man_paragraph("The manual and the examples, in share/doc/tailrace under /usr or the prefix "
                      "of the installation.");
    } else if (invocation_verb_is(call, "markdown", 0, 0)) {
        puts("# Commands\n\nThis page is the output of `tailrace manual markdown`.");
        print_reference(&MARKDOWN, &call->arena);
    } else if (invocation_verb_is(call, "settings", 0, 0)) {
        print_settings(&call->arena);
    } else if (invocation_verb_is(call, "bash", 0, 0)) {
        completion_print_bash(&call->arena);
    } else if (invocation_verb_is(call, "zsh", 0, 0)) {
        completion_print_zsh(&call->arena);
    } else {
        return invocation_refuse_form(call, err);
    }
    return true;
}

static const Option OPTIONS[] = {{0}};

const Command command_manual = {
    .name = "manual",
    .operands = "man | markdown | settings | bash | zsh",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "Print the reference of commands or of settings, or a shell's completion",
    .details = "Examples:\n"
               "  tailrace manual man | man -l -\n"
               "  source <(tailrace manual bash)\n",
    .options = OPTIONS,
    .run = run,
};
