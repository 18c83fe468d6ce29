/* Groups: processes that step together, and so are one engine.
 *
 *     infermeter_join(m, "server-8000", rank, ranks);
 *     for (uint64_t round = 0; serving; round++) {
 *         run_our_part();
 *         infermeter_arrive(m, round, infermeter_now(m));
 *         all_reduce();
 *     }
 *
 * The members of a group have the same model name and labels. Joining is as slow as registering. A later
 * join replaces an earlier one, and a forked child inherits it. */
#ifndef INFERMETER_RANK_H
#define INFERMETER_RANK_H

#include <infermeter.h>
#include <infermeter/remove.h>

IMCORE_COLD void imcore_join(infermeter *m, const char *group, const double *place, size_t count) {
    uint64_t joined = imcore_register(m, IMSHM_MEMBER, 0, group, NULL, NULL, place, count);
    if (!joined)
        return;
    /* Pairs with the same exchange in a thread that races to join: each earlier entry is removed once. */
    uint64_t earlier = IMSHM_EXCHANGE(&m->inherited.membership, joined);
    if (earlier != joined)
        imcore_remove(m, earlier);
}

/* Joins as one of `ranks`, which count from 0 through every stage of a pipeline and every host. Only
 * ranks of one stage are compared. */
static inline void infermeter_join_stage(infermeter *m, const char *group, uint32_t rank, uint32_t ranks,
                                         uint32_t stage) {
    const double place[] = {(double)rank, (double)ranks, (double)stage};
    imcore_join(m, group, place, 3);
}

static inline void infermeter_join(infermeter *m, const char *group, uint32_t rank, uint32_t ranks) {
    infermeter_join_stage(m, group, rank, ranks, 0);
}

/* Joins as a process that is no rank, such as an API server. */
static inline void infermeter_join_front_end(infermeter *m, const char *group) {
    imcore_join(m, group, NULL, 0);
}

/* Joins as a scheduler apart from its workers: a front end whose steps are the engine's. Told only by its
 * first step, the daemon may already have counted rank 0's. */
static inline void infermeter_join_scheduler(infermeter *m, const char *group) {
    const double steps = 1;
    imcore_join(m, group, &steps, 1);
}

/* This rank has done its part of the round, and now waits for the rest. Rounds rise, and the ranks of a
 * stage number them alike. */
IMCORE_HOT void infermeter_arrive(infermeter *m, uint64_t round, uint64_t t) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    /* In a cell too, so that neither a full ring nor a daemon's restart hides who is being waited for. */
    IMSHM_STORE(&header->arrivals, round + 1);
    uint64_t words[] = {round, t};
    imcore_emit(m, IMSHM_ARRIVE, words, 2, IMCORE_DROP);
}

#endif
