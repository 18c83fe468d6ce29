/* The panels of top. Each turns part of a snapshot into lines of styled text. */
#pragma once

#include "cli/figures.h"

#include <stdbool.h>

struct panel_context {
    const json_t *snapshot;
    const json_t *model; /* may be NULL */
    int width;
    bool all_rows; /* or only the first few of a long list */
};

/* Returns NULL if there is nothing to show. */
typedef const char *panel(const struct panel_context *context);

/* Of one model. */
panel panel_latency;
panel panel_phases;
panel panel_load;
panel panel_speculation;
panel panel_lanes;
panel panel_kernels;

/* Of the daemon. */
panel panel_devices;
panel panel_producers;
panel panel_losses;
panel panel_series;
