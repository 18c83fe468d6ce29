#include "catalog/loss.h"

#include <stdatomic.h>

const struct loss_info LOSSES[LOSS_COUNT] = {
#define LOSS(id, metric, reason, level, advice) [LOSS_##id] = {METRIC_##metric, LOG_LEVEL_##level, reason, advice},
#include "catalog/losses.def"
};

/* Each stands alone, so no access needs an order. */
static _Atomic uint64_t untaken[LOSS_COUNT];

void loss_count_again(enum loss loss, uint64_t count) {
    atomic_fetch_add_explicit(&untaken[loss], count, memory_order_relaxed);
}

void loss_count(enum loss loss, uint64_t count, const char *subject, const char *detail) {
    const struct loss_info *info = &LOSSES[loss];
    if (!count)
        return;
    loss_count_again(loss, count);
    bool is_of_export = info->metric == METRIC_OTLP_POINTS_LOST || info->metric == METRIC_OTLP_SPANS_LOST;
    LOG_ONCE(subject, info->level, info->advice, LOG_TEXT("subject", subject), LOG_TEXT("detail", detail),
             LOG_TEXT("counted_in", CATALOG[info->metric].name), LOG_TEXT("reason", info->reason),
             is_of_export ? LOG_ABOUT_EXPORT : LOG_TEXT(NULL, NULL));
}

uint64_t loss_take(enum loss loss) {
    if (!atomic_load_explicit(&untaken[loss], memory_order_relaxed))
        return 0;
    return atomic_exchange_explicit(&untaken[loss], 0, memory_order_relaxed);
}
