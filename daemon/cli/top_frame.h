/* Puts top's panels together, in as many columns as fit. */
#pragma once

#include "cli/top_panels.h"

/* One line: `left`, and at the far edge as many of the NULL-ended `facts` as fit. */
const char *frame_bar(const char *left, const char *const *facts, int width);

/* Lines for what needs attention first, or nothing. */
const char *frame_alerts(const json_t *snapshot, int width);

enum frame_parts { FRAME_MODEL = 1, FRAME_DAEMON = 2 };
const char *frame_panels(const struct panel_context *context, enum frame_parts parts);
