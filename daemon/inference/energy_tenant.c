/* Follows which GPUs each engine uses, and which requests it has in service. */
#include "inference/energy_tenant.h"

#include "base/alloc.h"

#include <strings.h>
#include <utlist.h>

enum { MAX_SERVICES = 1 << 16, MAX_TARIFFS = 1 << 16 };

/* A request gives a sample only if this much of its service was metered. */
#define LEAST_METERED 0.9

struct energy *energy_of(struct inference *inference) {
    if (!inference->energy)
        inference->energy = alloc_zeroed(sizeof *inference->energy);
    return inference->energy;
}

struct engine_energy *tenant_of(struct engine *engine) {
    if (engine->energy)
        return engine->energy;
    struct energy *energy = energy_of(engine->model->inference);
    struct engine_energy *tenant = engine->energy = alloc_zeroed(sizeof *tenant);
    tenant->engine = engine;
    tenant->model = engine->model;
    DL_APPEND(energy->tenants, tenant);
    return tenant;
}

/* CUDA gives a producer 16 bytes, and does not say whether NVML spells them GPU- or MIG-. */
static const char *digits_of(const char *uuid) {
    return strncasecmp(uuid, "GPU-", 4) == 0 || strncasecmp(uuid, "MIG-", 4) == 0 ? uuid + 4 : uuid;
}

void energy_name_device(struct engine *engine, const char *uuid) {
    struct engine_energy *tenant = tenant_of(engine);
    if (tenant->uuid_count < COUNT_OF(tenant->uuids))
        tenant->uuids[tenant->uuid_count++] = copy_text(uuid);
    else
        loss_count(engine->model->inference->store, LOSS_REFUSED_ARGUMENT, 1, uuid, "a producer may name 64 GPUs");
}

static bool answers_to(const struct energy_reading *reading, const char *uuid) {
    for (size_t i = 0; i < ENERGY_MAX_NAMES && reading->uuids[i]; i++)
        if (strcasecmp(digits_of(reading->uuids[i]), digits_of(uuid)) == 0)
            return true;
    return false;
}

static void warn_once(const struct engine_energy *tenant, const char *advice, const char *uuid) {
    if (log_is_first(advice, uuid ? uuid : tenant->model->name))
        LOG(LOG_LEVEL_WARN, advice, LOG_TEXT("model_name", tenant->model->name), LOG_TEXT("uuid", uuid));
}

void tenant_place(struct engine_energy *tenant, const struct energy_round *round) {
    tenant->unseen = 0;
    tenant->gpus = !tenant->uuid_count && round->installed == 1 && round->count == 1;
    if (!tenant->uuid_count && round->installed > 1)
        warn_once(tenant, "this host has several GPUs, so a producer gets no energy until it names its own", NULL);
    for (size_t i = 0; round->count && i < tenant->uuid_count; i++) {
        size_t gpu = 0;
        while (gpu < round->count && !answers_to(&round->readings[gpu], tenant->uuids[i]))
            gpu++;
        tenant->unseen += gpu == round->count;
        if (gpu < round->count)
            tenant->gpus |= UINT64_C(1) << gpu;
        else
            warn_once(tenant, "a producer names a GPU that NVML does not show", tenant->uuids[i]);
    }
}

static struct service *find_service(struct engine_energy *tenant, uint64_t id) {
    struct service *service;
    HASH_FIND(hh, tenant->services, &id, sizeof id, service);
    return service;
}

static void forget(struct engine_energy *tenant, struct service *service) {
    tenant->open -= service->end_ns == UINT64_MAX;
    HASH_DEL(tenant->services, service);
    free(service);
}

static void count_skipped(struct model *model) {
    model_series(model, METRIC_REQUEST_ENERGY_SKIPPED)->value++;
}

void tenant_keep_tariff(struct engine_energy *tenant, struct tariff tariff) {
    struct buffer *kept = &tenant->tariffs;
    if (kept->size == MAX_TARIFFS * sizeof tariff) {
        kept->size /= 2;
        memcpy(kept->bytes, kept->bytes + kept->size, kept->size);
    }
    buffer_add(kept, &tariff, sizeof tariff);
}

/* An engine may report a request only when it ends. Until then it was one of the unnamed, and has paid
 * what they did. The GPUs of one round are read at slightly different times, hence the allowance. */
static void charge_for_the_past(const struct engine_energy *tenant, struct service *service) {
    const struct tariff *tariffs = (const struct tariff *)tenant->tariffs.bytes;
    size_t count = tenant->tariffs.size / sizeof *tariffs;
    while (count-- && tariffs[count].interval.to_ns + NS_PER_SECOND > service->since_ns)
        charge(service, tariffs[count]);
    service->was_unnamed = service->metered_ns > 0;
}

uint64_t tenant_catch_up(struct engine_energy *tenant) {
    uint64_t named = 0;
    for (struct service *service = tenant->services; service; service = service->hh.next) {
        if (!service->is_seen)
            charge_for_the_past(tenant, service);
        service->is_seen = true;
        /* One that we first hear of at its end has left the scheduler's count, and others have not. */
        named += !service->was_unnamed || service->end_ns == UINT64_MAX;
    }
    return named;
}

void energy_request_served(struct engine *engine, uint64_t id, uint64_t since_ns) {
    if (!energy_is_metered(engine->model->inference))
        return;
    struct engine_energy *tenant = tenant_of(engine);
    if (HASH_COUNT(tenant->services) >= MAX_SERVICES || find_service(tenant, id))
        return;
    struct service *service = alloc_zeroed(sizeof *service);
    *service = (struct service){.id = id, .since_ns = since_ns - engine->clock_offset_ns, .end_ns = UINT64_MAX};
    HASH_ADD(hh, tenant->services, id, sizeof id, service);
    tenant->open++;
}

static void close_service(struct engine_energy *tenant, struct service *service, uint64_t end_ns) {
    service->end_ns = end_ns > service->since_ns && end_ns != UINT64_MAX ? end_ns : service->since_ns;
    tenant->open--;
}

void energy_request_ended(struct engine *engine, uint64_t id, uint64_t since_ns, uint64_t end_ns) {
    if (!energy_is_metered(engine->model->inference) || (!since_ns && !engine->energy))
        return;
    if (since_ns)
        energy_request_served(engine, id, since_ns);
    struct engine_energy *tenant = engine->energy;
    struct service *service = find_service(tenant, id);
    if (!service && since_ns)
        count_skipped(engine->model);
    if (!service || service->end_ns != UINT64_MAX)
        return;
    if (since_ns)
        close_service(tenant, service, end_ns - engine->clock_offset_ns);
    else
        forget(tenant, service);
}

void energy_engine_gone(struct engine *engine) {
    struct engine_energy *tenant = engine->energy;
    if (!tenant)
        return;
    engine->energy = NULL;
    tenant->engine = NULL;
    for (struct service *service = tenant->services; service; service = service->hh.next) {
        service->abandoned = service->end_ns == UINT64_MAX;
        if (service->abandoned)
            close_service(tenant, service, engine->now_ns - engine->clock_offset_ns);
    }
    if (!tenant->services)
        tenant_free(tenant);
}

/* A request whose end was dropped would draw energy for ever. The engine's count of open requests
 * cannot drop, so it says how many there are, though not which: we take them to be the oldest. That
 * count moves just before the record is written, so a surplus must last for two rounds. */
static void forget_unseen_ends(struct engine_energy *tenant) {
    uint64_t truly_open = tenant->engine->open_requests;
    uint64_t surplus = tenant->open > truly_open ? tenant->open - truly_open : 0;
    uint64_t lasting = surplus < tenant->surplus ? surplus : tenant->surplus;
    tenant->surplus = surplus - lasting;
    for (struct service *service = tenant->services, *next; service && lasting; service = next) {
        next = service->hh.next;
        if (service->end_ns != UINT64_MAX)
            continue;
        forget(tenant, service);
        lasting--;
    }
}

/* The time up to which all the tenant's GPUs have reported, or up to which we have stopped waiting. */
static uint64_t settled_until(const struct engine_energy *tenant, const struct energy_round *round) {
    uint64_t until_ns = round->now_ns, given_up_ns = until_ns > round->patience_ns ? until_ns - round->patience_ns : 0;
    for (size_t i = 0; i < round->count; i++)
        if (tenant->gpus >> i & 1 && round->readings[i].to_ns < until_ns)
            until_ns = round->readings[i].to_ns;
    return until_ns > given_up_ns ? until_ns : given_up_ns;
}

static void sample(struct engine_energy *tenant, const struct service *service, uint64_t now_ns) {
    double whole_ns = (double)(service->end_ns - service->since_ns) * __builtin_popcountll(tenant->gpus);
    if (tenant->gpus && !tenant->unseen && service->metered_ns >= LEAST_METERED * whole_ns)
        histogram_observe(model_series(tenant->model, METRIC_REQUEST_ENERGY)->histogram, service->joules, 1,
                          epoch_at(now_ns));
    else
        count_skipped(tenant->model);
}

void tenant_settle(struct engine_energy *tenant, const struct energy_round *round) {
    uint64_t until_ns = settled_until(tenant, round);
    if (tenant->engine)
        forget_unseen_ends(tenant);
    for (struct service *service = tenant->services, *next; service; service = next) {
        next = service->hh.next;
        if (service->end_ns > until_ns)
            continue;
        if (!service->abandoned)
            sample(tenant, service, round->now_ns);
        forget(tenant, service);
    }
    if (!tenant->engine && !tenant->services)
        tenant_free(tenant);
}

void tenant_free(struct engine_energy *tenant) {
    while (tenant->services)
        forget(tenant, tenant->services);
    for (size_t i = 0; i < tenant->uuid_count; i++)
        free(tenant->uuids[i]);
    buffer_free(&tenant->tariffs);
    if (tenant->engine)
        tenant->engine->energy = NULL;
    DL_DELETE(tenant->model->inference->energy->tenants, tenant);
    free(tenant);
}
