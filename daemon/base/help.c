#include "base/help.h"

const char *command_word(const struct command_spec *command) {
    const char *space = strrchr(command->name, ' ');
    return space ? space + 1 : command->name;
}

const char *command_syntax(const struct command_spec *command) {
    return command->command_count ? "COMMAND [FLAG]..." : "[FLAG]...";
}

static void print_option(const struct option_spec *option, FILE *out) {
    fprintf(out, "  --%s", option->name);
    if (option->argument)
        fprintf(out, " %s", option->argument);
    fprintf(out, "\n        %s", option->help);
    if (option->argument && option->fallback)
        fprintf(out, " Default: %s.", option->fallback);
    fputc('\n', out);
}

static void print_variable_example(const struct command_spec *command, FILE *out) {
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        if (option->argument && option_has_variable(option)) {
            fprintf(out, "\nA flag with a value can also come from the environment: --%s is %s.\n", option->name,
                    option_variable(option->name).name);
            return;
        }
    }
}

void help_print(const struct command_spec *command, FILE *out) {
    fprintf(out, "Usage: %s %s", command->name, command_syntax(command));
    if (command->operands)
        fprintf(out, " %s", command->operands);
    fprintf(out, "\n\n%s\n", command->description);

    if (command->command_count)
        fputs("\nCommands:\n", out);
    for (size_t i = 0; i < command->command_count; i++)
        fprintf(out, "  %-9s %s\n", command_word(command->commands[i]), command->commands[i]->summary);

    fputs("\nFlags:\n", out);
    for (size_t i = 0; i < command->option_count; i++)
        print_option(&command->options[i], out);

    print_variable_example(command, out);
    if (command->command_count)
        fprintf(out, "\nEach command has its own flags: see %s COMMAND --help.\n", command->name);
}
