/* The daemon's metrics about its own process. */
#pragma once

#include "store/store.h"

struct process_metrics {
    struct series *cpu, *resident, *virtual, *open_fds, *max_fds, *log_lines_lost;
    uint64_t read_ns;
};

void process_metrics_start(struct process_metrics *process, struct store *store);
void process_metrics_refresh(struct process_metrics *process);
