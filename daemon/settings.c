#include "settings.h"

#include "base/alloc.h"
#include "base/text.h"
#include "http/hosts.h"

static const char *parse_labels(const struct option_spec *spec, const char *text, void *field) {
    static char takes[160];
    const char *problem = labels_parse(text, field);
    if (problem)
        snprintf(takes, sizeof takes, "%s (%s)", spec->argument, problem);
    return problem ? takes : NULL;
}

static const char *parse_log_level(const struct option_spec *spec, const char *text, void *field) {
    const char *takes = option_choice(spec, strcasecmp(text, "warning") == 0 ? "warn" : text, field);
    *(int *)field += LOG_LEVEL_DEBUG;
    return takes;
}

#define AT(field) offsetof(struct settings, field)
#define LOG_LEVELS "debug|info|warn|error"

static const struct option_spec SPECS[] = {
#include "http/settings.def"

    {"channel", "NAME", option_channel, AT(pipeline.ingest.channel), "default",
     "Which producers to drain: those with this INFERMETER_CHANNEL."},
    {"label", "NAME=VALUE", parse_labels, AT(pipeline.store.labels), NULL,
     "A label for every series. Repeat it, or put commas between."},
    {"compat", "none|vllm", option_choice, AT(pipeline.models.compat), "none",
     "Also serve engines' metrics under vLLM's names."},
    {"stall-after", "DURATION", option_duration, AT(pipeline.models.stall_after_ns), "30s",
     "How long an engine with work may be silent, or make no progress, before it is stalled or starved."},
    {"unready-when", "stalled|starved", option_choice, AT(pipeline.models.unready_when), "stalled",
     "Whether /readyz fails for a stalled engine alone, or for a starved one too."},
    {"slo-ttft", "DURATION", option_duration, AT(pipeline.models.slo_ttft_ns), NULL,
     "The objective for time to first token, or for the duration of a request with no output."},
    {"slo-tpot", "DURATION", option_duration, AT(pipeline.models.slo_tpot_ns), NULL,
     "The objective for time per output token."},

    {"state-dir", "DIR", option_text, AT(state_directory), NULL,
     "Keep counters and histograms here over a clean restart."},
    {"history-size", "SIZE", history_parse_size, AT(pipeline.history.limit_bytes), "off",
     "Keep requests, incidents and figures on disk, in this much. It needs --state-dir or --history-dir."},
    {"history-dir", "DIR", option_text, AT(pipeline.history.directory), NULL,
     "Keep the history here, and not in --state-dir."},
    {"dump-dir", "DIR", option_text, AT(dump.directory), NULL,
     "Write the trace and a snapshot here when an engine stalls, starves, dies at work or asks."},
    {"max-dumps", "N", option_count, AT(dump.max_dumps), "10", "How many dumps to keep."},
    {"max-dump-size", "SIZE", option_bytes, AT(dump.max_bytes), "16M", "Limit on each file of a dump."},
    {"recorder-memory", "SIZE", option_bytes, AT(pipeline.recorder.memory_bytes), "4M",
     "Memory for the flight recorder behind /trace."},

#include "otlp/settings.def"

    {"log-level", LOG_LEVELS, parse_log_level, AT(log.level), "info", "The least level logged to standard error."},
    {"log-format", "text|json", option_choice, AT(log.format), "text", "The form of the lines on standard error."},
    {"log-file", "PATH", option_text, AT(log.file), NULL, "Also append JSON lines to this file. SIGHUP reopens it."},
    {"log-file-level", LOG_LEVELS, parse_log_level, AT(log.file_level), "info", "The least level logged to that file."},
    {"log-rate", "N", option_count, AT(pipeline.ingest.log_rate), "100", "Events a second that one producer may log."},
    {"beat", "DURATION", option_duration, AT(beat_ns), NULL, "Log the headline figures this often."},

    {"forget-after", "DURATION", option_duration_or_zero, AT(pipeline.store.forget_after_ns), "5m",
     "How long a series or model that no live producer holds is served. The newest 32 models and 10,000 series stay."},
    {"max-series", "N", option_count, AT(pipeline.store.max_series), "100000", "Limit on producers' own series."},
    {"max-family-series", "N", option_count, AT(pipeline.store.max_family_series), "10000",
     "Limit on the series of one metric."},
    {"max-models", "N", option_count, AT(pipeline.models.max_models), "2048",
     "Limit on different pairs of model name and labels."},
    {"max-producers", "N", option_count, AT(pipeline.ingest.max_producers), "1024",
     "Limit on live producers being drained."},
    {"max-open-requests", "N", option_count, AT(pipeline.models.max_open_requests), "100000",
     "Limit on open requests whose names and ages are kept."},
    {"max-quantile-memory", "SIZE", option_bytes, AT(pipeline.store.max_quantile_bytes), "128M",
     "Limit on the memory for histograms' fine buckets."},

#include "gpu/settings.def"

#include "lifecycle_settings.def"

    {"list-metrics", NULL, option_switch, AT(list_metrics), NULL, "Print the built-in metrics as Markdown, and exit."},
    {"version", NULL, option_switch, AT(version), NULL, "Print the version, and exit."},
    {"help", NULL, option_switch, AT(help), NULL, "Print this help, and exit."},
};

static bool place_history(struct settings *settings, struct buffer *error) {
    struct history_settings *history = &settings->pipeline.history;
    settings->pipeline.models.has_history = history->limit_bytes != 0;
    history->keeps_reserve = !history->directory;
    if (!history->directory)
        history->directory = settings->state_directory;
    if (history->limit_bytes && !history->directory)
        buffer_add_text(error, "--history-size needs a place for the history: give --state-dir or --history-dir");
    return !history->limit_bytes || history->directory;
}

static bool plan_export(struct settings *settings, struct buffer *error) {
    bool is_valid = otlp_settings_complete(&settings->otlp, settings->pipeline.ingest.channel, error);
    settings->pipeline.models.has_genai = otlp_exports(&settings->otlp, SIGNAL_METRICS);
    return is_valid;
}

bool settings_read(struct settings *settings, int argc, char **argv, struct buffer *error) {
    *settings = (struct settings){.options = {.specs = SPECS, .count = COUNT_OF(SPECS)}};
    if (!options_read(&settings->options, &argc, argv, settings, error))
        return false;
    settings->pipeline.ingest.spare_descriptors = settings->http.limits.max_connections;
    if (argc == 1)
        return settings->help || settings->version || (place_history(settings, error) && plan_export(settings, error));
    buffer_add_text(error, "unexpected argument ");
    text_add_quoted(error, argv[1]);
    buffer_add_text(error, "; see --help");
    return false;
}

const struct command_spec DAEMON_COMMAND = {
    .name = "infermeterd",
    .description = "Drains the metrics that inference servers write to shared memory, and serves them over HTTP:\n"
                   "/metrics for Prometheus, and /snapshot as JSON.",
    .options = SPECS,
    .option_count = COUNT_OF(SPECS),
};

void settings_free(struct settings *settings) {
    buffer_free(&settings->pipeline.store.labels);
    buffer_free(&settings->http.access.allowed_hosts);
    otlp_settings_free(&settings->otlp);
    options_free(&settings->options);
}
