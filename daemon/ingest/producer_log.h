/* Producers' logged events, on their way into the daemon's logs and the flight recorder. */
#pragma once

#include "engine/producer.h"
#include "recorder/recorder.h"

/* One producer's. */
struct producer_log {
    const struct producer *producer;
    struct recorder *recorder;
    const struct recorded_name *name;
    double rate; /* events a second */
    double allowance;
    uint64_t allowance_ns; /* when that was worked out; 0 before the first event */
};

/* Takes an EVENT_LOG. Returns LOSS_NONE, or why it was not logged. */
enum loss producer_log_write(struct producer_log *log, const struct event *event);
