/* The UUIDs by which a producer may name a card: its own, and those of its MIG instances. */
#pragma once

#include "engine/energy.h"
#include "gpu/reading.h"

static_assert((int)GPU_MAX_MIG_INSTANCES < (int)ENERGY_MAX_NAMES, "a card and its MIG instances must fit");

/* A reading that has only those names, which it borrows. */
static inline struct energy_reading gpu_names(const struct gpu_identity *gpu) {
    struct energy_reading names = {.uuids = {gpu->uuid}};
    for (size_t i = 0; i < gpu->mig_count; i++)
        names.uuids[i + 1] = gpu->mig_uuids[i];
    return names;
}
