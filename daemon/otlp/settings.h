/* What to export and where, from our flags and from OpenTelemetry's standard variables. */
#pragma once

#include "base/options.h"
#include "otlp/endpoint.h"

enum otlp_signal { SIGNAL_METRICS, SIGNAL_TRACES, SIGNAL_COUNT };

/* These follow the order of their variables' words. */
enum { EXPORTER_OTLP, EXPORTER_NONE };
enum { COMPRESSION_NONE, COMPRESSION_GZIP };
enum { TEMPORALITY_CUMULATIVE, TEMPORALITY_DELTA, TEMPORALITY_LOW_MEMORY };
enum { EXEMPLARS_ALL, EXEMPLARS_NONE, EXEMPLARS_TRACED };
enum { AGGREGATION_UNSET = -1, AGGREGATION_EXPLICIT, AGGREGATION_EXPONENTIAL };

/* How one signal travels. Texts may be NULL. */
struct otlp_route {
    int exporter, protocol, compression;
    struct endpoint endpoint;
    const char *headers; /* as the variable has them */
    const char *certificate, *client_certificate, *client_key;
    uint64_t attempt_ms, export_ms; /* the limits on one try, and on all of them */
    uint64_t period_ms;
};

struct share {
    double ratio;
    bool is_set;
};

struct otlp_settings {
    /* From flags. */
    bool is_on;
    const char *endpoint, *headers_file;
    struct share given_share;

    /* From variables, and only if it is on. */
    struct otlp_route routes[SIGNAL_COUNT];
    int temporality, aggregation, exemplars;
    uint64_t max_queued_spans, max_batch_spans;
    double share;           /* of the requests that no other rule keeps */
    bool follows_callers;   /* the share is not for those that a caller left unsampled */
    struct buffer resource; /* packed */
    struct buffer warnings; /* texts, each with its NUL, for when there is a log */
    struct options borrowed;
};

option_parser otlp_parse_share; /* struct share */
option_parser otlp_parse_name;  /* const char * */

/* For after the flags. Returns false, with the reason in `error`. Either way, call otlp_settings_free. */
bool otlp_settings_complete(struct otlp_settings *settings, const char *channel, struct buffer *error);
void otlp_settings_free(struct otlp_settings *settings);

static inline bool otlp_exports(const struct otlp_settings *settings, enum otlp_signal signal) {
    return settings->is_on && settings->routes[signal].exporter == EXPORTER_OTLP;
}

static inline bool otlp_sends_deltas(const struct otlp_settings *settings) {
    return settings->temporality != TEMPORALITY_CUMULATIVE;
}
