/* What `run` prints at the end. */
#pragma once

#include "cli/ownership.h"

/* The parts of a snapshot that it needs. */
#define SUMMARY_QUERY "section=daemon&section=models&section=producers&section=losses"

/* What the command's models did between two snapshots. `before` may be NULL. */
void summary_print(const json_t *before, const json_t *after, const struct ownership *ownership, double seconds);

/* For a command that made no segment. */
void summary_print_advice(const char *channel);
