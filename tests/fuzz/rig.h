/* The daemon's own parts, wired as main.c wires them, on a channel of this process's own. */
#pragma once

#include "settings.h"

struct rig {
    struct settings settings;
    uv_loop_t loop;
    struct pipeline pipeline;
    char channel[32];
};

enum { RIG_WITH_VLLM = 1, RIG_WITH_OBJECTIVES = 4 | 128 };

/* Sets limits that a small input can reach. Each of the low bits of `variant` turns something on. */
void rig_configure(struct rig *rig, unsigned variant);

/* Takes the settings as they are, but for the channel. */
void rig_start(struct rig *rig);
void rig_stop(struct rig *rig);

/* Renders every export and the state file, and aborts unless each is sound. */
void rig_check_outputs(struct rig *rig);
