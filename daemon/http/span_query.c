#include "http/span_query.h"

#include "base/quantity.h"
#include "http/query.h"

#include <math.h>

static const char *parse_points(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    uint64_t *points = field;
    return quantity_parse_count(text, points) && *points <= MOST_CHART_POINTS ? NULL : "a whole number from 0 to 1000";
}

bool span_query_read(struct parameters *parameters, struct span_query *query) {
    double from_seconds;
    double to_seconds;
    if (!parameters_read_span(parameters, &from_seconds, &to_seconds) ||
        !parameters_read(parameters, "points", "0", parse_points, &query->points) ||
        !parameters_read(parameters, "buckets", "false", option_switch, &query->with_buckets) ||
        !parameters_read(parameters, "whole_slices", "false", option_switch, &query->only_whole_slices))
        return false;
    query->from_ms = llround(from_seconds * 1000);
    query->to_ms = isinf(to_seconds) ? INT64_MAX : llround(to_seconds * 1000);
    query_values(parameters->query, "model", &query->models.patterns);
    return true;
}
