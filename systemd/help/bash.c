/* A completion function that picks compgen's options by the text COMMAND/PREVIOUS WORD/THIS WORD. */
#include "forms.h"
#include "words.h"

/* Ends a branch of the case statement. */
static void offer_argument(const char *argument) {
    switch (completion_of(argument)) {
    case COMPLETE_NOTHING:
        puts("return ;;");
        break;
    case COMPLETE_FILE:
        puts("options=(-f) ;;");
        break;
    case COMPLETE_DIRECTORY:
        puts("options=(-d) ;;");
        break;
    case COMPLETE_CHOICE:
        printf("options=(-W '");
        print_choices(argument);
        puts("') ;;");
        break;
    }
}

static void offer_commands_and_flags(const struct command_spec *command) {
    printf("options=(-W '");
    for (size_t i = 0; i < command->command_count; i++)
        printf("%s ", command_word(command->commands[i]));
    for (size_t i = 0; i < command->option_count; i++)
        printf("%s--%s", i ? " " : "", command->options[i].name);
    puts("') ;;");
}

/* `word` is empty for the program itself. */
static void print_branches(const struct command_spec *command, const char *word) {
    for (size_t i = 0; i < command->option_count; i++) {
        const struct option_spec *option = &command->options[i];
        if (option->argument) {
            printf("    %s/--%s/*) ", word, option->name);
            offer_argument(option->argument);
        }
    }
    printf("    %s/%s) ", word, command->operand_kind ? "*/-*" : "*");
    offer_commands_and_flags(command);
    if (command->operand_kind) {
        printf("    %s/*) ", word);
        offer_argument(command->operand_kind);
    }
}

void write_bash(const struct command_spec *program) {
    printf("_%s() {\n", program->name);
    puts("    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command='' options");
    if (program->command_count)
        puts("    ((COMP_CWORD == 1)) || command=${COMP_WORDS[1]}");
    puts("    # Bash splits --flag=value into three words.\n"
         "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    [[ $word != = ]] || word=''\n"
         "    case $command/$previous/$word in");
    for (size_t i = 0; i < program->command_count; i++)
        print_branches(program->commands[i], command_word(program->commands[i]));
    print_branches(program, "");
    puts("    *) return ;;\n"
         "    esac\n"
         "    [[ $options == -W ]] || compopt -o filenames 2>/dev/null\n"
         "    mapfile -t COMPREPLY < <(compgen \"${options[@]}\" -- \"$word\")\n"
         "}");
    printf("complete -F _%s %s\n", program->name, program->name);
}
