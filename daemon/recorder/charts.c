#include "recorder/charts.h"

#include "engine/energy.h"
#include "explain/recent.h"

/* A chart should show a change as it happens, so its quantiles look back over two slices
 * (5 to 10 s) where the snapshot's look back over twelve. */
enum { CHART_SLICES = 2 };

/* Seen from this epoch, all but the newest CHART_SLICES slices have left the window. */
static uint64_t chart_epoch(uint64_t now_ns) {
    return epoch_at(now_ns) + WINDOW_SLICES - CHART_SLICES;
}

static void sample_parts(float *out, const struct recent_parts *recent, uint64_t now_ns) {
    struct part_sums sums = recent ? recent_parts_all(recent, chart_epoch(now_ns)) : (struct part_sums){0};
    for (enum part part = 0; part < PART_COUNT; part++)
        out[part] = (float)ratio(sums.ns[part] / 1e9, (double)sums.count);
}

void charts_put_quantiles(float *out, const struct distribution *distribution) {
    static const double SHARES[CHART_QUANTILES] = {0.5, 0.9, 0.99};
    for (size_t i = 0; i < CHART_QUANTILES; i++)
        out[i] = (float)distribution_quantile(distribution, SHARES[i]);
}

static void sample_quantiles(float *out, const struct series *series, uint64_t now_ns) {
    struct distribution recent =
        series ? histogram_recent(series->histogram, chart_epoch(now_ns)) : (struct distribution){0};
    charts_put_quantiles(out, &recent);
    distribution_free(&recent);
}

static void sample_track(struct chart_track *track, const struct model *model, float *row, uint64_t now_ns,
                         double seconds) {
    const struct scheduler_state *state = &model->scheduler;
    double tokens = series_value(model->series[METRIC_GENERATED_TOKENS]);
    /* When its rates start again, it has taken in a backlog of unknown age. */
    row[CHART_TOKEN_RATE] = track->since_ns == model->since_ns ? (float)ratio(tokens - track->tokens, seconds) : NAN;
    track->since_ns = model->since_ns;
    track->tokens = tokens;
    sample_quantiles(&row[CHART_TTFT], model->series[METRIC_TTFT], now_ns);
    sample_quantiles(&row[CHART_ITL], model->series[METRIC_ITL], now_ns);
    sample_quantiles(&row[CHART_STEP], model->series[METRIC_STEP_DURATION], now_ns);
    row[CHART_RUNNING] = state->publishers ? (float)state->running : NAN;
    row[CHART_WAITING] = state->publishers ? (float)state->waiting : NAN;
    row[CHART_KV_USAGE] = (float)scheduler_kv_usage(state);
    row[CHART_JOULES_PER_TOKEN] = (float)energy_recent(model, now_ns).joules_per_token;
    sample_parts(&row[CHART_PARTS], model->recent_parts, now_ns);
}

static bool mark_if_followed(struct charts *charts, const struct model *model) {
    for (struct chart_track **slot = charts->tracks; slot < charts->tracks + CHART_MAX_MODELS; slot++) {
        if (*slot && (*slot)->model_id == model->id) {
            (*slot)->last_live = charts->end;
            return true;
        }
    }
    return false;
}

/* A free slot, or else that of the model that has been ended for longest, or NULL. */
static struct chart_track **find_slot(struct charts *charts, const struct models *models) {
    struct chart_track **stalest = NULL;
    for (struct chart_track **slot = charts->tracks; slot < charts->tracks + CHART_MAX_MODELS; slot++) {
        const struct model *model = *slot ? model_by_id(models, (*slot)->model_id) : NULL;
        if (!model)
            return slot;
        if (!model->producers && (!stalest || (*slot)->last_live < (*stalest)->last_live))
            stalest = slot;
    }
    return stalest;
}

static void follow(struct charts *charts, const struct model *model) {
    if (mark_if_followed(charts, model))
        return;
    struct chart_track **slot = find_slot(charts, model->models);
    if (!slot) {
        loss_count(LOSS_CHART_LIMIT, 1, NULL, NULL);
        return;
    }
    if (!*slot)
        *slot = alloc_zeroed(sizeof **slot);
    struct chart_track *track = *slot;
    track->model_id = model->id;
    track->first = charts->end;
    track->last_live = charts->end;
    track->tokens = NAN; /* what it counted before now is of unknown age, and makes no rate */
}

static bool is_worth_charting(const struct model *model) {
    return model->producers && (model->series[METRIC_GENERATED_TOKENS] || model->series[METRIC_STEP_DURATION] ||
                                model->series[METRIC_TTFT] || model->scheduler.publishers);
}

void charts_sample(struct charts *charts, const struct models *models, double gpu_watts, uint64_t now_ns) {
    size_t at = charts->end % CHART_SAMPLES;
    double seconds = ns_to_seconds(now_ns - charts->times_ns[(at + CHART_SAMPLES - 1) % CHART_SAMPLES]);
    for (const struct model *model = models->all; model; model = model->hh.next)
        if (is_worth_charting(model))
            follow(charts, model);
    for (struct chart_track **slot = charts->tracks; slot < charts->tracks + CHART_MAX_MODELS; slot++) {
        const struct model *model = *slot ? model_by_id(models, (*slot)->model_id) : NULL;
        if (model && charts->end - (*slot)->last_live < CHART_SAMPLES) {
            sample_track(*slot, model, (*slot)->rows[at], now_ns, seconds);
        } else {
            free(*slot);
            *slot = NULL;
        }
    }
    charts->times_ns[at] = now_ns;
    charts->watts[at] = (float)gpu_watts;
    charts->end++;
}

void charts_free(struct charts *charts) {
    for (size_t i = 0; i < CHART_MAX_MODELS; i++)
        free(charts->tracks[i]);
}
