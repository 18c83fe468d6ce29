/* What the daemon, which records a GPU's spells of throttling, and the tool, which reads them, agree on. */
#pragma once

enum {
    THROTTLE_RETOLD_SECONDS = 600, /* a long spell is told of again, so that no reader has to look further back */
    THROTTLE_QUIET_SECONDS = 30    /* with no throttling, after which it is over */
};
