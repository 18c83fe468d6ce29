#include "engine/ranks.h"

#include "engine/arrivals.h"
#include "engine/explaining.h"
#include "engine/model_series.h"

struct rank *rank_find(const struct engine *engine, uint32_t number) {
    struct rank *rank;
    DL_SEARCH_SCALAR(engine->ranks, rank, number, number);
    return rank;
}

static struct stage *find_or_add_stage(struct engine *engine, uint32_t number) {
    struct stage *stage;
    DL_SEARCH_SCALAR(engine->stages, stage, number, number);
    if (stage)
        return stage;
    stage = alloc_zeroed(sizeof *stage);
    stage->number = number;
    stage->timeline = explaining_timeline(engine);
    DL_APPEND(engine->stages, stage);
    return stage;
}

static struct series *hold_series(const struct engine *engine, const struct rank *rank, enum metric metric,
                                  const char *phase) {
    const char *values[] = {engine->group, rank->label, phase};
    if (CATALOG[metric].type == TYPE_GAUGE)
        return store_hold_builtin(engine->model->models->store, metric, engine->model->labels, values);
    return model_labelled(engine->model, metric, values);
}

static int by_number(const struct rank *a, const struct rank *b) {
    return (a->number > b->number) - (a->number < b->number);
}

struct rank *rank_add(struct engine *engine, uint32_t number, uint32_t stage) {
    struct rank *rank = alloc_zeroed(sizeof *rank);
    *rank = (struct rank){.number = number, .stage = find_or_add_stage(engine, stage)};
    snprintf(rank->label, sizeof rank->label, "%u", number);
    rank->rounds = hold_series(engine, rank, METRIC_RANK_ROUNDS, NULL);
    rank->lasts = hold_series(engine, rank, METRIC_RANK_LAST, NULL);
    rank->lateness = hold_series(engine, rank, METRIC_RANK_LATENESS, NULL);
    rank->blamed_gauge = hold_series(engine, rank, METRIC_RANK_BLAMED, NULL);
    rank->straggler_gauge = hold_series(engine, rank, METRIC_RANK_STRAGGLER, NULL);
    DL_INSERT_INORDER(engine->ranks, rank, by_number);
    DL_APPEND2(rank->stage->ranks, rank, prev_peer, next_peer);
    arrivals_start_over(rank->stage);
    engine->has_new_rank = true;
    return rank;
}

static void free_phase(struct rank_phase *phase) {
    store_release(phase->series);
    free(phase);
}

static void release_series(struct rank *rank) {
    HASH_FREE_ALL(struct rank_phase, rank->phases, free_phase);
    store_release(rank->rounds);
    store_release(rank->lasts);
    store_release(rank->lateness);
    store_release(rank->blamed_gauge);
    store_release(rank->straggler_gauge);
    if (rank->steps)
        store_release(rank->steps);
}

void rank_remove(struct engine *engine, struct rank *rank) {
    struct stage *stage = rank->stage;
    DL_DELETE(engine->ranks, rank);
    DL_DELETE2(stage->ranks, rank, prev_peer, next_peer);
    arrivals_start_over(stage);
    if (!stage->ranks) {
        DL_DELETE(engine->stages, stage);
        free(stage);
    }
    release_series(rank);
    activity_free(&rank->last_activity);
    buffer_free(&rank->waiting);
    free(rank);
}

void rank_note_step(const struct producer *producer, uint64_t length_ns) {
    struct rank *rank = producer->rank;
    if (!rank->steps)
        rank->steps = hold_series(producer->engine, rank, METRIC_RANK_STEP_DURATION, NULL);
    histogram_observe(rank->steps->histogram, ns_to_seconds(length_ns), 1, producer->epoch);
}

void rank_note_phase(const struct producer *producer, uint64_t name_id, const char *name, uint64_t length_ns) {
    struct rank *rank = producer->rank;
    struct rank_phase *phase;
    HASH_FIND(hh, rank->phases, &name_id, sizeof name_id, phase);
    if (!phase) {
        phase = alloc_zeroed(sizeof *phase);
        phase->name_id = name_id;
        phase->series = hold_series(producer->engine, rank, METRIC_RANK_PHASE_DURATION, name);
        HASH_ADD(hh, rank->phases, name_id, sizeof name_id, phase);
    }
    histogram_observe(phase->series->histogram, ns_to_seconds(length_ns), 1, producer->epoch);
}

bool ranks_blame(struct engine *engine, bool is_stalled) {
    bool blames_live_rank = false;
    for (struct stage *stage = engine->stages; stage; stage = stage->next)
        stage->arrivals = 0;
    for (const struct rank *rank = engine->ranks; rank; rank = rank->next)
        if (rank->arrivals > rank->stage->arrivals)
            rank->stage->arrivals = rank->arrivals;
    for (struct rank *rank = engine->ranks; rank; rank = rank->next) {
        rank->is_late = rank->arrivals < rank->stage->arrivals;
        rank->is_blamed = is_stalled && (rank->is_late || rank->has_died);
        blames_live_rank |= rank->is_blamed && rank->producer;
        gauge_set(rank->blamed_gauge, rank->is_blamed);
        gauge_set(rank->straggler_gauge, rank->is_straggler);
    }
    return blames_live_rank;
}
