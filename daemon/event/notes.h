/* What a daemon leaves in a segment for the next one, so that a restart clears no stall. All zeros is none. */
#pragma once

#include <stdint.h>

/* An open request. Its id is 0 for none. */
struct noted_request {
    uint64_t id;
    uint64_t arrived_ns;
};

/* engine/engine.h says what the first two mean. */
struct signs {
    uint64_t alive_ns;
    uint64_t progress_ns;
    uint64_t work_since_ns; /* 0 while its engine has none */
};

/* What a group has lost with a member that died. */
struct lost_member {
    uint64_t died_ns;      /* 0 if none has */
    uint64_t published_ns; /* its last state's, or 0 */
    uint64_t rank_plus_1;  /* 0 for a front end */
    uint64_t had_work;
};

struct notes {
    struct signs signs;
    struct lost_member lost;
    struct noted_request oldest, newest;
    uint64_t overtaken_ns;
    uint64_t has_stepped;
    uint64_t last_phase_entry;
    uint64_t off_ns;
    uint64_t open_since_ns; /* no open request began before this; 0 if that is not known */
    uint64_t held_rank;
};
