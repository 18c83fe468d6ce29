/* What has happened to the GPUs. Each incident goes to the history, if there is one, and the latest stay here too.
 *
 * One is reported for each model that names the GPU at the time, or else once for the whole host. */
#pragma once

#include "engine/model.h"
#include "gpu/health.h"
#include "gpu/throttle.h"

struct gpu_incident {
    const char *kind;
    uint64_t time_ns;
    const char *uuid; /* its device's, which stays */
    char *labels;     /* its model's, packed, or NULL */
    char *text;
};

struct gpu_incidents {
    struct models *models;
    struct buffer latest;      /* of struct gpu_incident, in the order of reporting */
    uint64_t complete_from_ns; /* none since then has been let go */
};

/* One that repeats within ten seconds is only counted. */
void gpu_incidents_note_xid(struct gpu_incidents *incidents, const struct gpu_identity *gpu, struct xid_tally *tally);

void gpu_incidents_note_throttle(struct gpu_incidents *incidents, const struct gpu_identity *gpu,
                                 struct throttle *throttle, enum throttle_news news);

void gpu_incidents_free(struct gpu_incidents *incidents);
