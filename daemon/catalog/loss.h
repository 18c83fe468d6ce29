/* Everything that the daemon drops, refuses, repairs or forgets has a cause in losses.def. It is
 * counted by that cause, and logged the first time. Any thread may count. */
#pragma once

#include "base/log.h"
#include "catalog/catalog.h"

enum loss {
    LOSS_NONE,
#define LOSS(id, ...) LOSS_##id,
#include "catalog/losses.def"
#undef LOSS
    LOSS_COUNT
};

struct loss_info {
    enum metric metric;
    enum log_level level;
    const char *reason, *advice;
};

extern const struct loss_info LOSSES[LOSS_COUNT];

/* `subject` names the series, segment or producer at fault, and `detail` adds to the log line. Both
 * may be NULL. */
void loss_count(enum loss loss, uint64_t count, const char *subject, const char *detail);

/* For a caller on a hot path, which knows that it has had this loss logged before. */
void loss_count_again(enum loss loss, uint64_t count);

/* What has been counted since the last call. The store adds that to the cause's series. */
uint64_t loss_take(enum loss loss);
