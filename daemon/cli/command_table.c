#include "cli/command_table.h"

#include "base/alloc.h"
#include "base/quantity.h"
#include "reader/inspect.h"

/* Reads 2% or 2 as 0.02. */
static bool read_percentage(const char *text, double *fraction) {
    double percent;
    const char *rest = quantity_read_number(text, &percent);
    *fraction = percent / 100;
    return rest && (!*rest || strcmp(rest, "%") == 0);
}

static const char *parse_threshold(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    return read_percentage(text, field) ? NULL : "a percentage, such as 2%";
}

static const char *parse_confidence(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    double *confidence = field;
    bool valid = read_percentage(text, confidence) && *confidence >= 0.5 && *confidence < 1;
    return valid ? NULL : "a percentage from 50% to below 100%, such as 99%";
}

#define AT(field) offsetof(struct arguments, field)

/* clang-format off */
#define TOKEN_FLAG \
    {"token-file", "PATH", option_text, AT(target.token_file), NULL, "A file that holds the daemon's bearer token."}
#define SIDECAR_CA_FLAG \
    {"ca-file", "PATH", option_text, AT(target.ca_file), NULL, "Certificates to trust, if the daemon serves https."}
#define FIND_CHANNEL_FLAG \
    {"channel", "NAME", option_channel, AT(target.channel), NULL, "Without --url, find this channel's daemon."}
#define CONNECTION_FLAGS \
    TOKEN_FLAG, \
    {"ca-file", "PATH", option_text, AT(target.ca_file), NULL, "Certificates to trust for https, in place of the system's."}, \
    {"timeout", "DURATION", option_duration, AT(target.timeout_ns), "5s", "How long to wait for the daemon's answer."}
#define URL_FLAG \
    {"url", "URL", option_text, AT(target.url), NULL, "The daemon's address: http://HOST:PORT, https://HOST:PORT or unix:PATH."}
#define NO_HISTORY_FLAG \
    {"no-history", NULL, option_switch, AT(no_history), NULL, "Have a daemon that this starts keep no history."}
#define HELP_FLAG {"help", NULL, option_switch, AT(help), NULL, "Print this help, and exit."}
/* clang-format on */

/* No value is refused here, since no variable may keep the command from running. */
static const struct option_spec RUN_FLAGS[] = {
    {"channel", "NAME", option_text, AT(target.channel), NULL, "The channel to record on, if it is not \"default\"."},
    TOKEN_FLAG,
    SIDECAR_CA_FLAG,
    NO_HISTORY_FLAG,
    {"trace-kernels", NULL, option_switch, AT(trace_kernels), NULL,
     "Inject the kernel tracer, and start at level kernel."},
    HELP_FLAG,
};

static const struct option_spec PROXY_FLAGS[] = {
    {"from", "ADDRESS", proxy_parse_address, AT(from), NULL,
     "Where clients connect: PORT on loopback, HOST:PORT or unix:PATH."},
    {"to", "ADDRESS", proxy_parse_address, AT(to), NULL,
     "Where the server listens, in the same forms or as http://HOST:PORT."},
    {"channel", "NAME", option_channel, AT(target.channel), NULL,
     "The channel to record on, if it is not \"default\"."},
    {"max-named-models", "N", option_count, AT(max_named_models), "32", "The most models that are recorded by name."},
    {"stop-timeout", "DURATION", option_duration_or_zero, AT(stop_timeout_ns), "5s",
     "How long open requests may go on after SIGTERM."},
    {"no-daemon", NULL, option_switch, AT(no_daemon), NULL, "Start no daemon. Records wait for one."},
    NO_HISTORY_FLAG,
    TOKEN_FLAG,
    SIDECAR_CA_FLAG,
    HELP_FLAG,
};

static const struct option_spec TOP_FLAGS[] = {
    URL_FLAG,
    FIND_CHANNEL_FLAG,
    CONNECTION_FLAGS,
    {"model", "NAME", option_text, AT(model), NULL, "Show this model only."},
    {"interval", "DURATION", option_duration, AT(interval_ns), "1s", "The time between updates."},
    {"once", NULL, option_switch, AT(once), NULL, "Print one frame and exit, even on a terminal."},
    HELP_FLAG,
};

static const struct option_spec EXPLAIN_FLAGS[] = {
    URL_FLAG,
    FIND_CHANNEL_FLAG,
    CONNECTION_FLAGS,
    {"model", "NAME", option_text, AT(model), NULL, "Only the requests of this model."},
    /* INFERMETER_FROM and INFERMETER_TO hold the proxy's addresses. */
    {"from", "TIME", option_text_without_variable, AT(from_time), NULL,
     "Start at this time, such as 03:12, \"2h ago\" or ISO 8601. It has no variable."},
    {"to", "TIME", option_text_without_variable, AT(to_time), NULL,
     "End at this time, and not at the present. It has no variable."},
    {"last", "DURATION", option_duration, AT(last_ns), NULL, "With no ID, go back only this far."},
    {"json", NULL, option_switch, AT(json), NULL, "Print JSON, for scripts."},
    HELP_FLAG,
};

static const struct option_spec DOCTOR_FLAGS[] = {
    URL_FLAG,
    {"channel", "NAME", option_channel, AT(target.channel), NULL, "The channel that the producers should be on."},
    CONNECTION_FLAGS,
    HELP_FLAG,
};

static const struct option_spec LEVEL_FLAGS[] = {
    {"channel", "NAME", option_channel, AT(target.channel), NULL, "The producers' channel, if it is not \"default\"."},
    {"model", "NAME", option_text, AT(model), NULL, "Only the producers of this model."},
    {"pid", "PID", option_count, AT(pid), NULL, "Only this process, by the pid that the list shows."},
    {"url", "URL", option_text, AT(target.url), NULL, "Only the producers that this daemon drains."},
    CONNECTION_FLAGS,
    HELP_FLAG,
};

static const struct option_spec RELEASE_FLAGS[] = {
    {"timeout", "DURATION", option_duration, AT(target.timeout_ns), "5s",
     "How long to wait for the daemons to let go."},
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
    {"drift", "PERCENT", parse_threshold, AT(drift), "1%", "How far a server's mean moves from run to run by itself."},
    {"allow-untested", NULL, option_switch, AT(allow_untested), NULL,
     "Let the gate pass though something could not be tested."},
    {"at", "TIME", option_text, AT(at), NULL,
     "Compare the history before and after this time, or \"deploy\" for the latest start."},
    {"window", "DURATION", option_duration, AT(window_ns), "30m", "With --at, the length of each side."},
    {"model", "NAME", option_text, AT(model), NULL, "With --at, only this model."},
    URL_FLAG,
    FIND_CHANNEL_FLAG,
    CONNECTION_FLAGS,
    HELP_FLAG,
};

/* Each of these stands in place of a command, so main looks for them itself. */
static const struct option_spec TOOL_FLAGS[] = {
    {.name = "version", .help = "Print the version, and exit."},
    {.name = "help", .help = "Print this help, and exit."},
};

static const struct command RUN = {
    .spec.name = "infermeter run",
    .spec.summary = "Run an inference server, and measure it.",
    .spec.description =
        "Starts a daemon unless one serves the channel, turns on the plugins, prints the dashboard's address\n"
        "and runs COMMAND. Streams, signals and the exit status pass through. At the end it prints a summary,\n"
        "and a daemon that it started stops unless another server uses it. That daemon takes its settings\n"
        "from the INFERMETER_ variables. Exits with status 127 if COMMAND is missing, and 126 if it cannot run.",
    .spec.operands = "[--] COMMAND...",
    .spec.operand_kind = "PATH",
    .spec.options = RUN_FLAGS,
    .spec.option_count = COUNT_OF(RUN_FLAGS),
    .min_operands = 1,
    .max_operands = INT_MAX,
    .wraps_command = true,
    .run = run_run,
};

static const struct command PROXY = {
    .spec.name = "infermeter proxy",
    .spec.summary = "Measure Ollama, llama-server or any OpenAI-style server from the wire.",
    .spec.description =
        "Relays every connection at --from to the server at --to, byte for byte, and records each inference\n"
        "request from a copy. It keeps no prompt, output or credential. Like run, it starts a daemon unless one\n"
        "serves the channel. It runs until SIGINT or SIGTERM, and exits with status 1 if it cannot listen.",
    .spec.options = PROXY_FLAGS,
    .spec.option_count = COUNT_OF(PROXY_FLAGS),
    .run = proxy_run,
};

static const struct command TOP = {
    .spec.name = "infermeter top",
    .spec.summary = "Show live figures in the terminal.",
    .spec.description =
        "Shows throughput, latency, queues, where a step's time goes, speculation, the GPU and losses, live.\n"
        "Keys: q quits, Tab picks a model, the arrows scroll, and Space pauses. When the output is not a\n"
        "terminal, it prints one frame and exits.",
    .spec.options = TOP_FLAGS,
    .spec.option_count = COUNT_OF(TOP_FLAGS),
    .run = top_run,
};

static const struct command EXPLAIN = {
    .spec.name = "infermeter explain",
    .spec.summary = "Say why a request was slow, or what slows them all.",
    .spec.description =
        "With an ID, tells where that request's time went, who took it and what to try. The ID is a request's\n"
        "id, a trace id or a reference such as @12; put -- before one that starts with a dash. With no ID, ranks\n"
        "the causes by the time that they cost each model's recent requests. --from and --to pick an earlier\n"
        "span, and list its incidents. Exits with status 1 if the daemon does not answer, or does not know the ID\n"
        "or the model.",
    .spec.operands = "[ID]",
    .spec.operand_kind = "ID",
    .spec.options = EXPLAIN_FLAGS,
    .spec.option_count = COUNT_OF(EXPLAIN_FLAGS),
    .max_operands = 1,
    .run = explain_run,
};

static const struct command DOCTOR = {
    .spec.name = "infermeter doctor",
    .spec.summary = "Find out why metrics are missing, and print the fix.",
    .spec.description =
        "Checks the daemon, the channel, /dev/shm, the producers, losses and the GPU, and prints the command\n"
        "that fixes each problem. Exits with status 0 when all is well, and 1 when it is not.",
    .spec.options = DOCTOR_FLAGS,
    .spec.option_count = COUNT_OF(DOCTOR_FLAGS),
    .run = doctor_run,
};

static const struct command LEVEL = {
    .spec.name = "infermeter level",
    .spec.summary = "Show or change the level of running producers.",
    .spec.description =
        "Lists the running producers with their levels, or changes the level with no restart. It needs no\n"
        "daemon, only the right to write the producers' segments in /dev/shm.",
    .spec.operands = "[" LEVEL_CHOICES "]",
    .spec.operand_kind = LEVEL_CHOICES,
    .spec.options = LEVEL_FLAGS,
    .spec.option_count = COUNT_OF(LEVEL_FLAGS),
    .max_operands = 1,
    .run = level_run,
};

static const struct command RELEASE = {
    .spec.name = "infermeter release-gpus",
    .spec.summary = "Have the daemons let go of the GPUs, for a reset or a MIG change.",
    .spec.description =
        "Has every daemon on this host close NVML, runs COMMAND, and then lets them read the GPUs again. With no\n"
        "COMMAND it waits for SIGINT or SIGTERM. All other metrics go on meanwhile. Exits with the status of\n"
        "COMMAND, or with 1, and without running it, if a daemon does not let go in time.",
    .spec.operands = "[[--] COMMAND...]",
    .spec.operand_kind = "PATH",
    .spec.options = RELEASE_FLAGS,
    .spec.option_count = COUNT_OF(RELEASE_FLAGS),
    .max_operands = INT_MAX,
    .wraps_command = true,
    .run = release_run,
};

static const struct command COMPARE = {
    .spec.name = "infermeter compare",
    .spec.summary = "Compare two benchmark results, two snapshots, or before and after a time.",
    .spec.description =
        "Reads two JSON files, from infermeter/bench.h or saved from /snapshot, and prints each change with\n"
        "its speed-up, its interval and whether it is significant. One file may be - for standard input. With\n"
        "--at, it reads the spans before and after a time from the daemon's history, and allows for load. Exits\n"
        "with status 2 if a side cannot be read, or if the gate could have missed a regression.",
    .spec.operands = "[BEFORE AFTER]",
    .spec.operand_kind = "PATH",
    .spec.options = COMPARE_FLAGS,
    .spec.option_count = COUNT_OF(COMPARE_FLAGS),
    .max_operands = 2,
    .run = compare_run,
};

static const struct command_spec *const COMMANDS[] = {&RUN.spec,    &PROXY.spec, &TOP.spec,     &EXPLAIN.spec,
                                                      &DOCTOR.spec, &LEVEL.spec, &COMPARE.spec, &RELEASE.spec};
enum { COMMAND_COUNT = COUNT_OF(COMMANDS) }; /* NOLINT(bugprone-sizeof-expression): it does hold pointers */

const struct command_spec TOOL_COMMAND = {
    .name = "infermeter",
    .description = "Runs, watches and checks inference servers, and infermeterd, which measures them.",
    .options = TOOL_FLAGS,
    .option_count = COUNT_OF(TOOL_FLAGS),
    .commands = COMMANDS,
    .command_count = COMMAND_COUNT,
};

const struct command *command_find(const char *word) {
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (strcmp(word, command_word(COMMANDS[i])) == 0)
            return (const struct command *)COMMANDS[i]; /* whose first member it is */
    return NULL;
}
