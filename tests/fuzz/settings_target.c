/* The daemon's settings. A line that starts with INFERMETER_ or OTEL_ is a variable, and any other is an
 * argument. A refusal must be one printable line, and settings that are taken must serve a producer.
 * No file or address that they name is opened. */
#include "forgery.h"
#include "rig.h"
#include "sound.h"
#include "target.h"

enum { MAX_LINES = 32, MAX_RECORDER_BYTES = 1 << 16 };

/* Those that name PEM files are not, since they are opened to be checked. */
static bool is_variable(const char *line) {
    bool names_file = strstr(line, "CERTIFICATE=") || strstr(line, "KEY=");
    return strncmp(line, "INFERMETER_", strlen("INFERMETER_")) == 0 ||
           (strncmp(line, "OTEL_", strlen("OTEL_")) == 0 && !names_file);
}

static void serve(struct rig *rig) {
    struct forgery producer;
    uint64_t *recorder_bytes = &rig->settings.pipeline.recorder.memory_bytes;
    if (*recorder_bytes > MAX_RECORDER_BYTES)
        *recorder_bytes = MAX_RECORDER_BYTES;
    rig_start(rig);
    forgery_open_sample(&producer, rig->channel);
    rig_check_outputs(rig);
    forgery_remove(&producer);
    rig_stop(rig);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *lines[MAX_LINES], *argv[MAX_LINES + 2] = {"infermeterd"}, *variables[MAX_LINES + 1] = {0};
    int line_count = 0, argc = 1, variable_count = 0;
    for (struct input input = {bytes, bytes + size}; input.at < input.end && line_count < MAX_LINES;) {
        char *line = lines[line_count++] = input_line(&input);
        if (is_variable(line))
            variables[variable_count++] = line;
        else
            argv[argc++] = line;
    }

    struct rig rig;
    struct buffer error = {0};
    char **real_variables = environ;
    environ = variables;
    bool taken = settings_read(&rig.settings, argc, argv, &error);
    environ = real_variables;
    EXPECT(taken == !error.size && !strchr(buffer_text(&error), '\n'), buffer_text(&error));
    expect_printable(error.bytes, error.size);
    if (taken)
        serve(&rig);

    settings_free(&rig.settings);
    buffer_free(&error);
    while (line_count)
        free(lines[--line_count]);
    return 0;
}
