#include "forms.h"
#include "words.h"

/* Prints text within single quotes, as a part of a specification for _arguments. */
static void print_text(const char *text) {
    for (const char *c = text; *c; c++) {
        if (*c == '\'')
            printf("'\\''");
        else if (strchr("[]:\\", *c))
            printf("\\%c", *c);
        else
            putchar(*c);
    }
}

static void offer_argument(const char *argument) {
    putchar(':');
    print_text(argument);
    switch (completion_of(argument)) {
    case COMPLETE_NOTHING:
        printf(": ");
        break;
    case COMPLETE_FILE:
        printf(":_files");
        break;
    case COMPLETE_DIRECTORY:
        printf(":_files -/");
        break;
    case COMPLETE_CHOICE:
        printf(":(");
        print_choices(argument);
        putchar(')');
        break;
    }
}

static void print_arguments(const struct command_spec *command) {
    printf("_arguments");
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        printf(" \\\n    '*--%s%s[", option->name, option->argument ? "=" : "");
        print_text(option->help);
        putchar(']');
        if (option->argument)
            offer_argument(option->argument);
        putchar('\'');
    }
    if (command->operand_kind) {
        printf(" \\\n    '*");
        offer_argument(command->operand_kind);
        putchar('\'');
    }
    putchar('\n');
}

/* Past the command's word, the line is completed as if the command were the program. */
static void print_commands(const struct command_spec *program) {
    puts("if ((CURRENT > 2)); then\n"
         "shift words\n"
         "((CURRENT--))\n"
         "case $words[1] in");
    for (size_t i = 0; i < program->command_count; i++) {
        printf("%s) ", command_word(program->commands[i]));
        print_arguments(program->commands[i]);
        puts("    ;;");
    }
    puts("esac\n"
         "return\n"
         "fi\n\n"
         "local -a names=(");
    for (size_t i = 0; i < program->command_count; i++) {
        printf("    '%s:", command_word(program->commands[i]));
        print_text(program->commands[i]->summary);
        puts("'");
    }
    puts(")\n"
         "_describe command names");
}

void write_zsh(const struct command_spec *program) {
    printf("#compdef %s\n\n", program->name);
    if (program->command_count)
        print_commands(program);
    print_arguments(program);
}
