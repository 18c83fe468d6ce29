#include "engine/engine.h"

const char *const HEALTH_NAMES[HEALTH_COUNT] = {"idle", "working", "paused", "not_judged", "starved", "stalled"};

const struct producer *producer_after(const struct models *models, uint64_t serial) {
    const struct producer *producer;
    HASH_FIND(hh, models->producers, &serial, sizeof serial, producer);
    if (!producer)
        producer = models->producers;
    while (producer && producer->serial <= serial)
        producer = producer->hh.next;
    return producer;
}

const struct engine *engine_by_id(const struct models *models, uint64_t id) {
    const struct engine *engine;
    HASH_FIND(hh, models->engines, &id, sizeof id, engine);
    return engine;
}

const struct engine *engine_after(const struct models *models, uint64_t id) {
    const struct engine *engine = engine_by_id(models, id);
    if (!engine)
        engine = models->engines;
    while (engine && engine->id <= id)
        engine = engine->hh.next;
    return engine;
}

struct engine_load engine_load(const struct engine *engine) {
    struct engine_load load = {0};
    for (const struct producer *member = engine->members; member; member = member->next_member) {
        load.waiting += member->scheduler.waiting;
        load.running += member->scheduler.running;
        load.open += member->open_requests;
    }
    return load;
}

const char *engine_unjudged_reason(const struct engine *engine) {
    for (const struct producer *member = engine->members; member; member = member->next_member) {
        if (member->unjudged_reason)
            return member->unjudged_reason;
        if (!member->is_recording)
            return "a producer is at level off";
    }
    return NULL;
}

const struct producer *engine_subject(const struct engine *engine) {
    for (const struct rank *rank = engine->ranks; rank; rank = rank->next)
        if (rank->is_blamed && rank->producer)
            return rank->producer;
    for (const struct producer *member = engine->members; member; member = member->next_member)
        if (member->scheduler.publishers)
            return member;
    for (const struct rank *rank = engine->ranks; rank; rank = rank->next)
        if (rank->producer)
            return rank->producer;
    return engine->members;
}
