#include "engine/arrivals.h"

#include "explain/intake.h"
#include "store/store.h"

/* Ranks are drained one after another, so each one's arrivals wait for the others'. */
enum { MOST_WAITING = 2048 };

enum { GATHERING_JUDGEMENTS = 4 };

/* A straggler is last more often than chance allows, by this many standard deviations, and costs this
 * share of a round. Less keeps it one, so that it does not flicker. */
#define DEVIATIONS_TO_NAME 4.0
#define DEVIATIONS_TO_KEEP 2.0
#define COST_TO_NAME 0.05
#define COST_TO_KEEP 0.04

/* A rank's worst rounds count as its next worst, so that a hiccup is no lasting cost. */
enum { WORST_ROUNDS = STAGE_WINDOW / 8 };

/* For a request, a rank is straggling long before it can be named: once the odds against its streak are these. */
#define ODDS_OF_STRAGGLING 1e4

struct arrival {
    uint64_t round, time_ns;
};

static size_t waiting_count(const struct rank *rank) {
    return ARRAY_COUNT(struct arrival, rank->waiting) - rank->waiting_from;
}

static const struct arrival *waiting_at(const struct rank *rank, size_t index) {
    return ARRAY_ITEMS(struct arrival, rank->waiting) + rank->waiting_from + index;
}

static void drop_waiting(struct rank *rank, size_t count) {
    rank->waiting_from += count;
    if (rank->waiting_from < waiting_count(rank))
        return;
    ARRAY_DROP_FIRST(struct arrival, rank->waiting, rank->waiting_from);
    rank->waiting_from = 0;
}

/* One that has ended is waited for no longer than its arrivals last. */
static bool takes_part(const struct rank *rank) {
    return rank->producer || waiting_count(rank);
}

static size_t count_taking_part(const struct stage *stage) {
    size_t count = 0;
    for (const struct rank *rank = stage->ranks; rank; rank = rank->next_peer)
        count += takes_part(rank);
    return count;
}

/* Drops arrivals that some rank's records lack, until all begin with one round. Returns whether they do. */
static bool line_up(struct stage *stage) {
    for (uint64_t round = 0;;) {
        size_t at_round = 0;
        bool has_moved = false;
        for (struct rank *rank = stage->ranks; rank; rank = rank->next_peer) {
            while (waiting_count(rank) && waiting_at(rank, 0)->round < round)
                drop_waiting(rank, 1);
            if (!takes_part(rank))
                continue;
            if (!waiting_count(rank))
                return false;
            has_moved |= waiting_at(rank, 0)->round > round && at_round;
            round = waiting_at(rank, 0)->round;
            at_round++;
        }
        if (!has_moved)
            return at_round > 1;
    }
}

static void add_to_window(struct stage *stage, struct compared_round round) {
    struct compared_round *place = &stage->window[stage->compared % STAGE_WINDOW];
    if (stage->compared >= STAGE_WINDOW && place->last)
        place->last->recent_lasts--;
    if (round.last)
        round.last->recent_lasts++;
    *place = round;
    stage->compared++;
}

/* A lead of over half the round is far rarer than a small one, and counts as three. */
static void note_wait(struct stage *stage, const struct rank *last, struct interval waited, double peers) {
    struct streak *streak = &stage->streak;
    double length_ns = stage->completed_ns ? time_between(stage->completed_ns, waited.to_ns) : 0;
    double lead_ns = interval_length(waited);
    bool was_unlikely = streak->rank == last && streak->odds >= ODDS_OF_STRAGGLING;
    if (lead_ns < COST_TO_NAME * length_ns)
        *streak = (struct streak){0};
    else if (streak->rank != last)
        *streak = (struct streak){last, waited.from_ns, 1};
    else if (!was_unlikely)
        streak->odds *= lead_ns > length_ns / 2 ? peers * peers * peers : peers;
    bool is_unlikely = streak->odds >= ODDS_OF_STRAGGLING;
    intake_round(stage->timeline,
                 &(struct late_round){waited, (uint16_t)last->number, is_unlikely || last->is_straggler,
                                      is_unlikely && !was_unlikely ? streak->since_ns : waited.from_ns});
}

static void compare_round(struct stage *stage) {
    size_t peers = 0;
    struct rank *last = NULL;
    uint64_t last_ns = 0;
    uint64_t lead_ns = UINT64_MAX; /* over the one before it */
    for (struct rank *rank = stage->ranks; rank; rank = rank->next_peer) {
        if (!takes_part(rank))
            continue;
        uint64_t time_ns = waiting_at(rank, 0)->time_ns;
        drop_waiting(rank, 1);
        counter_add(rank->rounds, 1);
        peers++;
        if (!last || time_is_before(last_ns, time_ns)) {
            lead_ns = last ? time_ns - last_ns : UINT64_MAX;
            last = rank;
            last_ns = time_ns;
        } else if (last_ns - time_ns < lead_ns) {
            lead_ns = last_ns - time_ns;
        }
    }
    if (last && lead_ns) {
        counter_add(last->lasts, 1);
        counter_add(last->lateness, ns_to_seconds(lead_ns));
        note_wait(stage, last, (struct interval){last_ns - lead_ns, last_ns}, (double)peers);
    }
    if (stage->completed_ns && time_is_before(stage->completed_ns, last_ns))
        add_to_window(stage, (struct compared_round){lead_ns ? last : NULL, (double)lead_ns,
                                                     (double)(last_ns - stage->completed_ns)});
    stage->completed_ns = last_ns;
}

static void compare_all(struct stage *stage, uint64_t now_ns) {
    while (line_up(stage)) {
        compare_round(stage);
        stage->compared_at_ns = now_ns;
    }
}

void arrivals_add(const struct producer *producer, uint64_t round, uint64_t time_ns) {
    struct rank *rank = producer->rank;
    size_t count = waiting_count(rank);
    if (producer->engine->has_new_rank)
        producer->engine->gathering = GATHERING_JUDGEMENTS;
    producer->engine->has_new_rank = false;
    if (count && round <= waiting_at(rank, count - 1)->round)
        drop_waiting(rank, count); /* the rounds have started again */
    /* Not in a producer's first pass, when its peers may not have been found. */
    if (waiting_count(rank) == MOST_WAITING && producer->looked_ns)
        compare_all(rank->stage, producer->now_ns);
    if (waiting_count(rank) == MOST_WAITING) {
        drop_waiting(rank, 1);
        loss_count(LOSS_ARRIVAL_LIMIT, count_taking_part(rank->stage) > 1, producer->engine->group, NULL);
    }
    *ARRAY_APPEND(struct arrival, rank->waiting) = (struct arrival){round, time_ns};
}

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static double usual_length_ns(const struct stage *stage) {
    double lengths[STAGE_WINDOW];
    for (size_t i = 0; i < STAGE_WINDOW; i++)
        lengths[i] = stage->window[i].length_ns;
    qsort(lengths, STAGE_WINDOW, sizeof *lengths, ascending);
    return lengths[STAGE_WINDOW / 2];
}

/* How much shorter a round would be if this rank kept up with the next slowest. */
static double usual_lead_ns(const struct stage *stage, const struct rank *rank) {
    if (rank->recent_lasts <= WORST_ROUNDS)
        return 0;
    double leads[STAGE_WINDOW];
    double sum = 0;
    for (size_t i = 0; i < STAGE_WINDOW; i++)
        leads[i] = stage->window[i].last == rank ? stage->window[i].lead_ns : 0;
    qsort(leads, STAGE_WINDOW, sizeof *leads, ascending);
    for (size_t i = 0; i < STAGE_WINDOW; i++)
        sum += fmin(leads[i], leads[STAGE_WINDOW - 1 - WORST_ROUNDS]);
    return sum / STAGE_WINDOW;
}

static void name_stragglers(const struct engine *engine, struct stage *stage) {
    double chance = 1 / fmax((double)count_taking_part(stage), 2);
    double deviation = sqrt(STAGE_WINDOW * chance * (1 - chance));
    double length_ns = usual_length_ns(stage);
    for (struct rank *rank = stage->ranks; rank; rank = rank->next_peer) {
        bool was_straggler = rank->is_straggler;
        double deviations = (rank->recent_lasts - STAGE_WINDOW * chance) / deviation;
        rank->cost = usual_lead_ns(stage, rank) / length_ns;
        rank->is_straggler = was_straggler ? deviations >= DEVIATIONS_TO_KEEP && rank->cost >= COST_TO_KEEP
                                           : deviations >= DEVIATIONS_TO_NAME && rank->cost >= COST_TO_NAME;
        if (rank->is_straggler && !was_straggler)
            LOG(LOG_LEVEL_WARN, "a rank is a straggler", LOG_TEXT("model_name", engine->model->name),
                LOG_TEXT("group", engine->group), LOG_INTEGER("rank", rank->number),
                LOG_NUMBER("cost_ratio", round(rank->cost * 1000) / 1000));
    }
}

void arrivals_assess(const struct engine *engine, struct stage *stage, uint64_t now_ns) {
    compare_all(stage, now_ns);
    if (stage->compared >= STAGE_WINDOW && stage->compared != stage->assessed)
        name_stragglers(engine, stage);
    stage->assessed = stage->compared;
    if (stage->compared && time_is_before(stage->compared_at_ns + WINDOW_NS, now_ns))
        arrivals_start_over(stage);
}

static bool has_all_ranks(const struct engine *engine) {
    uint32_t found = 0;
    for (const struct rank *rank = engine->ranks; rank; rank = rank->next)
        found++;
    return found >= engine->size;
}

void arrivals_assess_when_gathered(struct engine *engine, uint64_t now_ns) {
    if (engine->gathering)
        engine->gathering = has_all_ranks(engine) ? 0 : engine->gathering - 1;
    for (struct stage *stage = engine->stages; stage && !engine->gathering; stage = stage->next)
        arrivals_assess(engine, stage, now_ns);
}

void arrivals_start_over(struct stage *stage) {
    stage->compared = 0;
    stage->assessed = 0;
    stage->streak = (struct streak){0};
    stage->completed_ns = 0;
    for (struct rank *rank = stage->ranks; rank; rank = rank->next_peer) {
        rank->recent_lasts = 0;
        rank->is_straggler = false;
        rank->cost = NAN;
    }
}
