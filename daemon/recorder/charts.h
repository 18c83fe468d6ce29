/* The last five minutes of the headline figures, sampled once a second, so that a chart starts full. */
#pragma once

#include "engine/model.h"

enum { CHART_SAMPLES = 300, CHART_MAX_MODELS = 64, CHART_QUANTILES = 3 };

enum chart_column {
    CHART_TOKEN_RATE,
    CHART_TTFT, /* the median, p90 and p99, like the next two */
    CHART_ITL = CHART_TTFT + CHART_QUANTILES,
    CHART_STEP = CHART_ITL + CHART_QUANTILES,
    CHART_RUNNING = CHART_STEP + CHART_QUANTILES,
    CHART_WAITING,
    CHART_KV_USAGE,
    CHART_JOULES_PER_TOKEN,
    CHART_PARTS, /* for each part, the mean time of a request */
    CHART_COLUMNS = CHART_PARTS + PART_COUNT
};

/* One model's samples. Sample n lies at n % CHART_SAMPLES, and NaN stands for "not measured". */
struct chart_track {
    uint64_t model_id;
    uint64_t first, last_live; /* its first sample, and the last for which it had a producer */
    double tokens;             /* generated up to the latest sample */
    uint64_t since_ns;         /* its model's, at that sample */
    float rows[CHART_SAMPLES][CHART_COLUMNS];
};

/* All zeros before the first sample. */
struct charts {
    uint64_t end; /* samples are numbered from 0, and this is the number that the next one will get */
    uint64_t times_ns[CHART_SAMPLES];
    float watts[CHART_SAMPLES];
    struct chart_track *tracks[CHART_MAX_MODELS]; /* NULL where free */
};

void charts_sample(struct charts *charts, const struct models *models, double gpu_watts, uint64_t now_ns);
void charts_free(struct charts *charts);

/* Fills the CHART_QUANTILES columns from `out` on. */
void charts_put_quantiles(float *out, const struct distribution *distribution);

static inline uint64_t charts_oldest(const struct charts *charts) {
    return charts->end > CHART_SAMPLES ? charts->end - CHART_SAMPLES : 0;
}
