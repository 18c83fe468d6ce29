/* The panels of top. Each turns part of a snapshot into lines of styled text. */
#pragma once

#include "cli/top_list.h"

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
