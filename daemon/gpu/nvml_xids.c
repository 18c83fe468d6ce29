/* Collects Xid errors, which NVML queues from the moment that a GPU is watched. */
#include "base/clock.h"
#include "gpu/nvml_library.h"

#include <stdio.h>
#include <string.h>

/* The rest of a storm waits in the driver. NVML's own number for an Xid that it does not know is 999. */
enum { MOST_IN_A_SWEEP = 16, UNKNOWN_XID = 999 };

static const struct watched_gpu *find_watched(const struct nvml *nvml, nvml_device device) {
    for (size_t i = 0; i < nvml->watched_count; i++)
        if (nvml->watched[i].device == device)
            return &nvml->watched[i];
    return NULL;
}

int nvml_watch_xids(struct nvml *nvml, nvml_device device, const char *uuid) {
    if (find_watched(nvml, device))
        return NVML_OK;
    if (nvml->watched_count == GPU_MAX_DEVICES)
        return NVML_UNSUPPORTED;
    nvml_event_set events = nvml->events;
    int status = events ? NVML_OK : CALL(nvml, new_event_set, &events);
    if (status)
        return status;
    nvml->events = events;
    status = CALL(nvml, watch, device, NVML_XID_EVENT, events);
    if (status)
        return status;
    struct watched_gpu *watched = &nvml->watched[nvml->watched_count++];
    watched->device = device;
    snprintf(watched->uuid, sizeof watched->uuid, "%s", uuid);
    return NVML_OK;
}

void nvml_collect_xids(struct nvml *nvml, struct gpu_sweep *sweep) {
    for (int taken = 0; nvml->watched_count && taken < MOST_IN_A_SWEEP; taken++) {
        struct nvml_event event = {0};
        /* A GPU that makes this fail is reported by its other calls. */
        if (CALL(nvml, next_event, nvml->events, &event, 0))
            return;
        const struct watched_gpu *watched = find_watched(nvml, event.device);
        if (!watched || event.type != NVML_XID_EVENT)
            continue;
        struct gpu_xid *xid = &sweep->xids[sweep->xid_count++ % GPU_KEPT_XIDS];
        memcpy(xid->uuid, watched->uuid, sizeof xid->uuid);
        xid->noticed_ns = monotonic_ns();
        xid->code = event.xid < UNKNOWN_XID ? (unsigned)event.xid : UNKNOWN_XID;
    }
}

void nvml_unwatch_xids(struct nvml *nvml) {
    if (nvml->events)
        CALL(nvml, free_event_set, nvml->events);
    nvml->events = NULL;
    nvml->watched_count = 0;
}
