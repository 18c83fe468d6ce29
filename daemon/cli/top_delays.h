/* Top's panel of what held requests up: preemptions, transfers, waits for a CPU and pauses. */
#pragma once

#include "cli/top_list.h"

panel panel_delays;
