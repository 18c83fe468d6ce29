/* Top's tables of ranks: one for each group of the model in view. */
#pragma once

#include "cli/top_list.h"

bool model_has_ranks(const struct panel_context *context);

/* The groups with a rank that is blamed, has ended or straggles, and the rest. */
panel panel_troubled_groups;
panel panel_other_groups;
