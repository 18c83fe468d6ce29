/* Which lane each launch belongs to. Launches are asynchronous, so a kernel's times say nothing about
 * its lane: we note the launching thread's lane under the launch's correlation id, which the kernel's
 * record carries. Any thread may call these, and none takes a lock. */
#pragma once

#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* NONE is outside every lane. UNKNOWN is for a launch that we did not see, or have forgotten. */
enum { LANE_NONE, LANE_UNKNOWN, LANE_OVERFLOW, LANE_FIRST_NAMED, LANE_LIMIT = LANE_FIRST_NAMED + 64 };

/* For infermeter/cuda.h: a lane's number, and this thread's innermost bracket. */
EXPORTED uint32_t imcupti_lane(const char *name);
EXPORTED void imcupti_enter(uint32_t lane);

/* This thread's lane by NVTX. It counts only outside brackets. */
void lanes_enter_range(uint32_t lane);

const char *lane_name(uint32_t lane);

void lanes_note_launch(uint32_t correlation_id);
uint32_t lane_of_launch(uint32_t correlation_id);

/* Every launch so far becomes unknown. Call it while launches are not being watched. */
void lanes_forget_launches(void);
