#include "store/losses.h"

#include "store/store.h"

const struct loss_info LOSSES[LOSS_COUNT] = {
#define LOSS(id, metric, reason, advice) [LOSS_##id] = {METRIC_##metric, reason, advice},
#include "store/losses.def"
};

void losses_register(struct store *store) {
    for (enum loss loss = LOSS_NONE + 1; loss < LOSS_COUNT; loss++)
        store->losses[loss] = store_builtin(store, LOSSES[loss].metric, NULL, &LOSSES[loss].reason);
}

void loss_count(struct store *store, enum loss loss, uint64_t count, const char *subject, const char *detail) {
    const struct loss_info *info = &LOSSES[loss];
    if (!count)
        return;
    store->losses[loss]->value += (double)count;
    if (!log_is_first(info->advice, subject))
        return;
    LOG(loss == LOSS_REMOVED ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARN, info->advice, LOG_TEXT("subject", subject),
        LOG_TEXT("detail", detail), LOG_TEXT("counted_in", CATALOG[info->metric].name),
        LOG_TEXT("reason", info->reason));
}
