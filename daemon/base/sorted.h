/* An array of uint64_t as a set. */
#pragma once

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>

void sorted_arrange(struct buffer *numbers);

/* These two take one that is sorted. */
size_t sorted_count_below(const struct buffer *numbers, uint64_t limit);
bool sorted_contains(const struct buffer *numbers, uint64_t number);
