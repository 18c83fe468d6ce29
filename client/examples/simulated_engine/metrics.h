/* This process's handle, and all that it registers. */
#pragma once

#include <infermeter.h>
#include <infermeter/step.h>

struct metrics {
    infermeter *handle;
    infermeter_phase_id schedule;
    infermeter_phase_id prefill;
    infermeter_phase_id draft;
    infermeter_phase_id verify;
    infermeter_phase_id sample;
    infermeter_pause_id load_weights;
    infermeter_pause_id gc;
    infermeter_lane_id prefill_lane;
    infermeter_lane_id decode_lane;
    infermeter_counter_id all_accepted;
    infermeter_counter_id some_rejected;
    infermeter_counter_id rejected_requests;
};

extern struct metrics metrics;

/* `labels` are keys and values in turn, then NULL. */
void metrics_open(const char *model, const char *const *labels);

static inline uint64_t metrics_now(void) {
    return infermeter_now(metrics.handle);
}
