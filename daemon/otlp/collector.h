/* Turns the store into points, one round after another. It remembers what it has said of a series where the
 * next round depends on that: of a gauge, so as to say when it has gone, and of whatever goes as deltas. */
#pragma once

#include "otlp/point.h"
#include "otlp/settings.h"
#include "store/cursor.h"

struct collector {
    const struct otlp_settings *settings;
    const struct store *store;
    struct reported *reported; /* by series */
    uint64_t round;
    bool has_last_round_arrived;
    /* The wall clock was found set back to this time, and no series up to this id starts after it. */
    uint64_t set_back_unix_ns, set_back_last_id;
    struct store_cursor cursor; /* open if it has a store */
    struct reported *unchecked; /* after the cursor's end: the next that may have gone */
};

/* What the store has now is taken to be an earlier run's, and to have been exported by it. */
void collector_start(struct collector *collector, const struct otlp_settings *settings, const struct store *store);
void collector_stop(struct collector *collector);

void collector_begin_round(struct collector *collector, bool has_last_round_arrived);

static inline bool collector_has_more(const struct collector *collector) {
    return collector->cursor.store || collector->unchecked;
}

typedef void point_taker(void *data, const struct point *point);

/* Looks at one more series, and passes on its point if it has one. */
void collector_step(struct collector *collector, point_taker *take, void *data);
