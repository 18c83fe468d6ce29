#include "engine/engines.h"

#include "engine/arrivals.h"
#include "engine/explaining.h"
#include "engine/health.h"
#include "engine/ranks.h"
#include "engine/scheduler.h"

static void count_state(struct producer *producer) {
    static const struct scheduler_state NOTHING = {0};
    scheduler_set(producer, producer_gives_state(producer) ? &producer->published : &NOTHING,
                  producer->kv_block_tokens);
}

static void choose_publishing_rank(struct engine *engine) {
    struct rank *rank = engine->ranks;
    while (rank && !(rank->producer && rank->producer->published.publishers))
        rank = rank->next;
    engine->publishing_rank = rank;
    if (rank)
        rank->has_published = true;
    for (struct producer *member = engine->members; member; member = member->next_member)
        count_state(member);
}

void engines_publish(struct producer *producer, const struct scheduler_state *state, uint32_t kv_block_tokens) {
    bool has_changed_role = state->publishers != producer->published.publishers;
    producer->published = *state;
    producer->kv_block_tokens = kv_block_tokens;
    if (producer->rank && has_changed_role)
        choose_publishing_rank(producer->engine);
    else
        count_state(producer);
}

static struct engine *new_engine(struct model *model, const char *group) {
    struct models *models = model->models;
    struct engine *engine = alloc_zeroed(sizeof *engine);
    *engine = (struct engine){.id = ++models->last_engine_id, .model = model, .group = copy_text_if_any(group)};
    HASH_ADD(hh, models->engines, id, sizeof engine->id, engine);
    return engine;
}

static void free_engine(struct engine *engine) {
    while (engine->ranks)
        rank_remove(engine, engine->ranks);
    health_hide_engine(engine);
    HASH_DEL(engine->model->models->engines, engine);
    free(engine->group);
    free(engine);
}

static void add_member(struct engine *engine, struct producer *producer) {
    producer->engine = engine;
    producer->has_looked = false;
    engine->member_count++;
    engine->front_end_steps |= !producer->rank && (producer->has_stepped || producer->wanted.is_scheduler);
    DL_APPEND2(engine->members, producer, prev_member, next_member);
    choose_publishing_rank(engine);
}

void engines_add(struct producer *producer) {
    add_member(new_engine(producer->model, NULL), producer);
}

/* A later front end that has recorded nothing yet is most likely its successor, and loading. */
static bool has_successor(const struct producer *producer) {
    for (const struct producer *other = producer->next_member; other && !producer->rank; other = other->next_member)
        if (!other->rank && !other->applied && !other->dropped && !other->has_notes)
            return true;
    return false;
}

/* The work that it alone knew of would vanish with it, while the others wait for it in vain. */
static void note_death(struct engine *engine, const struct producer *producer) {
    if (!producer->rank && !producer->scheduler.publishers)
        return;
    struct lost_member *lost = &engine->lost;
    bool had_work = health_state_has_work(producer) || (producer->open_requests && health_has_work(engine));
    lost->had_work |= had_work && !has_successor(producer);
    if (producer->scheduler.publishers)
        lost->published_ns = producer->published_ns;
    if (!lost->rank_plus_1 && producer->rank)
        lost->rank_plus_1 = producer->rank->number + 1;
    lost->died_ns = producer->now_ns;
}

static void end_rank(struct producer *producer) {
    struct rank *rank = producer->rank;
    rank->producer = NULL;
    rank->ended_ns = producer->now_ns;
    rank->has_died = producer->has_died;
    rank->last_activity = producer->activity;
    producer->activity = (struct activity){0};
}

void engines_remove(struct producer *producer, bool has_ended) {
    struct engine *engine = producer->engine;
    if (producer->has_died)
        note_death(engine, producer);
    for (struct stage *stage = engine->stages; stage && engine->member_count == 1; stage = stage->next)
        arrivals_assess(engine, stage, monotonic_ns());
    explaining_remove_member(producer);
    if (producer->rank && has_ended)
        end_rank(producer);
    else if (producer->rank)
        rank_remove(engine, producer->rank);
    DL_DELETE2(engine->members, producer, prev_member, next_member);
    engine->member_count--;
    engine->looked_count -= producer->has_looked;
    producer->rank = NULL;
    producer->engine = NULL;
    if (!engine->members) {
        free_engine(engine);
        return;
    }
    health_pass_on_signs(producer, engine->members);
    choose_publishing_rank(engine);
}

static struct engine *find_group(const struct model *model, const char *name) {
    for (const struct producer *other = model->producers; other; other = other->next)
        if (other->engine->group && strcmp(other->engine->group, name) == 0)
            return other->engine;
    return NULL;
}

static void claim_rank(struct engine *engine, struct producer *producer) {
    const struct membership *wanted = &producer->wanted;
    engine->size = wanted->ranks;
    for (struct rank *rank = engine->ranks, *next; rank; rank = next) {
        next = rank->next;
        if (!rank->producer && (rank->number == wanted->rank || rank->number >= wanted->ranks))
            rank_remove(engine, rank);
    }
    producer->rank = rank_add(engine, wanted->rank, wanted->stage);
    producer->rank->producer = producer;
    producer->rank->pid = producer->pid;
}

/* A new member ends the loss, unless a rank that died still has no successor: it may be a peer that was found late.
 * One that an earlier daemon knew is no successor, and its notes say who was lost. */
static void recall_loss(struct engine *engine, struct producer *producer) {
    struct lost_member lost = producer->noted_loss;
    producer->noted_loss = (struct lost_member){0};
    bool is_new = !producer->has_notes || producer->looked_ns;
    const struct rank *dead;
    DL_SEARCH_SCALAR(engine->ranks, dead, has_died, true);
    if (dead)
        engine->lost.rank_plus_1 = dead->number + 1;
    else if (is_new && (producer->rank || !engine->lost.rank_plus_1))
        engine->lost = (struct lost_member){0};
    if (!lost.died_ns)
        return;
    engine->lost = lost;
    uint64_t number = lost.rank_plus_1 - 1;
    if (!producer->rank || number >= engine->size || rank_find(engine, (uint32_t)number))
        return;
    struct rank *rank = rank_add(engine, (uint32_t)number, producer->rank->stage->number);
    rank->ended_ns = lost.died_ns;
    rank->has_died = true;
}

/* The live producer that has the rank which this one asks for, or NULL. */
static struct producer *find_holder(const struct producer *producer) {
    const struct membership *wanted = &producer->wanted;
    const struct engine *engine = find_group(producer->model, wanted->group);
    const struct rank *rank = engine && wanted->is_rank ? rank_find(engine, wanted->rank) : NULL;
    return rank ? rank->producer : NULL;
}

static void leave_group(struct producer *producer) {
    engines_remove(producer, false);
    engines_add(producer);
}

/* Takes a producer that is an engine alone. Returns false if its rank is taken. */
static bool join_group(struct producer *producer) {
    const struct membership *wanted = &producer->wanted;
    struct producer *holder = find_holder(producer);
    /* After a restart, which of two claimants is found first must not decide. */
    if (holder && (!producer->held_rank || holder->held_rank))
        return false;
    if (holder)
        leave_group(holder);
    struct engine *engine = find_group(producer->model, wanted->group);
    engines_remove(producer, false);
    if (!engine)
        engine = new_engine(producer->model, wanted->group);
    if (wanted->is_rank)
        claim_rank(engine, producer);
    add_member(engine, producer);
    recall_loss(engine, producer);
    return true;
}

/* The overflow model holds producers of many models, whose groups must not meet. */
static bool is_waiting_to_join(const struct producer *producer) {
    return producer->wanted.group && !producer->engine->group && !producer->lacks_own_model;
}

void engines_ask(struct producer *producer, const struct membership *membership) {
    free((char *)producer->wanted.group);
    producer->wanted = *membership;
    producer->wanted.group = copy_text_if_any(membership->group);
    if (producer->engine->group) {
        producer->held_rank = false;
        leave_group(producer);
    }
    if (!is_waiting_to_join(producer))
        return;
    bool has_joined = join_group(producer);
    if (!has_joined && !producer->has_ended && !find_holder(producer)->has_ended)
        loss_count(LOSS_RANK_TAKEN, 1, membership->group, producer->segment_name);
}

bool engines_try_again(struct producer *producer) {
    return is_waiting_to_join(producer) && join_group(producer);
}
