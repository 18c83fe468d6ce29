/* How a request can end, by name. */
#pragma once

#include "event/event.h"

/* Outcomes beyond those that are counted. */
enum { ENDING_SENT = OUTCOME_COUNT, ENDING_OPEN, ENDING_COUNT };

extern const char *const OUTCOME_NAMES[OUTCOME_COUNT];

/* An outcome's name, or "sent" or "open". */
const char *request_ending_name(unsigned ending);
