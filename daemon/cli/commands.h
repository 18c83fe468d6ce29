/* What the commands have in common: their settings, and how they end. */
#pragma once

#include "cli/proxy_flags.h"

/* 1 is an answer ("something is wrong") or a failure. 2 says that the question made no sense. */
enum { EXIT_USAGE = 2 };

/* Which daemon to ask, and how. A text that was not given is NULL. */
struct target {
    const char *url;
    const char *channel;
    const char *token_file;
    const char *ca_file;
    uint64_t timeout_ns;
    const char *query; /* narrows the snapshot */
};

struct arguments {
    char **words; /* what came after the command, and was no flag; NULL follows the last */
    int word_count;
    struct target target;
    const char *model;
    uint64_t pid;
    uint64_t interval_ns;
    uint64_t last_ns;                     /* or 0 for no limit */
    const char *from_time, *to_time, *at; /* as they were typed */
    uint64_t window_ns;
    enum { FORMAT_TABLE, FORMAT_MARKDOWN } format;
    enum { SPAN_SINCE_START, SPAN_LAST_60S } span;
    double confidence;                                       /* as a fraction */
    double threshold;                                        /* the same */
    double drift;                                            /* the same */
    char from[PROXY_ADDRESS_BYTES], to[PROXY_ADDRESS_BYTES]; /* empty if not given */
    uint64_t max_named_models, stop_timeout_ns;
    bool no_daemon;
    bool no_history;
    bool trace_kernels;
    bool once;
    bool json;
    bool fail_on_regression;
    bool familywise;
    bool allow_untested;
    bool help;
};

/* Each returns the exit status. */
int run_run(const struct arguments *arguments);
int proxy_run(const struct arguments *arguments);
int top_run(const struct arguments *arguments);
int explain_run(const struct arguments *arguments);
int doctor_run(const struct arguments *arguments);
int level_run(const struct arguments *arguments);
int release_run(const struct arguments *arguments);
int compare_run(const struct arguments *arguments);

static inline const char *target_channel(const struct target *target) {
    return target->channel ? target->channel : "default";
}
