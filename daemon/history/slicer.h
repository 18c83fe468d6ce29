/* Cutting time into slices on the loop, and taking each model's figures for them. */
#pragma once

#include "engine/model.h"
#include "history/parcel.h"

struct slicer {
    struct parcel *open; /* NULL while it would be empty */
    bool has_activity;   /* it holds more than that its models were there, and idle */
    size_t most_bytes;   /* of one slice */

    /* The last cut: on our clock, on the wall clock, and as it was labelled. */
    uint64_t cut_ns;
    int64_t cut_wall_ms, end_ms;

    /* A cut that is under way. */
    bool is_cutting, is_on_the_second;
    int64_t start_ms;
    uint64_t last_model_id;
};

void slicer_start(struct slicer *slicer, size_t most_bytes);

/* Puts what a model has counted since the last time into the open slice. */
void slicer_take(struct slicer *slicer, struct model *model);

/* `is_on_the_second` has it labelled with the whole second, unless it is far from one. */
void slicer_begin_cut(struct slicer *slicer, bool is_on_the_second);

/* Works until about then, and returns whether the cut has finished. */
bool slicer_cut_some(struct slicer *slicer, struct models *models, uint64_t until_ns);

/* The slice of a cut that has finished, or NULL if it is empty. */
struct parcel *slicer_finish_cut(struct slicer *slicer, bool *has_activity);
