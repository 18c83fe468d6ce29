#include "forms.h"
#include "words.h"

#include <stdlib.h>

#define MARK_START "<!-- make docs: flags of "
#define MARK_END " -->\n"

/* `rest` is what follows MARK_START in its line. */
static bool is_named(const struct command_spec *command, const char *rest) {
    size_t length = strlen(command->name);
    return strncmp(rest, command->name, length) == 0 && strcmp(rest + length, MARK_END) == 0;
}

static const struct command_spec *find_command(const struct command_spec *const *programs, const char *rest) {
    for (; *programs; programs++) {
        const struct command_spec *program = *programs;
        if (is_named(program, rest))
            return program;
        for (size_t i = 0; i < program->command_count; i++)
            if (is_named(program->commands[i], rest))
                return program->commands[i];
    }
    return NULL;
}

static void print_code_cell(const char *text) {
    if (text)
        printf(" `%s` |", text);
    else
        printf("  |");
}

static void print_row(const struct option_spec *option) {
    struct option_variable variable = option_variable(option->name);
    printf("| `--%s", option->name);
    if (option->argument) {
        putchar(' ');
        print_escaped(option->argument, "|");
    }
    printf("` |");
    print_code_cell(option_has_variable(option) ? variable.name : NULL);
    print_code_cell(option->fallback);
    putchar(' ');
    print_escaped(option->help, "|");
    puts(" |");
}

static void print_table(const struct command_spec *command) {
    puts("| Flag | Variable | Default | Meaning |\n"
         "|---|---|---|---|");
    for (size_t i = 0; i < command->option_count; i++)
        if (strcmp(command->options[i].name, "help") != 0)
            print_row(&command->options[i]);
}

bool write_markdown(const struct command_spec *const *programs, FILE *page) {
    char *line = NULL;
    size_t capacity = 0;
    bool all_found = true;
    bool under_mark = false;
    while (getline(&line, &capacity, page) > 0) {
        if (under_mark && line[0] == '|')
            continue;
        fputs(line, stdout);
        under_mark = strncmp(line, MARK_START, strlen(MARK_START)) == 0;
        if (!under_mark)
            continue;
        const struct command_spec *command = find_command(programs, line + strlen(MARK_START));
        if (command) {
            print_table(command);
        } else {
            fprintf(stderr, "write-help: there is no such command: %s", line);
            all_found = false;
        }
    }
    free(line);
    return all_found;
}
