/* Follows which GPUs each producer uses, and which requests it has in service. */
#include "engine/energy_usage.h"

#include "base/array.h"
#include "engine/model_series.h"

#include <strings.h>

/* The first bounds those that have ended and wait for a reading. The table bounds the rest. */
enum { MAX_ENDED_REQUESTS = 1 << 16, MAX_RATES = 1 << 16 };

/* A request gives a sample only if this much of its service was metered. */
#define LEAST_METERED 0.9

struct gpu_usage *usage_of(struct producer *producer) {
    if (producer->energy)
        return producer->energy;
    struct energy *energy = producer->model->models->energy;
    struct gpu_usage *usage = alloc_zeroed(sizeof *usage);
    producer->energy = usage;
    usage->producer = producer;
    usage->model = producer->model;
    DL_APPEND(energy->usages, usage);
    return usage;
}

/* CUDA gives a producer 16 bytes, and does not say whether NVML spells them GPU- or MIG-. */
static const char *digits_of(const char *uuid) {
    return strncasecmp(uuid, "GPU-", 4) == 0 || strncasecmp(uuid, "MIG-", 4) == 0 ? uuid + 4 : uuid;
}

void energy_name_device(struct producer *producer, const char *uuid) {
    struct gpu_usage *usage = usage_of(producer);
    if (usage->uuid_count < COUNT_OF(usage->uuids))
        usage->uuids[usage->uuid_count++] = copy_text(uuid);
    else
        loss_count(LOSS_REFUSED_ARGUMENT, 1, uuid, "a producer may name 64 GPUs");
}

static bool answers_to(const struct energy_reading *reading, const char *uuid) {
    for (size_t i = 0; i < ENERGY_MAX_NAMES && reading->uuids[i]; i++)
        if (strcasecmp(digits_of(reading->uuids[i]), digits_of(uuid)) == 0)
            return true;
    return false;
}

static bool names(const struct gpu_usage *usage, const struct energy_reading *gpu) {
    for (size_t i = 0; i < usage->uuid_count; i++)
        if (answers_to(gpu, usage->uuids[i]))
            return true;
    return false;
}

void energy_list_users(const struct models *models, const struct energy_reading *gpu, struct buffer *labels) {
    for (const struct gpu_usage *usage = models->energy->usages; usage; usage = usage->next) {
        bool is_new = usage->producer && names(usage, gpu);
        ARRAY_EACH(const char *, listed, *labels)
            is_new &= *listed != usage->model->labels;
        if (is_new)
            *ARRAY_APPEND(const char *, *labels) = usage->model->labels;
    }
}

static void warn_once(const struct gpu_usage *usage, const char *advice, const char *uuid) {
    LOG_ONCE(uuid ? uuid : usage->model->name, LOG_LEVEL_WARN, advice, LOG_TEXT("model_name", usage->model->name),
             LOG_TEXT("uuid", uuid));
}

/* Adds the GPUs that `namer` names. Returns how many it does. */
static size_t place_named(struct gpu_usage *usage, const struct gpu_usage *namer, const struct energy_round *round) {
    for (size_t i = 0; round->count && i < namer->uuid_count; i++) {
        size_t gpu = 0;
        while (gpu < round->count && !answers_to(&round->readings[gpu], namer->uuids[i]))
            gpu++;
        usage->unseen += gpu == round->count;
        if (gpu < round->count)
            usage->gpus |= UINT64_C(1) << gpu;
        else
            warn_once(usage, "a producer names a GPU that NVML does not show", namer->uuids[i]);
    }
    return namer->uuid_count;
}

/* A group's requests are recorded on one member, and run on the GPUs of all. */
void usage_place(struct gpu_usage *usage, const struct energy_round *round) {
    const struct engine *engine = usage->producer ? usage->producer->engine : NULL;
    bool has_work = usage->requests || (usage->producer && usage->producer->scheduler.running);
    usage->unseen = 0;
    usage->gpus = 0;
    size_t named = place_named(usage, usage, round);
    for (const struct producer *member = engine && has_work ? engine->members : NULL; member;
         member = member->next_member)
        if (member->energy && member->energy != usage)
            named += place_named(usage, member->energy, round);
    if (!named && round->installed == 1 && round->count == 1)
        usage->gpus = 1;
    if (!named && round->installed > 1 && (has_work || !engine || !engine->group))
        warn_once(usage, "this host has several GPUs, so a producer gets no energy until it names its own", NULL);
}

static void forget(struct gpu_usage *usage, struct served_request *request) {
    DL_DELETE(usage->requests, request);
    usage->request_count--;
    free(request);
}

static void usage_free(struct gpu_usage *usage) {
    while (usage->requests)
        forget(usage, usage->requests);
    for (size_t i = 0; i < usage->uuid_count; i++)
        free(usage->uuids[i]);
    buffer_free(&usage->rates);
    if (usage->producer)
        usage->producer->energy = NULL;
    DL_DELETE(usage->model->models->energy->usages, usage);
    free(usage);
}

static void count_skipped(struct model *model) {
    counter_add(model_series(model, METRIC_REQUEST_ENERGY_SKIPPED), 1);
}

void usage_keep_rate(struct gpu_usage *usage, struct energy_rate rate) {
    struct buffer *rates = &usage->rates;
    if (ARRAY_COUNT(struct energy_rate, *rates) == MAX_RATES)
        ARRAY_DROP_FIRST(struct energy_rate, *rates, MAX_RATES / 2);
    *ARRAY_APPEND(struct energy_rate, *rates) = rate;
}

/* An engine may report a request only when it ends. Until then it was one of the unnamed, and took
 * what they did. The GPUs of one round are read at slightly different times, hence the allowance. */
static void add_earlier_shares(const struct gpu_usage *usage, struct served_request *request) {
    const struct energy_rate *rates = ARRAY_ITEMS(struct energy_rate, usage->rates);
    size_t count = ARRAY_COUNT(struct energy_rate, usage->rates);
    while (count-- && rates[count].interval.to_ns + NS_PER_SECOND > request->since_ns)
        add_share(request, rates[count]);
    request->was_unnamed = request->metered_ns > 0;
}

uint64_t usage_catch_up(struct gpu_usage *usage) {
    uint64_t named = 0;
    for (struct served_request *request = usage->requests; request; request = request->next) {
        if (!request->is_seen)
            add_earlier_shares(usage, request);
        request->is_seen = true;
        /* One that we first hear of at its end has left the scheduler's count, and others have not. */
        bool is_open = request->end_ns == UINT64_MAX;
        named += is_open ? request->set_aside.to_ns != UINT64_MAX : !request->was_unnamed;
    }
    return named;
}

void energy_request_served(struct producer *producer, struct request *request, uint64_t since_ns) {
    if (!producer->model->models->energy->is_metered || request->served || request->stage != REQUEST_OPEN)
        return;
    struct gpu_usage *usage = usage_of(producer);
    if (usage->request_count >= MAX_ENDED_REQUESTS + producer->requests.counts[REQUEST_OPEN])
        return;
    if (time_is_before(since_ns, request->arrived_ns))
        since_ns = request->arrived_ns;
    request->served = alloc_zeroed(sizeof *request->served);
    *request->served = (struct served_request){.since_ns = since_ns, .end_ns = UINT64_MAX};
    DL_APPEND(usage->requests, request->served);
    usage->request_count++;
}

void energy_request_set_aside(const struct request *request, uint64_t from_ns, uint64_t until_ns) {
    struct served_request *served = request->served;
    if (!served)
        return;
    if (served->set_aside.to_ns != UINT64_MAX)
        served->set_aside_ns += length_of(served->set_aside);
    served->set_aside = (struct interval){from_ns, until_ns};
}

static void close_request(struct served_request *request, uint64_t end_ns) {
    request->end_ns = end_ns > request->since_ns && end_ns != UINT64_MAX ? end_ns : request->since_ns;
}

void energy_request_forgotten(struct producer *producer, struct request *request) {
    if (request->served)
        forget(producer->energy, request->served);
    request->served = NULL;
}

void energy_request_ended(struct producer *producer, struct request *request, uint64_t since_ns) {
    if (!producer->model->models->energy->is_metered)
        return;
    if (!since_ns) {
        energy_request_forgotten(producer, request);
        return;
    }
    energy_request_served(producer, request, since_ns);
    struct served_request *served = request->served;
    request->served = NULL;
    if (!served) {
        count_skipped(producer->model);
        return;
    }
    close_request(served, request->end_ns);
    served->has_left = request->was_sent;
    served->is_partial =
        request->was_served_elsewhere || (request_is_preempted(request) && !request_ended_preempted(request));
}

void energy_producer_moved(struct producer *producer) {
    if (producer->energy)
        producer->energy->model = producer->model;
}

void energy_producer_gone(struct producer *producer) {
    struct gpu_usage *usage = producer->energy;
    if (!usage)
        return;
    producer->energy = NULL;
    usage->producer = NULL;
    for (struct served_request *request = usage->requests; request; request = request->next) {
        if (request->end_ns != UINT64_MAX)
            continue;
        request->has_left = true;
        close_request(request, producer->now_ns);
    }
    if (!usage->requests)
        usage_free(usage);
}

/* The time up to which all the engine's GPUs have reported, or up to which we have stopped waiting. */
static uint64_t settled_until(const struct gpu_usage *usage, const struct energy_round *round) {
    uint64_t until_ns = round->now_ns;
    uint64_t given_up_ns = until_ns > round->patience_ns ? until_ns - round->patience_ns : 0;
    for (size_t i = 0; i < round->count; i++)
        if (usage->gpus >> i & 1 && round->readings[i].to_ns < until_ns)
            until_ns = round->readings[i].to_ns;
    return until_ns > given_up_ns ? until_ns : given_up_ns;
}

static void sample(struct gpu_usage *usage, const struct served_request *request, uint64_t now_ns) {
    double service_ns =
        service_in(request, (struct interval){0, UINT64_MAX}, (struct interval[2]){0}) - request->set_aside_ns;
    double whole_ns = service_ns * __builtin_popcountll(usage->gpus);
    if (usage->gpus && !request->is_partial && !usage->unseen && request->metered_ns >= LEAST_METERED * whole_ns)
        histogram_observe(model_series(usage->model, METRIC_REQUEST_ENERGY)->histogram, request->joules, 1,
                          epoch_at(now_ns));
    else
        count_skipped(usage->model);
}

void usage_settle(struct gpu_usage *usage, const struct energy_round *round) {
    uint64_t until_ns = settled_until(usage, round);
    for (struct served_request *request = usage->requests, *next; request; request = next) {
        next = request->next;
        if (request->end_ns > until_ns)
            continue;
        if (!request->has_left)
            sample(usage, request, round->now_ns);
        forget(usage, request);
    }
    if (!usage->producer && !usage->requests)
        usage_free(usage);
}

bool energy_awaits(const struct model *model) {
    const struct gpu_usage *usage;
    DL_SEARCH_SCALAR(model->models->energy->usages, usage, model, model);
    return usage != NULL;
}

void energy_forget_model(struct model *model) {
    for (struct gpu_usage *usage = model->models->energy->usages, *next; usage; usage = next) {
        next = usage->next;
        if (usage->model == model)
            usage_free(usage);
    }
    free(model->energy);
}
