#include "otlp/settings.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/version.h"
#include "otlp/headers.h"
#include "otlp/libcurl.h"
#include "otlp/pairs.h"

#include <limits.h>
#include <unistd.h>

enum { MOST_MS = INT32_MAX, PEM_MAX_BYTES = 4 << 20 };

static const char *const SIGNAL_PREFIXES[SIGNAL_COUNT] = {"OTEL_EXPORTER_OTLP_METRICS_", "OTEL_EXPORTER_OTLP_TRACES_"};
static const char *const SIGNAL_PATHS[SIGNAL_COUNT] = {"v1/metrics", "v1/traces"};
#define GENERAL_PREFIX "OTEL_EXPORTER_OTLP_"

const char *otlp_parse_share(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    double ratio;
    const char *rest = quantity_read_number(text, &ratio);
    if (rest && strcmp(rest, "%") == 0)
        ratio /= 100;
    else if (rest && *rest)
        rest = NULL;
    if (!rest || ratio > 1)
        return "a number from 0 to 1";
    *(struct share *)field = (struct share){ratio, true};
    return NULL;
}

const char *otlp_parse_name(const struct option_spec *spec, const char *text, void *field) {
    return text_is_utf8(text) ? option_text(spec, text, field) : "text in UTF-8";
}

/* Each of these leaves its field as it was if the text is bad. */

static const char *parse_choice(const struct option_spec *spec, const char *text, void *field) {
    int index;
    const char *takes = option_choice(spec, text, &index);
    if (!takes)
        *(int *)field = index;
    return takes;
}

static const char *parse_number(const char *text, uint64_t least, uint64_t *field, const char *takes) {
    uint64_t number;
    if (!quantity_parse_count(text, &number) || number < least || number > INT32_MAX)
        return takes;
    *field = number;
    return NULL;
}

static const char *parse_positive(const struct option_spec *spec, const char *text, void *field) {
    return parse_number(text, 1, field, spec->argument);
}

static const char *parse_delay(const struct option_spec *spec, const char *text, void *field) {
    return parse_number(text, 0, field, spec->argument);
}

/* 0 means no limit. */
static const char *parse_timeout(const struct option_spec *spec, const char *text, void *field) {
    const char *takes = parse_delay(spec, text, field);
    if (!*(uint64_t *)field)
        *(uint64_t *)field = MOST_MS;
    return takes;
}

static const char *parse_headers(const struct option_spec *spec, const char *text, void *field) {
    struct buffer packed = {0};
    const char *problem = headers_parse_list(text, &packed);
    buffer_free(&packed);
    return problem ? problem : option_text(spec, text, field);
}

static const char *parse_attributes(const struct option_spec *spec, const char *text, void *field) {
    struct buffer packed = {0};
    bool is_valid = pairs_parse(text, &packed);
    buffer_free(&packed);
    return is_valid ? option_text(spec, text, field) : spec->argument;
}

static const char *parse_pem(const struct option_spec *spec, const char *text, void *field) {
    struct buffer pem = {0};
    bool is_pem = file_read_regular(text, PEM_MAX_BYTES, &pem) == 0 && strstr(buffer_text(&pem), "-----BEGIN ");
    buffer_free(&pem);
    return is_pem ? option_text(spec, text, field) : spec->argument;
}

#define MILLISECONDS "a whole number of milliseconds"
#define PEM_FILE "the name of a PEM file that the daemon can read"

/* Each of these follows a prefix: the general one, or a signal's own, which wins. */
static const struct option_spec ROUTE_VARIABLES[] = {
#define AT(field) .offset = offsetof(struct otlp_route, field)
    {"PROTOCOL", "http/protobuf", parse_choice, AT(protocol)},
    {"HEADERS", NULL, parse_headers, AT(headers)},
    {"COMPRESSION", "none|gzip", parse_choice, AT(compression)},
    {"TIMEOUT", MILLISECONDS, parse_timeout, AT(attempt_ms)},
    {"CERTIFICATE", PEM_FILE, parse_pem, AT(certificate)},
    {"CLIENT_CERTIFICATE", PEM_FILE, parse_pem, AT(client_certificate)},
    {"CLIENT_KEY", PEM_FILE, parse_pem, AT(client_key)},
#undef AT
};

static const struct option_spec VARIABLES[] = {
#define AT(field) .offset = offsetof(struct otlp_settings, field)
    {"METRICS_EXPORTER", "otlp|none", parse_choice, AT(routes[SIGNAL_METRICS].exporter)},
    {"METRIC_EXPORT_INTERVAL", MILLISECONDS ", from 1", parse_positive, AT(routes[SIGNAL_METRICS].period_ms)},
    {"METRIC_EXPORT_TIMEOUT", MILLISECONDS, parse_timeout, AT(routes[SIGNAL_METRICS].export_ms)},
    {"METRICS_EXEMPLAR_FILTER", "always_on|always_off|trace_based", parse_choice, AT(exemplars)},
    {"EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "cumulative|delta|lowmemory", parse_choice, AT(temporality)},
    {"EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION",
     "explicit_bucket_histogram|base2_exponential_bucket_histogram", parse_choice, AT(aggregation)},
    {"TRACES_EXPORTER", "otlp|none", parse_choice, AT(routes[SIGNAL_TRACES].exporter)},
    {"BSP_SCHEDULE_DELAY", MILLISECONDS, parse_delay, AT(routes[SIGNAL_TRACES].period_ms)},
    {"BSP_EXPORT_TIMEOUT", MILLISECONDS, parse_timeout, AT(routes[SIGNAL_TRACES].export_ms)},
    {"BSP_MAX_QUEUE_SIZE", "a whole number from 1", parse_positive, AT(max_queued_spans)},
    {"BSP_MAX_EXPORT_BATCH_SIZE", "a whole number from 1", parse_positive, AT(max_batch_spans)},
#undef AT
};

/* Its text, or NULL if it is unset or empty. */
static const char *find_variable(struct otlp_settings *settings, const char *prefix, const char *name) {
    char whole[128];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    return options_find_variable(&settings->borrowed, whole);
}

static void read_variable(struct otlp_settings *settings, const char *prefix, const struct option_spec *spec,
                          void *into) {
    const char *text = find_variable(settings, prefix, spec->name);
    const char *takes = text ? spec->parse(spec, text, (char *)into + spec->offset) : NULL;
    if (!takes)
        return;
    struct buffer *warnings = &settings->warnings;
    buffer_printf(warnings, "%s%s is ignored: ", prefix, spec->name);
    if (spec->parse == parse_headers) {
        buffer_add_text(warnings, takes);
    } else if (spec->parse == parse_pem) {
        /* It may be the key itself, in place of its file's name. */
        buffer_printf(warnings, "it takes %s", takes);
    } else {
        buffer_printf(warnings, "it takes %s, not ", takes);
        text_add_quoted(warnings, text);
    }
    buffer_add_char(warnings, '\0');
}

static void read_one(struct otlp_settings *settings, const char *name, const char *takes, option_parser *parse,
                     void *field) {
    read_variable(settings, "OTEL_", &(struct option_spec){.name = name, .argument = takes, .parse = parse}, field);
}

static void read_route(struct otlp_settings *settings, const char *prefix, struct otlp_route *route) {
    for (size_t i = 0; i < COUNT_OF(ROUTE_VARIABLES); i++)
        read_variable(settings, prefix, &ROUTE_VARIABLES[i], route);
}

static void read_signals(struct otlp_settings *settings) {
    struct otlp_route general = {.attempt_ms = 10000, .export_ms = 30000};
    read_route(settings, GENERAL_PREFIX, &general);
    for (enum otlp_signal signal = 0; signal < SIGNAL_COUNT; signal++) {
        settings->routes[signal] = general;
        read_route(settings, SIGNAL_PREFIXES[signal], &settings->routes[signal]);
    }
    settings->routes[SIGNAL_METRICS].period_ms = 60000;
    settings->routes[SIGNAL_TRACES].period_ms = 5000;
    settings->aggregation = AGGREGATION_UNSET;
    /* Not the standard 2,048, since one pass over a backlog may end thousands of requests. */
    settings->max_queued_spans = 40000;
    settings->max_batch_spans = 512;
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++)
        read_variable(settings, "OTEL_", &VARIABLES[i], settings);
}

static void read_sampler(struct otlp_settings *settings) {
    enum { PARENT_ON, PARENT_OFF, PARENT_RATIO, ON, OFF, RATIO };
    int sampler = PARENT_ON;
    struct share share = settings->given_share;
    if (!share.is_set) {
        read_one(settings, "TRACES_SAMPLER",
                 "parentbased_always_on|parentbased_always_off|parentbased_traceidratio|always_on|always_off|"
                 "traceidratio",
                 parse_choice, &sampler);
        share.ratio = sampler == PARENT_OFF ? 0 : 1;
        settings->follows_callers = sampler <= PARENT_RATIO;
    }
    if (sampler == PARENT_RATIO || sampler == RATIO)
        read_one(settings, "TRACES_SAMPLER_ARG", NULL, otlp_parse_share, &share);
    if (sampler == OFF)
        settings->routes[SIGNAL_TRACES].exporter = EXPORTER_NONE;
    settings->share = share.ratio;
}

static void read_resource(struct otlp_settings *settings, const char *channel) {
    const char *name = NULL;
    const char *attributes = NULL;
    read_one(settings, "SERVICE_NAME", NULL, otlp_parse_name, &name);
    read_one(settings, "RESOURCE_ATTRIBUTES", "NAME=VALUE,NAME=VALUE in percent-encoded UTF-8", parse_attributes,
             &attributes);
    struct buffer *resource = &settings->resource;
    if (attributes)
        pairs_parse(attributes, resource);
    if (name)
        pairs_set(resource, "service.name", name);

    char host[HOST_NAME_MAX + 1] = "";
    struct buffer instance = {0};
    gethostname(host, sizeof host - 1);
    text_add_utf8(&instance, host);
    pairs_set_default(resource, "host.name", buffer_text(&instance));
    buffer_printf(&instance, "/%s", channel);
    pairs_set_default(resource, "service.name", "infermeter");
    pairs_set_default(resource, "service.instance.id", buffer_text(&instance));
    pairs_set_default(resource, "telemetry.sdk.name", "infermeter");
    pairs_set_default(resource, "telemetry.sdk.version", INFERMETER_VERSION);
    buffer_free(&instance);
}

/* The variables' endpoint is then the engine's, and so are their keys. */
static void drop_headers_for_other_host(struct otlp_settings *settings, enum otlp_signal signal, const char *theirs) {
    struct otlp_route *route = &settings->routes[signal];
    if (!route->headers || !theirs || endpoint_is_on_host_of(&route->endpoint, theirs))
        return;
    route->headers = NULL;
    buffer_printf(&settings->warnings,
                  "the OTEL_ variables' headers are not sent to %s, since their endpoint is on another host: use "
                  "--otlp-headers-file%c",
                  route->endpoint.shown, '\0');
}

/* Unlike any other bad variable, this one stops the start: ignoring it would send the headers somewhere else. */
static bool find_endpoint(struct otlp_settings *settings, enum otlp_signal signal, struct buffer *error) {
    const char *own = find_variable(settings, SIGNAL_PREFIXES[signal], "ENDPOINT");
    const char *general = find_variable(settings, GENERAL_PREFIX, "ENDPOINT");
    bool is_own = own && !settings->endpoint;
    const char *text = settings->endpoint ? settings->endpoint : own ? own : general;
    const char *takes = endpoint_parse(text ? text : "http://localhost:4318", is_own ? NULL : SIGNAL_PATHS[signal],
                                       &settings->routes[signal].endpoint);
    if (!takes && settings->endpoint)
        drop_headers_for_other_host(settings, signal, own ? own : general);
    if (!takes)
        return true;
    const char *ours = options_find_variable(&settings->borrowed, "INFERMETER_OTLP_ENDPOINT");
    if (settings->endpoint && ours && strcmp(ours, settings->endpoint) == 0)
        buffer_printf(error, "INFERMETER_OTLP_ENDPOINT takes %s, not ", takes);
    else if (settings->endpoint)
        buffer_printf(error, "--otlp-endpoint takes %s, not ", takes);
    else
        buffer_printf(error, "%sENDPOINT takes %s, not ", is_own ? SIGNAL_PREFIXES[signal] : GENERAL_PREFIX, takes);
    endpoint_add_quoted(error, text);
    return false;
}

bool otlp_settings_complete(struct otlp_settings *settings, const char *channel, struct buffer *error) {
    int is_disabled = false;
    settings->is_on |= settings->endpoint != NULL;
    if (settings->is_on)
        read_one(settings, "SDK_DISABLED", "false|true", parse_choice, &is_disabled);
    if (is_disabled)
        buffer_printf(&settings->warnings, "nothing is exported, since OTEL_SDK_DISABLED is true%c", '\0');
    settings->is_on &= !is_disabled;
    if (!settings->is_on)
        return true;
    if (!libcurl_load(error))
        return false;
    read_signals(settings);
    read_sampler(settings);
    read_resource(settings, channel);
    for (enum otlp_signal signal = 0; signal < SIGNAL_COUNT; signal++)
        if (otlp_exports(settings, signal) && !find_endpoint(settings, signal, error))
            return false;
    return true;
}

void otlp_settings_free(struct otlp_settings *settings) {
    for (enum otlp_signal signal = 0; signal < SIGNAL_COUNT; signal++)
        endpoint_free(&settings->routes[signal].endpoint);
    buffer_free(&settings->resource);
    buffer_free(&settings->warnings);
    options_free(&settings->borrowed);
}
