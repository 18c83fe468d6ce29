/* What all feeds share. */
#pragma once

#include "engine/engine.h"
#include "recorder/recorder.h"

struct consumers {
    struct models *models;
    struct recorder *recorder;
    uint64_t log_rate;
    struct series *records;
    /* Told when a producer has "stalled", "starved", "died" or "requested" a dump. May be NULL. */
    void (*on_incident)(void *data, const struct producer *producer, const char *reason);
    void *incident_data;
};

static inline void consumers_report(const struct consumers *consumers, const struct producer *producer,
                                    const char *reason) {
    if (consumers->on_incident)
        consumers->on_incident(consumers->incident_data, producer, reason);
}

/* Judges an engine's health, reports it if it has fallen sick, and explains its requests that have closed. */
void consumers_judge(const struct consumers *consumers, struct engine *engine);
