/* The rows of one pair, as they are being made. */
#pragma once

#include "cli/comparison.h"

#define NAME_THROUGHPUT "tokens/s"

/* A rate over a shorter time says little. */
enum { LEAST_RATE_SECONDS = 2 };

struct sheet {
    const struct arguments *arguments;
    enum results_kind kind;
    const struct pair *pair;
    const struct subject *side; /* the pair's two. One that is absent has measured nothing */
    double alpha;               /* the chance of a false alarm that each row is allowed */
    double drift;               /* the share by which a mean differs from run to run */
    struct buffer rows;
    struct buffer notes;
    /* What the rows so far have shown. */
    bool has_more_failures;
    enum steps { STEPS_NOT_REPORTED, STEPS_UNLIKE, STEPS_SAME, STEPS_FASTER, STEPS_SLOWER } steps;
};

/* Gives a row its verdict, from its values and its test, and adds it. It stays where it is until the next is added. */
struct row *sheet_add(struct sheet *sheet, struct row row, double alpha);

/* Welch's test, turned so that a speed-up above 1 is good. */
struct significance sheet_test_means(const struct sheet *sheet, enum goal goal, const struct sample *samples);

void rows_add_throughput(struct sheet *sheet);
void rows_add_failures(struct sheet *sheet);
void rows_add_equal_batches(struct sheet *sheet);
/* Those that are better one way, or else those that are not. */
void rows_add_measurements(struct sheet *sheet, bool with_goal);
void rows_add_efficiency(struct sheet *sheet);

/* Changes the verdicts that the load accounts for. */
void rows_allow_for_load(struct sheet *sheet);
