/* What the stand-ins here have beyond the simulated engine's own headers. */
#pragma once

#define REPLAY_MODEL "replay"

void ranks_close(void);

void handoff_open(const char *path);

/* Learns of all that the other process has sent so far. */
void handoff_read(void);
