/* The breakdowns of speculative decoding. */
#pragma once

#include "engine/producer.h"

enum { CONFIDENCE_BINS = 10 };

/* Upper edges of the drafter's top log-probability, inclusive. */
extern const double CONFIDENCE_EDGES[CONFIDENCE_BINS];

/* A series is NULL until the first verify that needs it. */
struct speculation {
    struct verify_cell {
        uint64_t verifies;        /* kept here too, since at a limit the series may be the overflow, or be forgotten */
        struct series *series;    /* NULL too while the model has ended */
    } * by_width[MAX_DRAFTS + 1]; /* [drafted][accepted] */
    struct series *at_depth[MAX_DRAFTS + 1]; /* from 1 to depths_shown */
    uint32_t depths_shown;
    struct series *by_confidence[CONFIDENCE_BINS][2]; /* [bin][accepted] */
};

void speculation_verify(struct producer *producer, uint32_t drafted, uint32_t accepted, uint32_t times);
void speculation_draft(struct model *model, double logprob, bool accepted);

/* Takes up a built-in series that an earlier run left, if it is one of the breakdowns. */
void speculation_resume(struct model *model, const struct series *series);

/* Lets go of the matrix's series, when the model ends. */
void speculation_release(struct model *model);

void speculation_free(struct model *model);
