/* Private to the files that call NVML. */
#pragma once

#include "gpu/nvml.h"
#include "gpu/nvml_abi.h"

struct nvml {
#define MEMBER(name, symbol, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    NVML_CALLS(MEMBER)
    nvml_error_text *error_text;
    bool started;
    uint64_t searched_ns;
    char search_problem[2 * GPU_TEXT_BYTES];
    nvml_device devices[GPU_MAX_DEVICES];

    nvml_event_set events; /* NULL until a GPU is watched */
    size_t watched_count;
    struct watched_gpu {
        nvml_device device;
        char uuid[GPU_TEXT_BYTES]; /* a GPU that has fallen off the bus no longer tells it */
    } watched[GPU_MAX_DEVICES];
};

#define CALL(nvml, function, ...) ((nvml)->function ? (nvml)->function(__VA_ARGS__) : NVML_NO_SUCH_FUNCTION)

static inline bool nvml_is_missing(int status) {
    return status == NVML_NO_SUCH_FUNCTION || status == NVML_OTHER_VERSION;
}

/* Whether it is a call that this GPU, driver or user does not have, which is no fault. */
static inline bool nvml_is_unsupported(int status) {
    return status == NVML_UNSUPPORTED || status == NVML_FORBIDDEN || nvml_is_missing(status);
}

/* nvml_counts.c. Returns the call's status. What a GPU does not give is GPU_UNKNOWN. */
int nvml_read_counts(struct nvml *nvml, nvml_device device, struct gpu_counts *counts);

/* nvml_xids.c. The first may be called again for a GPU, and returns a status. */
int nvml_watch_xids(struct nvml *nvml, nvml_device device, const char *uuid);
void nvml_collect_xids(struct nvml *nvml, struct gpu_sweep *sweep);
void nvml_unwatch_xids(struct nvml *nvml);
