/* The virtual clock, and the virtual scheduler statistics of the kernel. The linker points the client at both. */
#pragma once

#include <stdint.h>

/* The run starts at this time of CLOCK_MONOTONIC. */
void clock_start(uint64_t start_ns);

/* Since the run's start. */
double clock_seconds(void);
uint64_t clock_ns_at(double seconds);

/* For the ledger alone, which must see all the time that passes. */
void clock_advance(double seconds);

void clock_count_cpu_wait(double seconds);
