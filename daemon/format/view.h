/* All that a format can see. It is read-only, and nothing in it leads to a producer's memory. */
#pragma once

#include "engine/engine.h"
#include "format/body.h"
#include "format/history_status.h"
#include "gpu/gpu.h"
#include "recorder/charts.h"
#include "recorder/recorder.h"

struct view {
    const struct store *store;
    const struct models *models;
    const struct recorder *recorder;
    const struct charts *charts;
    const struct gpu *gpu;                /* may be NULL */
    const struct history_status *history; /* likewise */
    const char *channel;
    uint64_t started_ns;
};
