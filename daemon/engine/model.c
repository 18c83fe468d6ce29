#include "engine/model.h"

const char *const VERDICT_NAMES[VERDICT_COUNT] = {"met", "missed", "not_judged"};

const struct model *model_by_id(const struct models *models, uint64_t id) {
    const struct model *model;
    HASH_FIND(hh_by_id, models->by_id, &id, sizeof id, model);
    return model;
}

const struct model *model_after(const struct models *models, uint64_t id) {
    const struct model *model = model_by_id(models, id);
    if (!model)
        model = models->all;
    while (model && model->id <= id)
        model = model->hh.next;
    return model;
}

double model_recent(const struct model *model, enum metric metric, uint64_t now_ns) {
    return model->recent[metric] ? window_sum(model->recent[metric], epoch_at(now_ns)) : 0;
}

double model_rate(const struct model *model, enum metric metric, uint64_t now_ns) {
    double amount = model_recent(model, metric, now_ns);
    return amount > 0 ? ratio(amount, window_seconds(now_ns, model->since_ns)) : 0;
}
