#include "cli/results_reader.h"

#include "cli/figures.h"
#include "cli/styled.h"
#include "cli/subject.h"
#include "cli/tail_ranks.h"

#include <stdio.h>

/* Every row repeats its model's name, so a small file can ask for a report that no memory would hold. */
enum { MAX_MEASUREMENTS = 500000, MAX_NAME_BYTES = 64 << 20 };

/* What the daemon promises, and a little for rounding. */
#define QUANTILE_ERROR 0.006

double reader_figure(struct reader *reader, const char *name, const json_t *object, const char *key, double least,
                     bool needed) {
    const json_t *value = json_object_get(object, key);
    double number = number_at(object, key);
    if (number >= least || json_is_null(value) || (!value && !needed) || reader->error.size)
        return number;
    const char *fault = "not a number";
    if (!value)
        fault = "missing";
    else if (json_is_number(value))
        fault = "negative";
    buffer_printf(&reader->error, "in \"%s\", %s is %s", name, key, fault);
    return NAN;
}

const json_t *reader_spanned(const struct reader *reader, const json_t *object) {
    return reader->span ? json_at(object, reader->span) : object;
}

static void check_size(struct reader *reader, size_t count) {
    if (!reader->error.size && (count > MAX_MEASUREMENTS || reader->name_bytes > MAX_NAME_BYTES))
        buffer_printf(&reader->error, "it holds over %s measurements, or %s of their names",
                      figure_count(MAX_MEASUREMENTS), figure_bytes(MAX_NAME_BYTES));
}

struct subject *reader_add_subject(struct reader *reader, struct subject subject) {
    subject_clear_figures(&subject);
    struct subject *added = ARRAY_APPEND(struct subject, reader->results->subjects);
    *added = subject;
    check_size(reader, ARRAY_COUNT(struct subject, reader->results->subjects));
    return added;
}

static double suffixed(const json_t *figures, const char *stem, const char *suffix) {
    char key[32];
    snprintf(key, sizeof key, "%s%s", stem, suffix);
    return number_at(figures, key);
}

struct measurement *reader_add(struct reader *reader, struct subject *subject, struct measurement measurement,
                               const json_t *figures, const char *count_key, const char *suffix) {
    const char *name = measurement.name;
    double least_mean = subject->kind == SUBJECT_BENCHMARKS ? 0 : -INFINITY;
    struct sample *sample = &measurement.sample;
    sample->count = reader_figure(reader, name, figures, count_key, 0, true);
    sample->mean = reader_figure(reader, name, figures, textf("mean%s", suffix), least_mean, true);
    sample->stddev = reader_figure(reader, name, figures, textf("stddev%s", suffix), 0, true);
    measurement.whole = (struct outline){.sample = *sample,
                                         .p50 = suffixed(figures, "p50", suffix),
                                         .p90 = suffixed(figures, "p90", suffix),
                                         .p99 = suffixed(figures, "p99", suffix),
                                         .max = suffixed(figures, "max", suffix),
                                         .error = fmax(number_at(figures, "quantile_error_ratio"), QUANTILE_ERROR)};
    reader->name_bytes += strlen(name) + strlen(subject->title);
    check_size(reader, ++reader->results->measurement_count);
    if (reader->error.size)
        return NULL;
    struct measurement *added = ARRAY_APPEND(struct measurement, subject->measurements);
    *added = measurement;
    return added;
}

static void read_bins(struct buffer *bins, const json_t *buckets) {
    size_t i;
    const json_t *bucket;
    json_array_foreach(buckets, i, bucket) {
        struct bin bin = {json_number_value(json_array_get(bucket, 0)), json_number_value(json_array_get(bucket, 1))};
        if (bin.count > 0)
            *ARRAY_APPEND(struct bin, *bins) = bin;
    }
    bins_sort(bins);
}

void reader_add_distribution(struct reader *reader, struct subject *subject, struct measurement measurement,
                             const json_t *distribution, const char *suffix) {
    const json_t *figures = reader_spanned(reader, distribution);
    struct measurement *added = figures ? reader_add(reader, subject, measurement, figures, "count", suffix) : NULL;
    if (!added)
        return;
    added->recent_count = number_at(distribution, "last_60s.count");
    added->created = number_at(distribution, "created_unix_seconds");
    subject->is_recent |= added->recent_count > 0;
    read_bins(&added->bins, json_at(figures, "buckets"));
}
