#include "explain/endings.h"

const char *const OUTCOME_NAMES[OUTCOME_COUNT] = {"completed", "length", "cancelled", "timeout", "error", "abandoned"};
static const char *const ENDING_NAMES[ENDING_COUNT - OUTCOME_COUNT] = {"sent", "open"};

const char *request_ending_name(unsigned ending) {
    return ending < OUTCOME_COUNT ? OUTCOME_NAMES[ending] : ENDING_NAMES[ending - OUTCOME_COUNT];
}
