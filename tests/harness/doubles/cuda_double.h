/* How the stand-in CUPTI watches the stand-in driver. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct double_kernel {
    const char *name;
    uint64_t start_ns, end_ns;
    uint32_t correlation_id, stream, graph, device;
    bool is_memory_node; /* a graph's memset, which is no kernel */
};

struct double_observer {
    /* At a launch call. Returns whether its kernels are to be traced. */
    bool (*launching)(uint32_t callback_id, uint32_t correlation_id);
    void (*finished)(const struct double_kernel *kernel);
};

void cuda_double_observe(const struct double_observer *observer);

/* Takes GPU memory for good. */
void cuda_double_leak(uint64_t bytes);
