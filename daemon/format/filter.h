/* Choosing part of an export by name. */
#pragma once

#include "store/cursor.h"

/* Patterns, each with its NUL. One that ends in '*' matches every name that starts with the rest.
 * With no patterns at all, everything matches. */
struct filter {
    struct buffer patterns;
};

/* For a body, which outlasts the request that asked for it. */
struct filter filter_copy(const struct filter *filter);
void filter_free(struct filter *filter);

/* NULL, for something with no name, matches no pattern. */
bool filter_matches(const struct filter *filter, const char *name);

/* Moves a cursor on to the next family, whose series it passes over unless that matches. Returns
 * false at the end. */
bool filter_next_family(const struct filter *filter, struct store_cursor *cursor);
