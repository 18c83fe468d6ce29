#include "engine/speculation.h"

#include "base/alloc.h"
#include "base/number.h"
#include "engine/model_series.h"

const double CONFIDENCE_EDGES[CONFIDENCE_BINS] = {-4, -2, -1, -0.5, -0.25, -0.1, -0.05, -0.02, -0.005, 0};

static struct speculation *speculation_of(struct model *model) {
    if (!model->speculation)
        model->speculation = alloc_zeroed(sizeof *model->speculation);
    return model->speculation;
}

void speculation_release(struct model *model) {
    for (size_t drafted = 1; model->speculation && drafted <= MAX_DRAFTS; drafted++) {
        struct verify_cell *cells = model->speculation->by_width[drafted];
        for (size_t accepted = 0; cells && accepted <= drafted; accepted++) {
            if (cells[accepted].series)
                store_release(cells[accepted].series);
            cells[accepted].series = NULL;
        }
    }
}

void speculation_free(struct model *model) {
    for (size_t i = 0; model->speculation && i <= MAX_DRAFTS; i++)
        free(model->speculation->by_width[i]);
    free(model->speculation);
}

static struct series *numbered_series(struct model *model, enum metric metric, double first, const char *second) {
    char text[NUMBER_MAX_BYTES + 1];
    *number_double(text, first) = '\0';
    return model_labelled(model, metric, (const char *[]){text, second});
}

/* A depth that was drafted and never reached is a measured 0. */
static void show_depths(struct model *model, uint32_t drafted) {
    struct speculation *speculation = speculation_of(model);
    uint32_t deepest = drafted < MAX_DRAFTS ? drafted : MAX_DRAFTS;
    while (speculation->depths_shown < deepest) {
        uint32_t depth = ++speculation->depths_shown;
        speculation->at_depth[depth] = numbered_series(model, METRIC_ACCEPTED_AT_DEPTH, depth, NULL);
    }
}

static struct verify_cell *verify_cell(struct model *model, uint32_t drafted, uint32_t accepted) {
    struct speculation *speculation = speculation_of(model);
    if (!speculation->by_width[drafted]) {
        speculation->by_width[drafted] = alloc_zeroed((drafted + 1) * sizeof(struct verify_cell));
        show_depths(model, drafted);
    }
    struct verify_cell *cell = &speculation->by_width[drafted][accepted];
    if (!cell->series) {
        char text[NUMBER_MAX_BYTES + 1];
        *number_unsigned(text, accepted) = '\0';
        cell->series = numbered_series(model, METRIC_VERIFY_STEPS, drafted, text);
    }
    return cell;
}

static struct speculation *with_confidence(struct model *model) {
    struct speculation *speculation = speculation_of(model);
    if (speculation->by_confidence[0][0])
        return speculation;
    for (size_t i = 0; i < (size_t)2 * CONFIDENCE_BINS; i++)
        speculation->by_confidence[i / 2][i % 2] =
            numbered_series(model, METRIC_DRAFT_CONFIDENCE, CONFIDENCE_EDGES[i / 2], i % 2 ? "true" : "false");
    return speculation;
}

static uint32_t number_in(const struct series *series, const char *label) {
    const char *text = labels_find(series->labels, label);
    return text ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

void speculation_resume(struct model *model, const struct series *series) {
    enum metric metric = series->family->spec.metric;
    uint32_t drafted = number_in(series, "drafted");
    uint32_t accepted = number_in(series, "accepted");
    if (metric == METRIC_DRAFT_CONFIDENCE)
        with_confidence(model);
    if (metric == METRIC_ACCEPTED_AT_DEPTH && number_in(series, "depth"))
        show_depths(model, number_in(series, "depth"));
    if (metric == METRIC_VERIFY_STEPS && drafted >= 1 && drafted <= MAX_DRAFTS && accepted <= drafted)
        verify_cell(model, drafted, accepted)->verifies = (uint64_t)fmin(series->value, 0x1p53);
}

void speculation_verify(struct producer *producer, uint32_t drafted, uint32_t accepted, uint32_t times) {
    producer_add(producer, METRIC_VERIFIES, times);
    producer_add(producer, METRIC_DRAFTED, (uint64_t)drafted * times);
    producer_add(producer, METRIC_ACCEPTED, (uint64_t)accepted * times);
    show_depths(producer->model, drafted);
    const struct speculation *speculation = producer->model->speculation;
    for (uint32_t depth = 1; depth <= accepted && depth <= speculation->depths_shown; depth++)
        counter_add(speculation->at_depth[depth], times);
    if (drafted > MAX_DRAFTS)
        return;
    struct verify_cell *cell = verify_cell(producer->model, drafted, accepted);
    cell->verifies += times;
    counter_add(cell->series, times);
}

void speculation_draft(struct model *model, double logprob, bool accepted) {
    struct speculation *speculation = with_confidence(model);
    /* Engines hold these as floats, and the float nearest an edge belongs in that edge's bin. */
    size_t bin = 0;
    while (logprob > fmax(CONFIDENCE_EDGES[bin], (float)CONFIDENCE_EDGES[bin]))
        bin++;
    counter_add(speculation->by_confidence[bin][accepted], 1);
}
