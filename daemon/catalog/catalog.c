#include "catalog/catalog.h"

#include "base/labels.h"

#include <math.h>

const struct bounds BOUNDS_DEFAULT = BOUNDS_OF(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10);

static const struct bounds BOUNDS_NONE = {0};
static const struct bounds BOUNDS_FAST = BOUNDS_OF(1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01,
                                                   0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10);
static const struct bounds BOUNDS_TOKEN = BOUNDS_OF(0.001, 0.002, 0.004, 0.006, 0.008, 0.01, 0.015, 0.02, 0.025, 0.03,
                                                    0.04, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10);
static const struct bounds BOUNDS_REQUEST =
    BOUNDS_OF(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560);
static const struct bounds BOUNDS_TOKENS =
    BOUNDS_OF(1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5, 5e5, 1e6);
static const struct bounds BOUNDS_BATCH = BOUNDS_OF(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024);

#define METRIC(id, type, name, labels, bounds, flags, help)                                                          \
    [METRIC_##                                                                                                       \
        id] = {SECTION,         (flags)&METRIC_BARE ? (name) : "infermeter_" name, labels, help, TYPE_##type, flags, \
               &BOUNDS_##bounds},

const struct metric_info CATALOG[METRIC_COUNT] = {
#define SECTION "Engine"
#include "catalog/metrics_engine.def"
#undef SECTION
#define SECTION "Health and ranks"
#include "catalog/metrics_health.def"
#undef SECTION
#define SECTION "GPU"
#include "catalog/metrics_gpu.def"
#undef SECTION
#define SECTION "The proxy"
#include "catalog/metrics_proxy.def"
#undef SECTION
#define SECTION "The daemon"
#include "catalog/metrics_daemon.def"
};

const char *metric_type_name(enum metric_type type) {
    static const char *const NAMES[] = {"counter", "gauge", "histogram", "summary"};
    return NAMES[type];
}

bool bounds_are_valid(struct bounds bounds) {
    for (size_t i = 0; i < bounds.count; i++)
        if (!isfinite(bounds.values[i]) || (i && bounds.values[i] <= bounds.values[i - 1]))
            return false;
    return true;
}

struct family_spec builtin_spec(enum metric metric) {
    const struct metric_info *info = &CATALOG[metric];
    /* A gauge that producers feed says whether something works, so the worst answer wins. */
    return (struct family_spec){info->name, info->help, info->type, GAUGE_MIN, true, metric};
}

bool metric_has_label(enum metric metric, const char *name) {
    for (const char *names = CATALOG[metric].labels; *names;) {
        size_t length = strcspn(names, ",");
        if (length == strlen(name) && strncmp(names, name, length) == 0)
            return true;
        names += length + (names[length] == ',');
    }
    return false;
}

bool metric_type_allows_label(enum metric_type type, const char *name) {
    if (type == TYPE_HISTOGRAM && strcmp(name, "le") == 0)
        return false;
    if (type == TYPE_SUMMARY && strcmp(name, "quantile") == 0)
        return false;
    return *name && !label_name_is_internal(name);
}

size_t family_stem_length(const struct family_spec *spec) {
    size_t length = strlen(spec->name);
    size_t total = strlen("_total");
    bool suffixed = spec->type == TYPE_COUNTER && length > total && strcmp(spec->name + length - total, "_total") == 0;
    return suffixed ? length - total : length;
}
