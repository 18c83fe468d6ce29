/* The built-in metrics. Each is declared once, in a metrics_*.def file, and its storage, its help
 * and its row in docs/metrics.md all come from there. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum metric_type { TYPE_COUNTER, TYPE_GAUGE, TYPE_HISTOGRAM, TYPE_SUMMARY };

/* The values are the protocol's. */
enum gauge_mode { GAUGE_LAST, GAUGE_SUM, GAUGE_MIN, GAUGE_MAX, GAUGE_PER_PRODUCER };

enum {
    METRIC_FED = 1,     /* producers register its series themselves, by its name */
    METRIC_LIMITED = 2, /* producers decide how many series it has, so --max-family-series applies */
    METRIC_BARE = 4,    /* its name takes no prefix */
    METRIC_OPTIONAL = 8 /* its losses show only once the part that counts them has started */
};

enum metric {
#define METRIC(id, ...) METRIC_##id,
#include "catalog/metrics_engine.def"

#include "catalog/metrics_health.def"

#include "catalog/metrics_gpu.def"

#include "catalog/metrics_proxy.def"

#include "catalog/metrics_daemon.def"
#undef METRIC
    METRIC_COUNT
};

struct bounds {
    const double *values;
    size_t count;
};

/* A larger sample could overflow a sum, which would then be lost for good. */
#define SAMPLE_MAX_MAGNITUDE 0x1p960

/* OpenMetrics's limit on all the names and values of an exemplar's labels. */
enum { EXEMPLAR_MAX_CODE_POINTS = 128 };

#define BOUNDS_OF(...) \
    { (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double) }

/* Whether they are finite and ascending. */
bool bounds_are_valid(struct bounds bounds);

struct metric_info {
    const char *section, *name, *labels, *help;
    enum metric_type type;
    unsigned flags;
    const struct bounds *bounds;
};

extern const struct metric_info CATALOG[METRIC_COUNT];

/* For a producer's histogram that names none. */
extern const struct bounds BOUNDS_DEFAULT;

/* What all the series of one name share, be it built in or a producer's own. */
struct family_spec {
    const char *name, *help;
    enum metric_type type;
    enum gauge_mode mode;
    bool builtin;
    enum metric metric; /* if it is built in */
};

struct family_spec builtin_spec(enum metric metric);

/* Whether the catalog gives the metric a label of this name. */
bool metric_has_label(enum metric metric, const char *name);

const char *metric_type_name(enum metric_type type);

/* Whether a series of this type may have a label of this name. */
bool metric_type_allows_label(enum metric_type type, const char *name);

/* The length of a counter's name without its _total. For any other, that of the whole name. */
size_t family_stem_length(const struct family_spec *spec);
