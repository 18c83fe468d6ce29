#include "history/slicer.h"

#include "store/store.h"

/* A tick that is later than this is labelled as it was, and a wall clock that differs by more has been set. */
enum { ROUNDED_MS = 50, CLOCK_STEP_MS = 100 };
/* A model's energy is shared out some time after it has ended. */
#define AFTERMATH_NS (60 * NS_PER_SECOND)

/* One model's figures, as they are taken. */
struct taking {
    struct slicer *slicer;
    const struct model *model;
    bool has_begun, is_refused;
    double rated[RATED_KINDS];
};

void slicer_start(struct slicer *slicer, size_t most_bytes) {
    *slicer = (struct slicer){.most_bytes = most_bytes, .cut_ns = monotonic_ns(), .cut_wall_ms = unix_ms()};
    slicer->end_ms = slicer->cut_wall_ms;
}

static void add(struct taking *taking, enum figure_kind kind, const char *label, struct distribution value) {
    struct slicer *slicer = taking->slicer;
    if (!value.moments.count && !(value.moments.sum > 0))
        return;
    if (!slicer->open)
        slicer->open = parcel_new();
    if (slicer->open->bytes > slicer->most_bytes) {
        taking->is_refused = true;
        distribution_free(&value);
        return;
    }
    if (!taking->has_begun)
        parcel_add_model(slicer->open, taking->model->labels, taking->model->is_proxied);
    taking->has_begun = true;
    slicer->has_activity |= kind != FIGURE_LIVE_SECONDS && kind != FIGURE_KV_USAGE && value.moments.sum != 0;
    figure_add_to_rated(taking->rated, kind, label, value.moments.sum);
    parcel_add_figure(slicer->open, kind, label, value);
}

static void add_sum(struct taking *taking, enum figure_kind kind, const char *label, double sum) {
    add(taking, kind, label, (struct distribution){.moments.sum = sum});
}

static void add_gauge(struct taking *taking, enum figure_kind kind, double value) {
    if (!isnan(value))
        add(taking, kind, "", (struct distribution){.moments = moments_of(value)});
}

static void take_series(struct taking *taking, struct series *series) {
    const struct family_spec *spec = &series->family->spec;
    if (!spec->builtin || spec->type == TYPE_GAUGE)
        return;
    struct distribution fresh = series_take_fresh(series);
    bool has_news = fresh.moments.count || fresh.moments.sum > 0;
    enum figure_kind kind = has_news ? figure_of_metric(spec->metric) : FIGURE_KINDS;
    if (kind == FIGURE_KINDS) {
        distribution_free(&fresh);
        return;
    }
    const char *label = labels_find(series->labels, CATALOG[spec->metric].labels);
    add(taking, kind, label ? label : "", fresh);
}

static void take_batches(struct taking *taking, struct model_journal *journal) {
    struct buffer name = {0};
    for (const struct batch_class *batch = journal->batches; batch; batch = batch->hh.next) {
        name.size = 0;
        journal_name_class(batch, &name);
        add(taking, FIGURE_BY_BATCH, buffer_text(&name), figure_of_batch_class(batch));
    }
    buffer_free(&name);
    journal_clear_batches(journal);
}

static void take_presence(struct taking *taking, struct model *model) {
    struct model_journal *journal = &model->journal;
    const struct scheduler_state *state = &model->scheduler;
    uint64_t now_ns = monotonic_ns();
    double live_ns = (double)journal->live_ns + (model->producers ? time_between(journal->live_since_ns, now_ns) : 0);
    add_sum(taking, FIGURE_LIVE_SECONDS, "", live_ns / 1e9);
    journal->live_ns = 0;
    journal->live_since_ns = now_ns;
    /* Or the means would lean towards the times at which somebody was asking. */
    if (!state->publishers || !taking->slicer->is_on_the_second)
        return;
    add_gauge(taking, FIGURE_RUNNING, (double)state->running);
    add_gauge(taking, FIGURE_WAITING, (double)state->waiting);
    add_gauge(taking, FIGURE_KV_USAGE, scheduler_kv_usage(state));
}

void slicer_take(struct slicer *slicer, struct model *model) {
    struct model_journal *journal = &model->journal;
    struct taking taking = {.slicer = slicer, .model = model};
    if (!model->owner.series)
        return;
    for (struct series *series = model->owner.series; series; series = series->next_owned)
        take_series(&taking, series);
    take_batches(&taking, journal);
    add_sum(&taking, FIGURE_EXPLAINED, "", (double)journal->explained_count);
    journal->explained_count = 0;
    take_presence(&taking, model);
    /* When its rates start again, it has taken in a backlog of unknown age. */
    bool has_backlog = model->has_gap && model->since_ns != journal->rates_since_ns;
    for (enum rated rated = 0; has_backlog && rated < RATED_KINDS; rated++)
        add_sum(&taking, FIGURE_BACKLOG, RATED_NAMES[rated], taking.rated[rated]);
    journal->rates_since_ns = model->since_ns;
    loss_count(LOSS_HISTORY_FIGURES, taking.is_refused, NULL, NULL);
}

void slicer_begin_cut(struct slicer *slicer, bool is_on_the_second) {
    uint64_t now_ns = monotonic_ns();
    int64_t wall_ms = unix_ms();
    int64_t began_ms = wall_ms - (int64_t)((now_ns - slicer->cut_ns) / NS_PER_MS);
    int64_t end_ms = is_on_the_second && wall_ms % 1000 < ROUNDED_MS ? wall_ms - wall_ms % 1000 : wall_ms + 1;
    slicer->start_ms = llabs(began_ms - slicer->cut_wall_ms) > CLOCK_STEP_MS ? began_ms : slicer->end_ms;
    slicer->end_ms = end_ms > slicer->start_ms ? end_ms : slicer->start_ms + 1;
    slicer->cut_ns = now_ns;
    slicer->cut_wall_ms = wall_ms;
    slicer->is_cutting = true;
    slicer->is_on_the_second = is_on_the_second;
    slicer->last_model_id = 0;
}

static bool may_have_news(const struct model *model, uint64_t now_ns) {
    const struct model_journal *journal = &model->journal;
    return model->producers || journal->live_ns || (journal->ended_ns && now_ns - journal->ended_ns < AFTERMATH_NS);
}

bool slicer_cut_some(struct slicer *slicer, struct models *models, uint64_t until_ns) {
    uint64_t now_ns = monotonic_ns();
    for (struct model *model = (struct model *)model_after(models, slicer->last_model_id); model;
         model = model->hh.next) {
        if (!may_have_news(model, now_ns))
            continue;
        if (now_ns >= until_ns)
            return false;
        slicer_take(slicer, model);
        slicer->last_model_id = model->id;
        now_ns = monotonic_ns();
    }
    return true;
}

struct parcel *slicer_finish_cut(struct slicer *slicer, bool *has_activity) {
    struct parcel *slice = slicer->open;
    if (slice) {
        slice->start_ms = slicer->start_ms;
        slice->end_ms = slicer->end_ms;
    }
    *has_activity = slicer->has_activity;
    slicer->open = NULL;
    slicer->has_activity = false;
    slicer->is_cutting = false;
    return slice;
}
