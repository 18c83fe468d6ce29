#include "engine/producers.h"

#include "engine/engines.h"
#include "engine/health.h"
#include "engine/models.h"
#include "engine/requests.h"

/* Two handles in one process, or two pid namespaces, can show the same pid. */
static void choose_pid_label(struct producer *producer, const struct models *models) {
    unsigned suffix = 1;
    for (const struct producer *other = models->producers; other; other = other->hh.next) {
        if (other->pid != producer->pid)
            continue;
        const char *dash = strchr(other->pid_label, '-');
        unsigned taken = dash ? (unsigned)strtoul(dash + 1, NULL, 10) : 1;
        suffix = taken < suffix ? suffix : taken + 1;
    }
    snprintf(producer->pid_label, sizeof producer->pid_label, suffix > 1 ? "%u-%u" : "%u", producer->pid, suffix);
}

void producer_join(struct producer *producer, struct models *models, const char *model_name,
                   const struct notes *notes) {
    choose_pid_label(producer, models);
    producer->serial = ++models->last_serial;
    producer->now_ns = monotonic_ns();
    producer->active_ns = producer->now_ns;
    producer->verdicts.may_have_lost = producer->was_known; /* to an earlier daemon */
    models_attach(producer, models, model_name, producer->labels);
    HASH_ADD(hh, models->producers, serial, sizeof producer->serial, producer);
    engines_add(producer);
    health_resume(producer, notes);
    requests_resume(producer, notes);
}

void producer_leave(struct producer *producer) {
    HASH_DEL(producer->model->models->producers, producer);
    health_hide_producer(producer);
    engines_remove(producer, true);
    requests_free(producer);
    models_detach(producer);
    activity_free(&producer->activity);
    free((char *)producer->wanted.group);
    free(producer->unjudged_reason);
}

bool producer_move_to_own_model(struct producer *producer, const char *model_name) {
    if (!models_move_to_own(producer, model_name, producer->labels))
        return false;
    /* Those gauges name the model. It is an engine alone, as the overflow model has no groups. */
    health_hide_producer(producer);
    health_hide_engine(producer->engine);
    producer->engine->model = producer->model;
    return true;
}

void producers_refresh(struct models *models, uint64_t now_ns) {
    for (struct producer *producer = models->producers; producer; producer = producer->hh.next)
        if (producer->model->producers == producer)
            model_refresh(producer->model, now_ns);
}
