/* Follows a GPU's spells of throttling, which come in flickers, so that each is told of once. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

/* All zeros outside a spell. */
struct throttle {
    unsigned reasons; /* NVML's bits, but for those that have been quiet for a while */
    uint64_t since_ns;
    uint64_t last_ns; /* when it was last seen throttled */
    uint64_t told_ns;
    uint64_t seen_ns[8]; /* by bit */
};

enum throttle_news { THROTTLE_NO_NEWS, THROTTLE_BEGAN, THROTTLE_GOES_ON, THROTTLE_IS_OVER };

/* `reasons` held at some time between the two. A new reason is a new beginning. After THROTTLE_IS_OVER the caller
 * clears the struct. */
enum throttle_news throttle_note(struct throttle *throttle, unsigned reasons, uint64_t from_ns, uint64_t to_ns);

/* That is how a GPU at full load is meant to run. */
bool throttle_is_power_cap_only(const struct throttle *throttle);

/* Appends words such as "heat and its power cap". */
void throttle_describe(unsigned reasons, struct buffer *out);
