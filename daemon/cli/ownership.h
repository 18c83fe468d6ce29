/* Tells the command's models from its neighbours' on a shared daemon.
 *
 * A segment is the command's if one of our descendants has it mapped, which holds in any pid namespace.
 * That can be seen only while the producer lives, so each new segment is looked up as it appears. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct ownership {
    int inotify; /* or -1: call ownership_has_news when it is readable */
    const char *channel;
    json_t *fresh;    /* new segments' names, each with the number of looks that have not shown it */
    json_t *doubtful; /* those that a snapshot showed and no descendant had, each with its producer */
    json_t *own;      /* a producer for each name and set of labels */
    json_t *foreign;  /* the same for neighbours */
    bool has_unknown; /* some producer came and went before it could be placed */
    uint64_t next_look_ns;
    uint64_t look_gap_ns; /* grows while the daemon does not answer */
};

/* Call before the command runs. The producers in `before`, which may be NULL, are neighbours. */
void ownership_start(struct ownership *ownership, const char *channel, const json_t *before);
void ownership_free(struct ownership *ownership);

/* Whether it is time for a look. */
bool ownership_has_news(struct ownership *ownership);

/* Takes a new snapshot's producers, or NULL if the daemon gave none. */
void ownership_look(struct ownership *ownership, const json_t *snapshot);

/* The last look. It settles all that is still open. */
void ownership_finish(struct ownership *ownership, const json_t *snapshot);

/* False only if the command is known to have made no segment. */
bool ownership_may_have_recorded(const struct ownership *ownership);

enum owner { OWNER_UNKNOWN, OWNER_COMMAND, OWNER_NEIGHBOUR, OWNER_BOTH };

/* Whose is this one of the snapshot's models. */
enum owner ownership_of(const struct ownership *ownership, const json_t *snapshot, const json_t *model);
