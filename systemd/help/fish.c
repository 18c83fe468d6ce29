#include "forms.h"
#include "words.h"

/* Starts a line that applies after `command`, which may be the program itself. */
static void begin_line(const struct command_spec *program, const struct command_spec *command) {
    printf("complete -c %s", program->name);
    if (command != program)
        printf(" -n '__fish_seen_subcommand_from %s'", command_word(command));
    else if (program->command_count)
        printf(" -n __fish_use_subcommand");
}

static void end_line(const char *description) {
    printf(" -d '");
    print_escaped(description, "'\\");
    puts("'");
}

static void offer_argument(const char *argument) {
    switch (completion_of(argument)) {
    case COMPLETE_NOTHING:
        printf(" -f");
        break;
    case COMPLETE_FILE:
        printf(" -F");
        break;
    case COMPLETE_DIRECTORY:
        printf(" -f -a '(__fish_complete_directories)'");
        break;
    case COMPLETE_CHOICE:
        printf(" -f -a '");
        print_choices(argument);
        putchar('\'');
        break;
    }
}

static void print_command(const struct command_spec *program, const struct command_spec *command) {
    if (command->operand_kind) {
        begin_line(program, command);
        offer_argument(command->operand_kind);
        putchar('\n');
    }
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        begin_line(program, command);
        printf(" -l %s", option->name);
        if (option->argument) {
            printf(" -r");
            offer_argument(option->argument);
        }
        end_line(option->help);
    }
}

void write_fish(const struct command_spec *program) {
    printf("complete -c %s -f\n", program->name);
    print_command(program, program);
    for (size_t i = 0; i < program->command_count; i++) {
        const struct command_spec *command = program->commands[i];
        begin_line(program, program);
        printf(" -a %s", command_word(command));
        end_line(command->summary);
        print_command(program, command);
    }
}
