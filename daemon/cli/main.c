/* infermeter: finds the command, reads its flags, and runs it. */
#include "base/version.h"
#include "cli/command_table.h"
#include "cli/styled.h"
#include "shm_protocol/segment.h"

#include <errno.h>
#include <stdlib.h>

static int run_command(const struct command *command, const struct arguments *arguments) {
    if (arguments->help) {
        help_print(&command->spec, stdout);
        return EXIT_SUCCESS;
    }
    if (arguments->word_count > command->max_operands) {
        print_error("unexpected argument \"%s\"; see --help", printable(arguments->words[command->max_operands]));
        return EXIT_USAGE;
    }
    if (arguments->word_count < command->min_operands) {
        print_error("%s needs %s; see --help", command_word(&command->spec), command->spec.operands);
        return EXIT_USAGE;
    }
    return command->run(arguments);
}

/* How many words come before a --, after which nothing is a flag. A wrapped command keeps its own. */
static int count_before_dashes(const struct command *command, int argc, char **argv) {
    for (int i = 1; i < argc && !command->wraps_command; i++)
        if (strcmp(argv[i], "--") == 0)
            return i;
    return argc;
}

/* argv[0] is the command's word. */
static int read_and_run(const struct command *command, int argc, char **argv) {
    struct options options = {
        .specs = command->spec.options, .count = command->spec.option_count, .wraps_command = command->wraps_command};
    struct arguments arguments = {.words = argv + 1};
    struct buffer error = {0};
    int status = EXIT_USAGE;
    int dashes = count_before_dashes(command, argc, argv);
    int words = dashes;
    if (options_read(&options, &words, argv, &arguments, &error)) {
        for (int i = dashes + 1; i < argc; i++)
            argv[words++] = argv[i];
        arguments.word_count = words - 1;
        argv[words] = NULL;
        status = run_command(command, &arguments);
    } else {
        print_error("%s", buffer_text(&error));
    }
    buffer_free(&error);
    options_free(&options);
    return status;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        help_print(&TOOL_COMMAND, stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    if (asks_for_help(word)) {
        const struct command *topic = argc > 2 ? command_find(argv[2]) : NULL;
        help_print(topic ? &topic->spec : &TOOL_COMMAND, stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--version") == 0) {
        printf("infermeter %s (protocol %d.%d)\n", INFERMETER_VERSION, IMSHM_MAJOR, IMSHM_MINOR);
        return EXIT_SUCCESS;
    }
    const struct command *command = command_find(word);
    if (command)
        return read_and_run(command, argc - 1, argv + 1);
    print_error("\"%s\" is not a command%s; see --help", printable(word), *word == '-' ? " (flags come after it)" : "");
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    styled_start();
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        print_error("cannot write the output: %s", strerror(errno));
        status = EXIT_USAGE;
    }
    scratch_clear();
    return status;
}
