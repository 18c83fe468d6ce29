#include "forms.h"

#include "base/version.h"

#include <stdlib.h>

static void print_roff(const char *text) {
    for (const char *c = text; *c; c++) {
        if (*c == '\\')
            printf("\\e");
        else if (*c == '-')
            printf("\\-");
        else if (*c == '\n')
            printf("\n\\&"); /* so that no line of the text is taken for a request */
        else
            putchar(*c);
    }
}

static void print_line(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_roff(text);
    puts(after);
}

static void print_option(const struct option_spec *option) {
    printf(".TP\n\\fB\\-\\-");
    print_roff(option->name);
    if (option->argument)
        print_line("\\fR \\fI", option->argument, "\\fR");
    else
        puts("\\fR");
    print_line("\\&", option->help, "");
    if (option->argument && option->fallback)
        print_line("Default: ", option->fallback, ".");
}

static void print_options(const struct command_spec *command) {
    for (size_t i = 0; i < command->option_count; i++)
        print_option(&command->options[i]);
}

static void print_commands(const struct command_spec *program) {
    for (size_t i = 0; i < program->command_count; i++) {
        const struct command_spec *command = program->commands[i];
        printf(".SS %s %s", command->name, command_syntax(command));
        if (command->operands)
            print_line(" ", command->operands, "");
        else
            putchar('\n');
        print_line("\\&", command->description, "");
        print_options(command);
    }
}

static void print_with_version(const char *line) {
    static const char MARK[] = "@VERSION@";
    const char *mark = strstr(line, MARK);
    if (mark)
        printf("%.*s%s%s", (int)(mark - line), line, INFERMETER_VERSION, mark + strlen(MARK));
    else
        fputs(line, stdout);
}

void write_man(const struct command_spec *program, FILE *page) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, page) > 0) {
        if (strcmp(line, "@FLAGS@\n") == 0)
            print_options(program);
        else if (strcmp(line, "@COMMANDS@\n") == 0)
            print_commands(program);
        else
            print_with_version(line);
    }
    free(line);
}
