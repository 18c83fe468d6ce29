#include "engine/requests.h"

#include "base/pool.h"
#include "engine/energy.h"
#include "explain/explained.h"

/* A producer's count of open requests falls just before the record of an end is written, so a surplus
 * in the table must last for this long. */
#define SURPLUS_NS (250 * NS_PER_MS)

enum { SWEPT_AT_ONCE = 2048 };

static struct pool rows = {.object_bytes = sizeof(struct request)};

static void list(struct producer *producer, struct request *request, enum request_stage stage) {
    request->stage = stage;
    DL_APPEND(producer->requests.lists[stage], request);
    producer->requests.counts[stage]++;
    producer->model->models->open_request_count += stage == REQUEST_OPEN;
}

static void unlist(struct producer *producer, struct request *request) {
    struct request_table *table = &producer->requests;
    DL_DELETE(table->lists[request->stage], request);
    table->counts[request->stage]--;
    producer->model->models->open_request_count -= request->stage == REQUEST_OPEN;
    if (table->oldest.id == request->id)
        table->oldest = (struct noted_request){0};
    if (table->newest.id == request->id)
        table->newest = (struct noted_request){0};
}

static void free_oldest(struct producer *producer, enum request_stage stage) {
    struct request *request = producer->requests.lists[stage];
    assert(request && producer->requests.by_id);
    unlist(producer, request);
    HASH_DEL(producer->requests.by_id, request);
    identity_drop(request->identity);
    request_extras_free(request->extras);
    pool_give(&rows, request);
}

static void forget_oldest_open(struct producer *producer) {
    energy_request_forgotten(producer, producer->requests.lists[REQUEST_OPEN]);
    free_oldest(producer, REQUEST_OPEN);
}

static size_t open_count(const struct producer *producer) {
    return producer ? producer->requests.counts[REQUEST_OPEN] : 0;
}

static void make_room(struct producer *producer) {
    struct models *models = producer->model->models;
    if (open_count(producer) >= open_count(models->fullest))
        models->fullest = producer;
    if (models->open_request_count < models->settings->max_open_requests)
        return;
    /* The one that was fullest may have emptied since, with no other growing. */
    if (open_count(models->fullest) * HASH_COUNT(models->producers) < models->open_request_count)
        for (struct producer *other = models->producers; other; other = other->hh.next)
            if (open_count(other) > open_count(models->fullest))
                models->fullest = other;
    loss_count(LOSS_REQUEST_LIMIT, 1, models->fullest->model->name, NULL);
    forget_oldest_open(models->fullest);
}

/* A producer numbers its requests one after another, so a multiplication spreads them well enough. */
static unsigned hash_of(uint64_t id) {
    return (unsigned)(id * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

struct request *requests_find(const struct producer *producer, uint64_t id) {
    struct request *request;
    HASH_FIND_BYHASHVALUE(hh, producer->requests.by_id, &id, sizeof id, hash_of(id), request);
    return request;
}

struct request *requests_get(struct producer *producer, uint64_t id) {
    struct request *request = requests_find(producer, id);
    if (request)
        return request;
    make_room(producer);
    request = pool_take(&rows);
    *request = (struct request){.id = id, .short_of = SHORTAGE_UNKNOWN};
    request->identity = identity_new(++producer->model->models->last_request_serial);
    struct journal *journal = producer->model->models->journal;
    if (producer->was_known && journal)
        journal->on_resumed_row(journal, producer, request);
    HASH_ADD_BYHASHVALUE(hh, producer->requests.by_id, id, sizeof id, hash_of(id), request);
    list(producer, request, REQUEST_OPEN);
    return request;
}

void requests_close(struct producer *producer, struct request *request) {
    unlist(producer, request);
    list(producer, request, REQUEST_CLOSED);
}

struct request *requests_settle_next(struct producer *producer) {
    struct request *request = producer->requests.lists[REQUEST_CLOSED];
    if (!request)
        return NULL;
    unlist(producer, request);
    list(producer, request, REQUEST_SETTLED);
    request->settled_in_pass = producer->requests.passes;
    return request;
}

bool requests_sweep(struct producer *producer) {
    struct request_table *table = &producer->requests;
    for (int swept = 0; swept < SWEPT_AT_ONCE; swept++) {
        const struct request *oldest = table->lists[REQUEST_SETTLED];
        if (!oldest || oldest->settled_in_pass == table->passes) {
            table->passes++;
            return true;
        }
        free_oldest(producer, REQUEST_SETTLED);
    }
    return false;
}

void requests_trim(struct producer *producer, size_t most) {
    while (producer->requests.counts[REQUEST_SETTLED] > most)
        free_oldest(producer, REQUEST_SETTLED);
}

/* The producer's count says how many ends were lost, though not which: we take them to be the oldest. */
static void forget_lost_ends(struct producer *producer, uint64_t now_ns) {
    struct request_table *table = &producer->requests;
    uint64_t listed = open_count(producer);
    uint64_t surplus = listed > producer->open_requests ? listed - producer->open_requests : 0;
    if (surplus < table->surplus)
        table->surplus = surplus;
    if (table->surplus && now_ns - table->surplus_ns < SURPLUS_NS)
        return;
    for (uint64_t i = 0; i < table->surplus; i++)
        forget_oldest_open(producer);
    if (table->surplus)
        table->doubted_ns = now_ns;
    table->surplus = surplus - table->surplus;
    table->surplus_ns = now_ns;
}

static void allow_for_unlisted(struct producer *producer) {
    struct request_table *table = &producer->requests;
    table->all_since_ns = table->oldest.arrived_ns;
    if (producer->open_requests <= open_count(producer)) {
        table->unlisted_since_ns = 0;
        return;
    }
    if (!table->oldest.id || time_is_before(table->unlisted_since_ns, table->all_since_ns))
        table->all_since_ns = table->unlisted_since_ns;
    if (!table->newest.id || time_is_before(table->newest.arrived_ns, table->unlisted_since_ns))
        table->newest = (struct noted_request){0, table->unlisted_since_ns};
}

void requests_survey(struct producer *producer, uint64_t now_ns) {
    struct request_table *table = &producer->requests;
    forget_lost_ends(producer, now_ns);
    table->oldest = (struct noted_request){0};
    table->newest = (struct noted_request){0};
    for (const struct request *request = table->lists[REQUEST_OPEN]; request; request = request->next) {
        if (!request->begin_ns)
            continue;
        if (!table->oldest.id || time_is_before(request->begin_ns, table->oldest.arrived_ns))
            table->oldest = (struct noted_request){request->id, request->begin_ns};
        if (!table->newest.id || time_is_before(table->newest.arrived_ns, request->arrived_ns))
            table->newest = (struct noted_request){request->id, request->arrived_ns};
    }
    allow_for_unlisted(producer);
    if (table->doubted_ns && time_is_before(table->newest.arrived_ns, table->doubted_ns))
        table->newest = (struct noted_request){0};
}

void requests_resume(struct producer *producer, const struct notes *notes) {
    const struct noted_request noted[] = {notes->oldest, notes->newest};
    for (size_t i = 0; i < COUNT_OF(noted); i++) {
        if (!noted[i].id)
            continue;
        struct request *request = requests_get(producer, noted[i].id);
        request->arrived_ns = noted[i].arrived_ns;
        if (!request->begin_ns)
            request->begin_ns = noted[i].arrived_ns;
    }
    producer->requests.oldest = notes->oldest;
    producer->requests.newest = notes->newest;
    producer->requests.all_since_ns = notes->open_since_ns;
    producer->requests.unlisted_since_ns = notes->open_since_ns;
}

void requests_free(struct producer *producer) {
    struct models *models = producer->model->models;
    for (enum request_stage stage = 0; stage < REQUEST_STAGES; stage++)
        while (producer->requests.lists[stage])
            free_oldest(producer, stage);
    if (models->fullest == producer)
        models->fullest = NULL;
}
