#include "engine/models.h"

#include "engine/energy.h"
#include "engine/genai.h"
#include "engine/model_series.h"
#include "engine/scheduler.h"
#include "engine/speculation.h"
#include "engine/vllm.h"
#include "explain/finished.h"
#include "explain/recent.h"
#include "store/cursor.h"

/* However old, this many of the newest ended models stay, short of a limit. */
enum { ENDED_MODELS_KEPT = 32 };

struct models *models_new(const struct model_settings *settings, struct store *store) {
    struct models *models = alloc_zeroed(sizeof *models);
    *models = (struct models){.settings = settings, .store = store, .energy = energy_new()};
    models->finished = alloc_zeroed(sizeof *models->finished);
    return models;
}

static void free_model(struct model *model) {
    struct models *models = model->models;
    if (models->journal)
        models->journal->on_forgetting(models->journal, model);
    journal_clear_batches(&model->journal);
    energy_forget_model(model);
    ARRAY_EACH(struct series *, series, model->fixed)
        store_release(*series);
    buffer_free(&model->fixed);
    owner_forget(&model->owner);
    ended_remove(&models->ended, &model->ended);
    assert(models->all && models->by_id);
    HASH_DELETE(hh, models->all, model);
    HASH_DELETE(hh_by_id, models->by_id, model);
    for (size_t i = 0; i < METRIC_COUNT; i++)
        free(model->recent[i]);
    free(model->recent_verdicts);
    recent_parts_free(model->recent_parts);
    model_labels_drop(model->shared_labels);
    speculation_free(model);
    free(model->vllm);
    free(model->genai);
    free(model->labels);
    free(model);
}

void models_free(struct models *models) {
    while (models->all)
        free_model(models->all);
    energy_free(models->energy);
    finished_free(models->finished);
    free(models->finished);
    free(models->recent_transfers);
    free(models);
}

static bool is_overflow(const struct models *models, const char *labels) {
    bool says_so = false;
    for (struct label label; labels_next(&labels, &label);) {
        if (strcmp(label.name, "overflow") == 0 && strcmp(label.value, "true") == 0)
            says_so = true;
        else if (!labels_contain(store_labels(models->store), label))
            return false;
    }
    return says_so;
}

static struct model *find_model(struct models *models, struct labels *identity, struct buffer *key) {
    struct model *model;
    labels_drop_empty(identity);
    /* With the daemon's labels too, so that two models never come to the same series. */
    labels_add_packed(identity, store_labels(models->store));
    labels_pack(identity, key);
    HASH_FIND(hh, models->all, key->bytes, key->size, model);
    return model;
}

static struct model *add_model(struct models *models, const struct buffer *key) {
    struct model *model = alloc_zeroed(sizeof *model);
    model->models = models;
    model->id = ++models->last_id;
    model->labels = copy_bytes(key->bytes, key->size);
    model->shared_labels = model_labels_new(key->bytes, key->size);
    model->name = labels_find(model->labels, "model_name");
    model->since_ns = UINT64_MAX;
    model->owner.has_history = models->settings->has_history;
    if (models->settings->compat == COMPAT_VLLM)
        model->vllm = vllm_new();
    if (models->settings->has_genai)
        model->genai = alloc_zeroed(sizeof *model->genai);
    if (is_overflow(models, model->labels))
        models->overflow = model;
    HASH_ADD_KEYPTR(hh, models->all, model->labels, key->size, model);
    HASH_ADD(hh_by_id, models->by_id, id, sizeof model->id, model);
    return model;
}

static struct model *hold(struct model *model) {
    model->holds++;
    if (model->ended.state != NOT_ENDED) {
        ended_remove(&model->models->ended, &model->ended);
        owner_set_ended(&model->owner, false);
    }
    return model;
}

struct model *models_hold_saved(struct models *models, struct labels *identity) {
    struct buffer key = {0};
    struct model *model = find_model(models, identity, &key);
    if (!model)
        model = add_model(models, &key);
    buffer_free(&key);
    return hold(model);
}

static struct model *hold_overflow(struct models *models) {
    if (models->overflow)
        return hold(models->overflow);
    return models_hold_saved(models, &(struct labels){1, {{"overflow", "true"}}});
}

bool model_admit_backlog(struct model *model, uint64_t opened_ns) {
    if (model->since_ns != UINT64_MAX && !time_is_before(opened_ns, model->since_ns))
        return true;
    if (!model->has_gap)
        model->since_ns = opened_ns;
    return !model->has_gap;
}

void model_restart_rates(struct model *model, uint64_t now_ns) {
    static const enum metric RATES[] = {METRIC_GENERATED_TOKENS, METRIC_PROMPT_TOKENS, METRIC_WITHIN_SLO};
    for (size_t i = 0; i < COUNT_OF(RATES); i++)
        if (model->recent[RATES[i]])
            *model->recent[RATES[i]] = (struct window){0};
    model->since_ns = now_ns;
    model->has_gap = true;
}

/* Absent while all that are open began where we could not see it. */
static void refresh_oldest_open(struct model *model, uint64_t now_ns) {
    double oldest_seconds = NAN;
    uint64_t open = 0;
    for (const struct producer *producer = model->producers; producer; producer = producer->next) {
        open += producer->open_requests;
        if (producer->open_requests && producer->requests.oldest.id)
            oldest_seconds = fmax(oldest_seconds, seconds_since(producer->requests.oldest.arrived_ns, now_ns));
    }
    if (!open && model->producers)
        oldest_seconds = 0;
    gauge_set(model_series(model, METRIC_OLDEST_OPEN), round(oldest_seconds * 1000) / 1000);
}

void model_refresh(struct model *model, uint64_t now_ns) {
    scheduler_refresh(model, epoch_at(now_ns));
    if (model->outcomes[0])
        refresh_oldest_open(model, now_ns);
    if (model->vllm)
        vllm_refresh(model);
}

void model_release(struct model *model, struct end_time time) {
    struct models *models = model->models;
    if (--model->holds)
        return;
    models->releases++;
    model_refresh(model, monotonic_ns());
    /* These count against limits, and may be wanted under other definitions, so they end too. */
    speculation_release(model);
    if (model->vllm)
        vllm_release(model);
    if (model->genai)
        genai_release(model);
    if (model == models->overflow)
        return;
    /* One of a producer that recorded nothing about inference has nothing to be kept for. */
    if (!model->owner.series && !model->fixed.size && !energy_awaits(model)) {
        free_model(model);
        return;
    }
    ended_add(&models->ended, &model->ended, time);
    owner_set_ended(&model->owner, true);
}

/* Whether it is one of those that last as long as their model, with no limit of their own. */
static bool is_fixed(const struct family_spec *spec) {
    return spec->builtin && !(CATALOG[spec->metric].flags & METRIC_LIMITED);
}

bool models_serve(const struct models *models, const struct family_spec *spec) {
    if (spec->builtin)
        return model_metric_is_enabled(models->settings, spec->metric);
    if (genai_has_name(spec->name))
        return models->settings->has_genai;
    return models->settings->compat == COMPAT_VLLM || !vllm_has_name(spec->name);
}

void model_adopt(struct model *model, struct series *series) {
    const struct family_spec *spec = &series->family->spec;
    bool is_new = series->owner != &model->owner;
    owner_add(&model->owner, series);
    if (!spec->builtin || series->owner != &model->owner)
        return;
    if (is_fixed(spec) && is_new) {
        store_hold_again(series);
        model_fix(model, series);
    }
    if (is_fixed(spec) && (spec->metric == METRIC_REQUESTS || !*CATALOG[spec->metric].labels))
        model_show(model, spec->metric);
    speculation_resume(model, series);
    vllm_note_metric(model, spec);
}

static void fold_into(struct model *overflow, struct series *series) {
    enum metric metric = series->family->spec.metric;
    struct labels labels;
    const char *packed = series->labels;
    labels_clear(&labels);
    for (struct label label; labels_next(&packed, &label);)
        if (metric_has_label(metric, label.name))
            labels_add(&labels, label.name, label.value);
    labels_add_packed(&labels, overflow->labels);
    struct series *into = store_hold(series->family, &labels, *CATALOG[metric].bounds);
    series_fold(into, series);
    model_adopt(overflow, into);
    store_release(into);
}

/* What no scrape has seen of its fixed series goes to the overflow model's, and the store does the rest. */
static void forget(struct model *model, enum loss why, const char *setting) {
    struct model *overflow = NULL;
    loss_count(why, 1, setting, model->name);
    for (struct series *series = model->owner.series; series; series = series->next_owned) {
        const struct family_spec *spec = &series->family->spec;
        if (!is_fixed(spec) || !series_has_unseen(series))
            continue;
        if (!overflow)
            overflow = hold_overflow(model->models);
        fold_into(overflow, series);
    }
    free_model(model);
    if (overflow)
        model_release(overflow, end_time_now());
}

static struct model *model_in(struct ended *ended) {
    return ended ? CONTAINER_OF(ended, struct model, ended) : NULL;
}

static size_t places_taken(const struct models *models) {
    return HASH_COUNT(models->all) - (models->overflow != NULL);
}

void models_fold_surplus(struct models *models) {
    while (places_taken(models) > models->settings->max_models) {
        struct model *oldest = model_in(ended_oldest(&models->ended));
        for (struct series *series = oldest->owner.series; series; series = series->next_owned)
            series_mark_unseen(series);
        forget(oldest, LOSS_MODEL_DISPLACED, "--max-models");
    }
}

/* The model of this name and these labels, held; or NULL if live models leave no place for it. */
static struct model *hold_own(struct models *models, const char *name, const char *labels) {
    struct labels identity;
    struct buffer renamed = {0};
    struct buffer key = {0};
    labels_clear(&identity);
    if (*name)
        labels_add(&identity, "model_name", name);
    const char *clash = labels_add_outer(&identity, labels, store_labels(models->store), true, &renamed);
    struct model *model = find_model(models, &identity, &key);
    bool needs_place = !model && !is_overflow(models, key.bytes);
    if (needs_place && places_taken(models) >= models->settings->max_models && ended_oldest(&models->ended))
        forget(model_in(ended_oldest(&models->ended)), LOSS_MODEL_DISPLACED, "--max-models");
    if (!model && (!needs_place || places_taken(models) < models->settings->max_models))
        model = add_model(models, &key);
    loss_count(LOSS_LABEL_CLASH, model && clash, clash, NULL);
    buffer_free(&key);
    buffer_free(&renamed);
    return model ? hold(model) : NULL;
}

static void join(struct producer *producer, struct model *model, const char *name) {
    if (*name)
        model_show(model, METRIC_GENERATED_TOKENS);
    /* A young segment holds all that happened since it was opened. */
    uint64_t now_ns = monotonic_ns();
    bool is_young = !producer->was_known && !producer->looked_ns && now_ns - producer->opened_ns <= WINDOW_NS;
    if (!model->producers)
        model->journal.live_since_ns = is_young ? producer->opened_ns : now_ns;
    producer->model = model;
    DL_APPEND(model->producers, producer);
}

static void leave(struct producer *producer) {
    struct model *model = producer->model;
    scheduler_set(producer, &(struct scheduler_state){0}, 0);
    DL_DELETE(model->producers, producer);
    if (!model->producers) {
        model->journal.ended_ns = monotonic_ns();
        model->journal.live_ns += model->journal.ended_ns - model->journal.live_since_ns;
    }
    producer->model = NULL;
    model_release(model, end_time_now());
}

void models_attach(struct producer *producer, struct models *models, const char *name, const char *labels) {
    struct model *model = hold_own(models, name, labels);
    producer->lacks_own_model = !model;
    loss_count(LOSS_MODEL_LIMIT, !model, NULL, NULL);
    join(producer, model ? model : hold_overflow(models), name);
}

bool models_move_to_own(struct producer *producer, const char *name, const char *labels) {
    struct model *model = hold_own(producer->model->models, name, labels);
    if (!model)
        return false;
    leave(producer);
    join(producer, model, name);
    model_admit_backlog(model, monotonic_ns());
    energy_producer_moved(producer);
    producer->lacks_own_model = false;
    return true;
}

void models_detach(struct producer *producer) {
    energy_producer_gone(producer);
    leave(producer);
}

bool models_tidy(struct models *models, uint64_t now_ns) {
    uint64_t after_ns = store_get_settings(models->store)->forget_after_ns;
    finished_tidy(models->finished, now_ns);
    struct ended *due = ended_due(&models->ended, 1, ENDED_MODELS_KEPT, after_ns, now_ns);
    if (!due)
        return store_tidy(models->store, now_ns);
    forget(model_in(due), LOSS_MODEL_AGED, NULL);
    return true;
}

bool models_free_memory(struct models *models) {
    if (store_has_doomed(models->store)) {
        store_forget_doomed(models->store);
        return true;
    }
    if (!store_is_short_of_memory(models->store))
        return false;
    struct ended *oldest = ended_oldest(&models->ended);
    if (store_forget_oldest_histogram(models->store, oldest))
        return true;
    if (!oldest)
        return store_coarsen(models->store);
    forget(model_in(oldest), LOSS_MODEL_DISPLACED, "--max-quantile-memory");
    return true;
}
