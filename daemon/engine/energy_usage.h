/* Private to energy.c and energy_usage.c: how each producer uses GPUs, which is the devices that its engine names
 * and the requests that it has in service. */
#pragma once

#include "engine/energy.h"
#include "engine/engine.h"
#include "explain/times.h"

/* Not interval_length, since here an interval with no end has UINT64_MAX for one. */
static inline double length_of(struct interval span) {
    return span.to_ns > span.from_ns ? (double)(span.to_ns - span.from_ns) : 0;
}

/* The energy of a request in the table. It lasts longer, until the readings that cover it are in. */
struct served_request {
    uint64_t since_ns, end_ns; /* the end is UINT64_MAX while it is open */
    struct interval set_aside; /* its latest preemption */
    double set_aside_ns;       /* in those before */
    double joules, metered_ns; /* the second is summed over the engine's GPUs */
    bool is_seen, was_unnamed; /* by a round; given earlier shares */
    bool has_left;             /* it was sent on or abandoned, so it has no sample here */
    bool is_partial;           /* it was served elsewhere first */
    struct served_request *prev, *next;
};

static inline struct interval intersect(struct interval a, struct interval b) {
    return (struct interval){a.from_ns > b.from_ns ? a.from_ns : b.from_ns, a.to_ns < b.to_ns ? a.to_ns : b.to_ns};
}

/* When it was in service within an interval: before its latest preemption, and after. Returns how long. */
static inline double service_in(const struct served_request *request, struct interval interval,
                                struct interval spans[2]) {
    struct interval whole = intersect((struct interval){request->since_ns, request->end_ns}, interval);
    spans[0] = intersect(whole, (struct interval){0, request->set_aside.from_ns});
    spans[1] = intersect(whole, (struct interval){request->set_aside.to_ns, UINT64_MAX});
    return length_of(spans[0]) + length_of(spans[1]);
}

/* What each request took of one GPU's energy, for being in service during one interval. */
struct energy_rate {
    struct interval interval;
    double joules_per_ns;
};

/* Returns the joules added. */
static inline double add_share(struct served_request *request, struct energy_rate rate) {
    double service_ns = service_in(request, rate.interval, (struct interval[2]){0});
    request->metered_ns += service_ns;
    request->joules += service_ns * rate.joules_per_ns;
    return service_ns * rate.joules_per_ns;
}

/* It outlives its producer, until the readings that cover its last requests are in. */
struct gpu_usage {
    struct producer *producer; /* NULL once gone */
    struct model *model;
    char *uuids[ENERGY_MAX_GPUS];
    size_t uuid_count;
    struct served_request *requests; /* oldest first */
    size_t request_count;
    struct buffer rates; /* of the intervals in which it had unnamed requests, oldest first */
    /* For the round in hand. */
    uint64_t gpus;    /* a bit for each reading */
    size_t unseen;    /* GPUs that it names, and that have no reading */
    uint64_t named;   /* requests of its own that the scheduler may count as running */
    uint64_t unnamed; /* requests that its scheduler says are running, but that it has not told us of */
    bool is_opaque;   /* it generates tokens, and says nothing of requests */
    struct gpu_usage *prev, *next;
};

struct model_energy {
    double tokens_seen;    /* the model's total at the last round */
    double tokens, joules; /* generated and used while this run has metered it */
    double new_joules;     /* used in the round in hand */
    bool has_requests, is_metered;
    struct window recent_tokens;
};

struct energy {
    struct gpu_usage *usages;
    struct series *uses[ENERGY_USES];
    uint64_t served_until_ns[ENERGY_MAX_GPUS]; /* the last interval with a request in service */
    struct buffer spans;                       /* scratch */
    bool is_metered;
};

struct gpu_usage *usage_of(struct producer *producer);

/* Works out which of the round's GPUs the engine uses. */
void usage_place(struct gpu_usage *usage, const struct energy_round *round);

/* Keeps what unnamed requests took, for when we learn which they were. */
void usage_keep_rate(struct gpu_usage *usage, struct energy_rate rate);

/* Gives new requests their earlier shares. Returns how many requests the scheduler may count as running. */
uint64_t usage_catch_up(struct gpu_usage *usage);

/* Samples the ended requests whose readings are in, and frees it if none is left and its producer has gone. */
void usage_settle(struct gpu_usage *usage, const struct energy_round *round);
