/* infermeter: the commands, their flags and their help. */
#include "base/alloc.h"
#include "base/options.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/styled.h"
#include "ingest/inspect.h"

#include <errno.h>

static const char *parse_channel(const struct option_spec *spec, const char *text, void *field) {
    option_text(spec, text, field);
    return imshm_channel_is_valid(text) ? NULL : "1 to 64 letters, digits, dots, dashes or underscores";
}

/* As a fraction, or -1. */
static double percentage(const char *text) {
    char *end;
    double value = strtod(text, &end);
    bool plain = end != text && strspn(text, "0123456789.") == (size_t)(end - text);
    return plain && (!*end || strcmp(end, "%") == 0) ? value / 100 : -1;
}

static const char *parse_threshold(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    return (*(double *)field = percentage(text)) >= 0 ? NULL : "a percentage, such as 2%";
}

static const char *parse_confidence(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    double value = *(double *)field = percentage(text);
    return value >= 0.5 && value < 1 ? NULL : "a percentage from 50% to below 100%, such as 99%";
}

#define AT(field) offsetof(struct arguments, field)

/* clang-format off */
#define CONNECTION_FLAGS \
    {"token-file", "PATH", option_text, AT(target.token_file), NULL, "A file that holds the daemon's bearer token."}, \
    {"ca-file", "PATH", option_text, AT(target.ca_file), NULL, "Certificates to trust for https, in place of the system's."}, \
    {"timeout", "DURATION", option_duration, AT(target.timeout_ns), "5s", "How long to wait for the daemon's answer."}
#define URL_FLAG \
    {"url", "URL", option_text, AT(target.url), NULL, "The daemon's address: http://HOST:PORT, https://HOST:PORT or unix:PATH."}
#define HELP_FLAG {"help", NULL, option_switch, AT(help), NULL, "Print this help, and exit."}
/* clang-format on */

static const struct option_spec TOP_FLAGS[] = {
    URL_FLAG,
    {"channel", "NAME", parse_channel, AT(target.channel), NULL, "Without --url, find this channel's daemon."},
    CONNECTION_FLAGS,
    {"model", "NAME", option_text, AT(model), NULL, "Show this model only."},
    {"interval", "DURATION", option_duration, AT(interval_ns), "1s", "The time between updates."},
    {"once", NULL, option_switch, AT(once), NULL, "Print one frame and exit, even on a terminal."},
    HELP_FLAG,
};

static const struct option_spec DOCTOR_FLAGS[] = {
    URL_FLAG,
    {"channel", "NAME", parse_channel, AT(target.channel), NULL, "The channel that the producers should be on."},
    CONNECTION_FLAGS,
    HELP_FLAG,
};

static const struct option_spec LEVEL_FLAGS[] = {
    {"channel", "NAME", parse_channel, AT(target.channel), NULL, "The producers' channel, if it is not \"default\"."},
    {"model", "NAME", option_text, AT(model), NULL, "Only the producers of this model."},
    {"pid", "PID", option_count, AT(pid), NULL, "Only this process, by the pid that the list shows."},
    {"url", "URL", option_text, AT(target.url), NULL, "Only the producers that this daemon drains."},
    CONNECTION_FLAGS,
    HELP_FLAG,
};

static const struct option_spec COMPARE_FLAGS[] = {
    {"format", "table|markdown", option_choice, AT(format), "table", "The form of the report."},
    {"fail-on-regression", NULL, option_switch, AT(fail_on_regression), NULL,
     "Exit with status 1 if anything is significantly worse."},
    {"threshold", "PERCENT", parse_threshold, AT(threshold), "0%", "The least change that counts as better or worse."},
    {"confidence", "PERCENT", parse_confidence, AT(confidence), "95%", "The level of the intervals and of the test."},
    {"familywise", NULL, option_switch, AT(familywise), NULL,
     "Hold that level for all rows together, and not for each."},
    {"span", "since_start|last_60s", option_choice, AT(span), "since_start", "Which figures of a snapshot to use."},
    HELP_FLAG,
};

static const struct command {
    const char *name, *words, *summary, *description;
    int least_words, most_words;
    const struct option_spec *flags;
    size_t flag_count;
    int (*run)(const struct arguments *arguments);
} COMMANDS[] = {
    {"top", "", "Show live figures in the terminal.",
     "Shows throughput, latency, queues, where a step's time goes, speculation, the GPU and losses, live.\n"
     "Keys: q quits, Tab picks a model, the arrows scroll, and Space pauses. When the output is not a\n"
     "terminal, it prints one frame and exits.",
     0, 0, TOP_FLAGS, COUNT_OF(TOP_FLAGS), top_run},
    {"doctor", "", "Find out why metrics are missing, and print the fix.",
     "Checks the daemon, the channel, /dev/shm, the producers, losses and the GPU, and prints the command\n"
     "that fixes each problem. Exits with status 0 when all is well, and 1 when it is not.",
     0, 0, DOCTOR_FLAGS, COUNT_OF(DOCTOR_FLAGS), doctor_run},
    {"level", " [" LEVEL_CHOICES "]", "Show or change the level of running producers.",
     "Lists the running producers with their levels, or changes the level with no restart. It needs no\n"
     "daemon, only the right to write the producers' segments in /dev/shm.",
     0, 1, LEVEL_FLAGS, COUNT_OF(LEVEL_FLAGS), level_run},
    {"compare", " BEFORE AFTER", "Compare two benchmark results, or two saved snapshots.",
     "Reads two JSON files, from infermeter/bench.h or saved from /snapshot, and prints each change with\n"
     "its speed-up, its interval and whether it is significant by Welch's t-test. One file may be - for\n"
     "standard input. Exits with status 2 if a file cannot be read.",
     2, 2, COMPARE_FLAGS, COUNT_OF(COMPARE_FLAGS), compare_run},
};

static void print_help(FILE *out) {
    fputs("Usage: infermeter COMMAND [FLAG]...\n\n"
          "Watches and checks infermeterd and the inference servers that it measures.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        fprintf(out, "  %-9s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs(
        "\nFlags:\n  --version\n        Print the version, and exit.\n  --help\n        Print this help, and exit.\n\n"
        "Each command has its own flags: see infermeter COMMAND --help.\n",
        out);
}

static void print_command_help(const struct command *command, const struct options *options) {
    printf("Usage: infermeter %s [FLAG]...%s\n\n%s\n\n", command->name, command->words, command->description);
    options_print(options, stdout);
    const char *example = command->flags[0].name;
    printf("\nA flag with a value can also come from the environment: --%s is INFERMETER_", example);
    for (; *example; example++)
        putchar(*example - 'a' + 'A');
    puts(".");
}

static int run_command(const struct command *command, int argc, char **argv) {
    struct options options = {.specs = command->flags, .count = command->flag_count};
    struct arguments arguments = {.words = argv + 1};
    struct buffer error = {0};
    bool understood = options_read(&options, &argc, argv, &arguments, &error);
    int status = EXIT_USAGE;
    arguments.word_count = argc - 1;
    if (!understood) {
        complain("%s", buffer_text(&error));
    } else if (arguments.help) {
        print_command_help(command, &options);
        status = EXIT_SUCCESS;
    } else if (arguments.word_count > command->most_words) {
        complain("unexpected argument \"%s\"; see --help", shown(arguments.words[command->most_words]));
    } else if (arguments.word_count < command->least_words) {
        complain("%s needs%s; see --help", command->name, command->words);
    } else {
        status = command->run(&arguments);
    }
    buffer_free(&error);
    options_free(&options);
    return status;
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    bool help = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0;
    const char *name = help && argc > 2 ? argv[2] : argv[1];
    for (const struct command *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++)
        if (strcmp(name, command->name) == 0)
            return help ? run_command(command, 2, (char *[]){argv[2], "--help"})
                        : run_command(command, argc - 1, argv + 1);
    if (help) {
        print_help(stdout);
    } else if (strcmp(name, "--version") == 0) {
        printf("infermeter %s (protocol %d.%d)\n", INFERMETER_VERSION, IMSHM_MAJOR, IMSHM_MINOR);
    } else {
        complain("\"%s\" is not a command%s; see --help", shown(name), *name == '-' ? " (flags come after it)" : "");
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    styled_start();
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write the output: %s", strerror(errno));
        status = EXIT_USAGE;
    }
    scratch_clear();
    return status;
}
