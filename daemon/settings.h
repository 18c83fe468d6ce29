/* infermeterd's flags and variables. Each part of the daemon declares the settings that it needs. */
#pragma once

#include "base/help.h"
#include "lifecycle.h"
#include "service/dump.h"

struct settings {
    struct http_settings http;
    struct pipeline_settings pipeline;
    struct lifecycle_settings lifecycle;
    struct log_settings log;
    struct dump_settings dump;
    struct otlp_settings otlp;
    const char *state_directory;
    uint64_t beat_ns;
    bool help, version, list_metrics;
    struct options options;
};

extern const struct command_spec DAEMON_COMMAND;

/* Returns false, with the reason in `error`. Either way, call settings_free. */
bool settings_read(struct settings *settings, int argc, char **argv, struct buffer *error);
void settings_free(struct settings *settings);
