/* Finding who took most of a part's time, without visiting every step or pause. A few points are spread
 * evenly over the part's running total, and each votes for the owner of the item that it falls in. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Two fields of an array's first item, and the array's shape. */
struct ballot {
    const double *total; /* through the end of the item */
    const uint16_t *owner;
    size_t item_bytes, count;
};

/* The owner of most of what lies between two values of the total. `count` must not be 0. */
uint16_t vote(struct ballot ballot, double from_total, double to_total);
