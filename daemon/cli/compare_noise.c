#include "cli/compare_noise.h"

#include <math.h>

/* Fewer blocks would give no estimate worth having. */
enum { LEAST_BLOCKS = 6 };

struct scatter {
    double blocks;
    double count;
    double mean;
    double error; /* of that mean; NaN with too few blocks */
};

static struct scatter scatter_of(const struct buffer *block_sums) {
    struct scatter scatter = {0};
    double sum = 0;
    ARRAY_EACH(struct block_sum, block, *block_sums) {
        scatter.blocks += block->count > 0;
        scatter.count += block->count;
        sum += block->sum;
    }
    scatter.mean = sum / scatter.count;
    double squares = 0;
    ARRAY_EACH(struct block_sum, block, *block_sums)
        squares += pow(block->sum - scatter.mean * block->count, 2);
    scatter.error = sqrt(squares * scatter.blocks / (scatter.blocks - 1)) / scatter.count;
    if (scatter.blocks < LEAST_BLOCKS)
        scatter.error = NAN;
    return scatter;
}

static double error_of(struct sample sample) {
    return sample.stddev / sqrt(sample.count);
}

void noise_widen(const struct sheet *sheet, struct sample *samples, const struct buffer *block_sums) {
    if (!(samples[BEFORE].count >= 2 && samples[AFTER].count >= 2))
        return;
    for (enum side side = 0; side < SIDES; side++) {
        double least = sheet->drift * fabs(samples[side].mean) * sqrt(samples[side].count);
        if (samples[side].stddev < least)
            samples[side].stddev = least;
    }
    struct scatter scatter = scatter_of(block_sums);
    double error = scatter.error / scatter.mean * samples[BEFORE].mean;
    if (!(error > error_of(samples[BEFORE])))
        return;
    /* A shorter span averages less of it away. */
    double shortness = fmax(sheet->side[BEFORE].rate_seconds / sheet->side[AFTER].rate_seconds, 1);
    double errors[SIDES] = {error, fmax(error * sqrt(fmin(shortness, scatter.blocks)), error_of(samples[AFTER]))};
    /* Both sides rest on one estimate, so they share its degrees of freedom. */
    double count = (scatter.blocks + 1) / 2;
    for (enum side side = 0; side < SIDES; side++)
        samples[side] = (struct sample){count, samples[side].mean, errors[side] * sqrt(count)};
}

double noise_clustering(const struct buffer *block_sums) {
    struct scatter scatter = scatter_of(block_sums);
    return fmax(pow(scatter.error, 2) / (scatter.mean * (1 - scatter.mean) / scatter.count), 1);
}
