/* Follows which GPUs each engine uses, and which requests it has in service. */
#include "engine/energy_engine.h"

#include "engine/model_series.h"

#include <strings.h>

enum { MAX_REQUESTS = 1 << 16, MAX_RATES = 1 << 16 };

/* A request gives a sample only if this much of its service was metered. */
#define LEAST_METERED 0.9

struct gpu_usage *usage_of(struct engine *engine) {
    if (engine->energy)
        return engine->energy;
    struct energy *energy = engine->model->models->energy;
    struct gpu_usage *usage = alloc_zeroed(sizeof *usage);
    engine->energy = usage;
    usage->engine = engine;
    usage->model = engine->model;
    DL_APPEND(energy->usages, usage);
    return usage;
}

/* CUDA gives a producer 16 bytes, and does not say whether NVML spells them GPU- or MIG-. */
static const char *digits_of(const char *uuid) {
    return strncasecmp(uuid, "GPU-", 4) == 0 || strncasecmp(uuid, "MIG-", 4) == 0 ? uuid + 4 : uuid;
}

void energy_name_device(struct engine *engine, const char *uuid) {
    struct gpu_usage *usage = usage_of(engine);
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

static void warn_once(const struct gpu_usage *usage, const char *advice, const char *uuid) {
    LOG_ONCE(uuid ? uuid : usage->model->name, LOG_LEVEL_WARN, advice, LOG_TEXT("model_name", usage->model->name),
             LOG_TEXT("uuid", uuid));
}

void usage_place(struct gpu_usage *usage, const struct energy_round *round) {
    usage->unseen = 0;
    usage->gpus = !usage->uuid_count && round->installed == 1 && round->count == 1;
    if (!usage->uuid_count && round->installed > 1)
        warn_once(usage, "this host has several GPUs, so a producer gets no energy until it names its own", NULL);
    for (size_t i = 0; round->count && i < usage->uuid_count; i++) {
        size_t gpu = 0;
        while (gpu < round->count && !answers_to(&round->readings[gpu], usage->uuids[i]))
            gpu++;
        usage->unseen += gpu == round->count;
        if (gpu < round->count)
            usage->gpus |= UINT64_C(1) << gpu;
        else
            warn_once(usage, "a producer names a GPU that NVML does not show", usage->uuids[i]);
    }
}

static struct served_request *find_request(struct gpu_usage *usage, uint64_t id) {
    struct served_request *request;
    HASH_FIND(hh, usage->requests, &id, sizeof id, request);
    return request;
}

static void forget(struct gpu_usage *usage, struct served_request *request) {
    usage->open -= request->end_ns == UINT64_MAX;
    HASH_DEL(usage->requests, request);
    free(request);
}

static void count_skipped(struct model *model) {
    counter_add(model_series(model, METRIC_REQUEST_ENERGY_SKIPPED), 1);
}

void usage_keep_rate(struct gpu_usage *usage, struct energy_rate rate) {
    struct buffer *rates = &usage->rates;
    if (rates->size == MAX_RATES * sizeof rate) {
        rates->size /= 2;
        memcpy(rates->bytes, rates->bytes + rates->size, rates->size);
    }
    buffer_add(rates, &rate, sizeof rate);
}

/* An engine may report a request only when it ends. Until then it was one of the unnamed, and took
 * what they did. The GPUs of one round are read at slightly different times, hence the allowance. */
static void add_earlier_shares(const struct gpu_usage *usage, struct served_request *request) {
    const struct energy_rate *rates = (const struct energy_rate *)usage->rates.bytes;
    size_t count = usage->rates.size / sizeof *rates;
    while (count-- && rates[count].interval.to_ns + NS_PER_SECOND > request->since_ns)
        add_share(request, rates[count]);
    request->was_unnamed = request->metered_ns > 0;
}

uint64_t usage_catch_up(struct gpu_usage *usage) {
    uint64_t named = 0;
    for (struct served_request *request = usage->requests; request; request = request->hh.next) {
        if (!request->is_seen)
            add_earlier_shares(usage, request);
        request->is_seen = true;
        /* One that we first hear of at its end has left the scheduler's count, and others have not. */
        named += !request->was_unnamed || request->end_ns == UINT64_MAX;
    }
    return named;
}

void energy_request_served(struct engine *engine, uint64_t id, uint64_t since_ns) {
    if (!engine->model->models->energy->is_metered)
        return;
    struct gpu_usage *usage = usage_of(engine);
    if (HASH_COUNT(usage->requests) >= MAX_REQUESTS || find_request(usage, id))
        return;
    struct served_request *request = alloc_zeroed(sizeof *request);
    *request = (struct served_request){.id = id, .since_ns = since_ns, .end_ns = UINT64_MAX};
    HASH_ADD(hh, usage->requests, id, sizeof id, request);
    usage->open++;
}

static void close_request(struct gpu_usage *usage, struct served_request *request, uint64_t end_ns) {
    request->end_ns = end_ns > request->since_ns && end_ns != UINT64_MAX ? end_ns : request->since_ns;
    usage->open--;
}

void energy_request_ended(struct engine *engine, uint64_t id, uint64_t since_ns, uint64_t end_ns) {
    if (!engine->model->models->energy->is_metered || (!since_ns && !engine->energy))
        return;
    if (since_ns)
        energy_request_served(engine, id, since_ns);
    struct gpu_usage *usage = engine->energy;
    struct served_request *request = find_request(usage, id);
    if (!request && since_ns)
        count_skipped(engine->model);
    if (!request || request->end_ns != UINT64_MAX)
        return;
    if (since_ns)
        close_request(usage, request, end_ns);
    else
        forget(usage, request);
}

void energy_engine_moved(struct engine *engine) {
    if (engine->energy)
        engine->energy->model = engine->model;
}

void energy_engine_gone(struct engine *engine) {
    struct gpu_usage *usage = engine->energy;
    if (!usage)
        return;
    engine->energy = NULL;
    usage->engine = NULL;
    for (struct served_request *request = usage->requests; request; request = request->hh.next) {
        request->abandoned = request->end_ns == UINT64_MAX;
        if (request->abandoned)
            close_request(usage, request, engine->now_ns);
    }
    if (!usage->requests)
        usage_free(usage);
}

/* A request whose end was dropped would draw energy for ever. The engine's count of open requests
 * cannot drop, so it says how many there are, though not which: we take them to be the oldest. That
 * count moves just before the record is written, so a surplus must last for two rounds. */
static void forget_unseen_ends(struct gpu_usage *usage) {
    uint64_t truly_open = usage->engine->open_requests;
    uint64_t surplus = usage->open > truly_open ? usage->open - truly_open : 0;
    uint64_t lasting = surplus < usage->surplus ? surplus : usage->surplus;
    usage->surplus = surplus - lasting;
    for (struct served_request *request = usage->requests, *next; request && lasting; request = next) {
        next = request->hh.next;
        if (request->end_ns != UINT64_MAX)
            continue;
        forget(usage, request);
        lasting--;
    }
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
    double whole_ns = (double)(request->end_ns - request->since_ns) * __builtin_popcountll(usage->gpus);
    if (usage->gpus && !usage->unseen && request->metered_ns >= LEAST_METERED * whole_ns)
        histogram_observe(model_series(usage->model, METRIC_REQUEST_ENERGY)->histogram, request->joules, 1,
                          epoch_at(now_ns));
    else
        count_skipped(usage->model);
}

void usage_settle(struct gpu_usage *usage, const struct energy_round *round) {
    uint64_t until_ns = settled_until(usage, round);
    if (usage->engine)
        forget_unseen_ends(usage);
    for (struct served_request *request = usage->requests, *next; request; request = next) {
        next = request->hh.next;
        if (request->end_ns > until_ns)
            continue;
        if (!request->abandoned)
            sample(usage, request, round->now_ns);
        forget(usage, request);
    }
    if (!usage->engine && !usage->requests)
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

void usage_free(struct gpu_usage *usage) {
    while (usage->requests)
        forget(usage, usage->requests);
    for (size_t i = 0; i < usage->uuid_count; i++)
        free(usage->uuids[i]);
    buffer_free(&usage->rates);
    if (usage->engine)
        usage->engine->energy = NULL;
    DL_DELETE(usage->model->models->energy->usages, usage);
    free(usage);
}
