/* Sharing GPU energy among requests and models.
 *
 * A meter says only what a GPU used between two readings, and we take its power to be even in that
 * interval. The part of the interval in which any request was in service goes to those requests, in
 * proportion to their time in service. The rest is idle, or unattributed if something else seems to
 * have been at work. Each joule lands in exactly one of the three. */
#pragma once

#include "engine/producer.h"

struct energy *energy_new(void);
/* Every model must have been forgotten. */
void energy_free(struct energy *energy);

/* What producers do. */

/* The producer's engine uses the GPU with this UUID. The text is untrusted. */
void energy_name_device(struct producer *producer, const char *uuid);

/* An open request is in service from `since_ns`. This may be said twice, or never if records drop. */
void energy_request_served(struct producer *producer, struct request *request, uint64_t since_ns);

/* It is not in service while it is preempted. `until_ns` is UINT64_MAX until it resumes. */
void energy_request_set_aside(const struct request *request, uint64_t from_ns, uint64_t until_ns);

/* For just before it closes. `since_ns` is 0 if it was never in service, or if its times are invalid. */
void energy_request_ended(struct producer *producer, struct request *request, uint64_t since_ns);

/* It leaves the table with no end. */
void energy_request_forgotten(struct producer *producer, struct request *request);

void energy_producer_moved(struct producer *producer); /* to another model */
void energy_producer_gone(struct producer *producer);

/* Whether readings that are still to come may add to a model, whose producers have gone. */
bool energy_awaits(const struct model *model);
void energy_forget_model(struct model *model);

/* What the meters say. */

enum { ENERGY_MAX_NAMES = 9, ENERGY_MAX_GPUS = 64 };

struct energy_reading {
    const char *uuids[ENERGY_MAX_NAMES]; /* the card's and its MIG instances'; the rest NULL */
    uint64_t from_ns, to_ns;             /* equal if the GPU has nothing to report */
    double joules, utilization;          /* the second may be NaN */
};

/* Appends the packed labels, as pointers, of each model that has a live producer which names this GPU. */
void energy_list_users(const struct models *models, const struct energy_reading *gpu, struct buffer *labels);

struct energy_round {
    const struct energy_reading *readings;
    size_t count, installed; /* GPUs read, up to ENERGY_MAX_GPUS, and GPUs in the host */
    uint64_t now_ns;
    uint64_t patience_ns; /* how long an ended request waits for its last reading */
};

/* Shares out one reading of each GPU. Requests are followed only from the first call, so a host with
 * no meter pays nothing. */
void energy_share(struct models *models, const struct energy_round *round);
bool energy_is_metered(const struct models *models);

/* What comes of it. Figures that were not measured are NaN. */

enum energy_use { ENERGY_REQUESTS, ENERGY_IDLE, ENERGY_UNATTRIBUTED, ENERGY_USES };

struct energy_cost {
    double joules, joules_per_token;
};

double energy_used(const struct models *models, enum energy_use use);
struct energy_cost energy_since_start(const struct model *model);
struct energy_cost energy_recent(const struct model *model, uint64_t now_ns);

/* Brings the gauges up to date, before they are read. */
void energy_refresh(struct models *models, uint64_t now_ns);
