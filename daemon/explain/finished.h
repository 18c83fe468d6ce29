/* The requests that have ended: all of the latest, and the slowest and the failed of those before. Only
 * other requests push them out. */
#pragma once

#include "explain/explained.h"
#include "explain/top.h"

enum { LATEST_REQUESTS = 10000 };

enum notable { NOTABLE_FAILED, NOTABLE_SLOW, NOTABLE_SLOW_FIRST_TOKEN, NOTABLE_KINDS };

/* Legs that wait for another, the oldest first. */
struct loose_ends {
    struct loose_end *all;
    struct loose_end *unserved; /* those of them that were sent before any service, by their times alone */
};

/* All zeros is an empty one. */
struct finished {
    struct buffer latest; /* pointers, in a ring once it is full */
    size_t oldest;
    struct top notable[NOTABLE_KINDS];
    struct loose_ends sent;     /* legs that nothing here has received */
    struct loose_ends received; /* requests whose earlier leg has not come; they are among the others too */
    uint64_t tidied_ns;
    bool has_forgotten;
    uint64_t forgotten_until_ns; /* the latest end of any that has left the latest */

    /* Told of each request that is added, and again if it changes or is joined to a later leg. May be NULL. */
    void (*on_news)(void *data, struct explained *request);
    void *news_data;
};

static inline void finished_tell(const struct finished *finished, struct explained *request) {
    if (finished->on_news)
        finished->on_news(finished->news_data, request);
}

/* Takes over a reference. Legs of one request are joined, whichever comes first. */
void finished_add(struct finished *finished, struct explained *request);

/* The leg that sent the one with these milestones here, or NULL. */
const struct explained *finished_earlier_leg(const struct finished *finished, const struct milestones *milestones);

/* Lets go of the slow and the failed of over a day ago, or they would keep out today's for ever. */
void finished_tidy(struct finished *finished, uint64_t now_ns);

void finished_visit(const struct finished *finished, void (*visit)(void *context, struct explained *request),
                    void *context);

void finished_free(struct finished *finished);
