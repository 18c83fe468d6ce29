/* Divides each reading. energy.h has the rule. */
#include "engine/energy.h"

#include "base/alloc.h"
#include "base/array.h"
#include "engine/energy_usage.h"
#include "engine/model_series.h"

/* A GPU this busy with no request in service is working for someone else. NVML averages utilisation
 * over as much as a second, so for that long after a request it proves nothing. */
#define BUSY_UTILIZATION 0.1
#define UTILIZATION_LAG_NS NS_PER_SECOND

static const char *const ENERGY_USE_NAMES[ENERGY_USES] = {"requests", "idle", "unattributed"};

/* Who was on one GPU in one interval. */
struct occupancy {
    double service_ns; /* summed over requests */
    double covered_ns; /* with at least one in service */
    size_t producers;
};

static bool is_on(const struct gpu_usage *usage, size_t gpu) {
    return usage->gpus >> gpu & 1;
}

static int by_start(const void *a, const void *b) {
    uint64_t first = ((const struct interval *)a)->from_ns;
    uint64_t second = ((const struct interval *)b)->from_ns;
    return (first > second) - (first < second);
}

static double length_of_union(struct interval *spans, size_t count) {
    double length_ns = 0;
    uint64_t reached_ns = 0;
    if (count)
        qsort(spans, count, sizeof *spans, by_start);
    for (size_t i = 0; i < count; i++) {
        if (spans[i].from_ns < reached_ns)
            spans[i].from_ns = reached_ns;
        if (spans[i].to_ns > reached_ns)
            reached_ns = spans[i].to_ns;
        length_ns += length_of(spans[i]);
    }
    return length_ns;
}

static struct occupancy survey(struct energy *energy, size_t gpu, struct interval interval) {
    struct occupancy occupancy = {0};
    bool throughout = false; /* the usual case under load, which needs no sorting */
    energy->spans.size = 0;
    for (struct gpu_usage *usage = energy->usages; usage; usage = usage->next) {
        if (!is_on(usage, gpu))
            continue;
        occupancy.producers++;
        occupancy.service_ns += (double)(usage->unnamed + usage->is_opaque) * length_of(interval);
        throughout |= usage->unnamed || usage->is_opaque;
        for (const struct served_request *request = usage->requests; request; request = request->next) {
            struct interval spans[2];
            double service_ns = service_in(request, interval, spans);
            occupancy.service_ns += service_ns;
            throughout |= service_ns == length_of(interval);
            for (size_t i = 0; i < COUNT_OF(spans) && !throughout; i++)
                if (length_of(spans[i]) > 0)
                    buffer_add(&energy->spans, &spans[i], sizeof *spans);
        }
    }
    occupancy.covered_ns = throughout ? length_of(interval)
                                      : length_of_union(ARRAY_ITEMS(struct interval, energy->spans),
                                                        ARRAY_COUNT(struct interval, energy->spans));
    return occupancy;
}

/* Whether energy that no request takes was spent on work all the same. */
static bool seems_busy(struct energy *energy, size_t gpu, const struct energy_reading *reading, bool has_engines) {
    if (reading->utilization >= BUSY_UTILIZATION &&
        reading->from_ns >= energy->served_until_ns[gpu] + UTILIZATION_LAG_NS)
        return true;
    /* An engine that we cannot place may be on any GPU that nobody claims. */
    for (struct gpu_usage *usage = energy->usages; usage; usage = usage->next) {
        if (!has_engines && !usage->gpus && (usage->requests || usage->unnamed || usage->is_opaque))
            return true;
    }
    return false;
}

static void share_reading(struct energy *energy, size_t gpu, const struct energy_reading *reading, bool is_late) {
    struct interval interval = {reading->from_ns, reading->to_ns};
    struct occupancy occupancy = survey(energy, gpu, interval);
    /* Requests that ended in a long gap have been forgotten, and the rest must not take their share. */
    if (is_late)
        occupancy = (struct occupancy){.producers = occupancy.producers};
    double served = reading->joules * (occupancy.covered_ns / length_of(interval));
    double spare = reading->joules - served;
    struct energy_rate rate = {interval, occupancy.service_ns > 0 ? served / occupancy.service_ns : 0};
    double for_all_of_it = length_of(interval) * rate.joules_per_ns;
    if (occupancy.service_ns > 0)
        energy->served_until_ns[gpu] = interval.to_ns;
    bool busy = is_late || seems_busy(energy, gpu, reading, occupancy.producers > 0);
    counter_add(energy->uses[busy ? ENERGY_UNATTRIBUTED : ENERGY_IDLE], spare);

    for (struct gpu_usage *usage = energy->usages; usage; usage = usage->next) {
        if (!is_on(usage, gpu))
            continue;
        double requests = (double)usage->unnamed * for_all_of_it;
        double other_work = usage->is_opaque * for_all_of_it;
        for (struct served_request *request = usage->requests; request && !is_late; request = request->next)
            requests += add_share(request, rate);
        if (usage->unnamed && !is_late)
            usage_keep_rate(usage, rate);
        counter_add(energy->uses[ENERGY_REQUESTS], requests);
        counter_add(energy->uses[ENERGY_UNATTRIBUTED], other_work);
        usage->model->energy->new_joules += requests + other_work + spare / (double)occupancy.producers;
        usage->model->energy->is_metered = true;
    }
}

static double generated_tokens(const struct model *model) {
    return model->series[METRIC_GENERATED_TOKENS] ? model->series[METRIC_GENERATED_TOKENS]->value : 0;
}

/* An engine may record no requests, or report each only when it ends. Its work is still work. */
static void find_unreported_work(struct gpu_usage *usage) {
    const struct model *model = usage->model;
    uint64_t running = usage->producer ? usage->producer->scheduler.running : 0;
    uint64_t named = 0;
    /* A front end may record the requests that its scheduler counts. */
    for (const struct producer *member = running ? usage->producer->engine->members : NULL; member;
         member = member->next_member)
        named += member->energy ? member->energy->named : 0;
    usage->unnamed = running > named ? running - named : 0;
    usage->is_opaque = !model->scheduler.running && !model->energy->has_requests &&
                       generated_tokens(model) > model->energy->tokens_seen;
}

static void begin_round(struct models *models, const struct energy_round *round) {
    struct energy *energy = models->energy;
    for (struct model *model = models->all; model; model = model->hh.next) {
        /* A producer that generates nothing, such as an autoscaler, takes no share of the GPU. */
        for (struct producer *producer = model->producers; producer; producer = producer->next)
            if (generated_tokens(model) > 0 || producer->scheduler.running)
                usage_of(producer);
    }
    for (struct gpu_usage *usage = energy->usages; usage; usage = usage->next) {
        struct model *model = usage->model;
        if (!model->energy) {
            model->energy = alloc_zeroed(sizeof *model->energy);
            /* What waited in the rings, or came before the first reading, was not metered. */
            model->energy->tokens_seen =
                generated_tokens(model) -
                (energy->is_metered ? model_recent(model, METRIC_GENERATED_TOKENS, round->now_ns) : 0);
        }
        model->energy->has_requests |= usage->requests != NULL;
        usage_place(usage, round);
        usage->named = usage_catch_up(usage);
    }
    for (struct gpu_usage *usage = energy->usages; usage; usage = usage->next)
        find_unreported_work(usage);
}

static void end_round(struct model *model, uint64_t epoch) {
    struct model_energy *own = model->energy;
    double new_tokens = generated_tokens(model) - own->tokens_seen;
    if (own->is_metered) {
        model_add(model, METRIC_MODEL_ENERGY, own->new_joules, epoch);
        own->joules += own->new_joules;
        own->tokens += new_tokens;
        window_add(&own->recent_tokens, epoch, new_tokens);
    }
    own->tokens_seen += new_tokens;
    own->new_joules = 0;
    own->has_requests = false;
    own->is_metered = false;
}

void energy_share(struct models *models, const struct energy_round *round) {
    struct energy *energy = models->energy;
    for (size_t use = 0; use < ENERGY_USES && !energy->is_metered; use++)
        energy->uses[use] = store_hold_builtin(models->store, METRIC_ENERGY, NULL, &ENERGY_USE_NAMES[use]);
    begin_round(models, round);
    energy->is_metered = true;
    for (size_t gpu = 0; gpu < round->count; gpu++) {
        const struct energy_reading *reading = &round->readings[gpu];
        if (reading->to_ns > reading->from_ns)
            share_reading(energy, gpu, reading, reading->to_ns - reading->from_ns > round->patience_ns);
    }
    for (struct model *model = models->all; model; model = model->hh.next)
        if (model->energy)
            end_round(model, epoch_at(round->now_ns));
    for (struct gpu_usage *usage = energy->usages, *next; usage; usage = next) {
        next = usage->next;
        usage_settle(usage, round);
    }
}

bool energy_is_metered(const struct models *models) {
    return models->energy->is_metered;
}

double energy_used(const struct models *models, enum energy_use use) {
    return energy_is_metered(models) ? models->energy->uses[use]->value : NAN;
}

static struct energy_cost cost(double joules, double tokens) {
    return (struct energy_cost){joules, ratio(joules, tokens)};
}

struct energy_cost energy_since_start(const struct model *model) {
    const struct series *joules = model->series[METRIC_MODEL_ENERGY];
    if (!joules)
        return cost(NAN, 0);
    /* The total may have come from --state-dir, but the tokens that it went on did not. */
    return (struct energy_cost){joules->value,
                                model->energy ? ratio(model->energy->joules, model->energy->tokens) : NAN};
}

struct energy_cost energy_recent(const struct model *model, uint64_t now_ns) {
    if (!model->series[METRIC_MODEL_ENERGY] || !model->energy)
        return cost(NAN, 0);
    return cost(model_recent(model, METRIC_MODEL_ENERGY, now_ns),
                window_sum(&model->energy->recent_tokens, epoch_at(now_ns)));
}

void energy_refresh(struct models *models, uint64_t now_ns) {
    for (struct model *model = models->all; model; model = model->hh.next)
        if (model->series[METRIC_MODEL_ENERGY])
            gauge_set(model_series(model, METRIC_ENERGY_PER_TOKEN), energy_recent(model, now_ns).joules_per_token);
}

struct energy *energy_new(void) {
    return alloc_zeroed(sizeof(struct energy));
}

void energy_free(struct energy *energy) {
    buffer_free(&energy->spans);
    free(energy);
}
