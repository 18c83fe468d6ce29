#include "ranks.h"

#include "metrics.h"

#include <infermeter/rank.h>

#include <poll.h>
#include <sys/socket.h>

/* How soon a rank that waits sees that it should stop. */
enum { PATIENCE_MS = 50 };

static int own_rank;
static int rank_count;
static int links[MAX_RANKS]; /* by rank: rank 0 has one to each other rank, and they have one to it */
static infermeter_phase_id all_reduce;

int ranks_fork(int count) {
    rank_count = count;
    for (int rank = 1; rank < count && !own_rank; rank++) {
        char name[32];
        snprintf(name, sizeof name, "Rank %d", rank);
        if (process_fork(name, &links[rank])) {
            own_rank = rank;
            links[0] = links[rank];
        }
    }
    return own_rank;
}

void ranks_join(void) {
    char group[32];
    snprintf(group, sizeof group, "simulated-%08x", process_run_id());
    infermeter_join(metrics.handle, group, (uint32_t)own_rank, (uint32_t)rank_count);
    all_reduce = infermeter_phase(metrics.handle, "all_reduce");
}

/* As in a real collective, a rank that has died is waited for like one that is slow. */
static bool wait_for(int rank, void *message, size_t size) {
    while (!process_is_stopping()) {
        struct pollfd link = {.fd = links[rank], .events = POLLIN};
        if (poll(&link, 1, PATIENCE_MS) <= 0)
            continue;
        if (recv(link.fd, message, size, 0) > 0)
            return true;
        usleep(PATIENCE_MS * 1000);
    }
    return false;
}

static void tell_others(const void *message, size_t size) {
    for (int rank = 1; rank < rank_count; rank++)
        send(links[rank], message, size, MSG_NOSIGNAL);
}

void ranks_lead(const infermeter_batch *batch) {
    tell_others(batch, sizeof *batch);
}

bool ranks_follow(infermeter_batch *batch) {
    return wait_for(0, batch, sizeof *batch);
}

bool ranks_meet(void) {
    static uint64_t rounds;
    if (!rank_count)
        return true;
    /* Before the wait: the barrier makes all steps equally long, so only this shows who was late. */
    infermeter_arrive(metrics.handle, rounds++, metrics_now());
    INFERMETER_PHASE_SCOPE(metrics.handle, all_reduce);
    char token = 0;
    if (own_rank) {
        send(links[0], &token, sizeof token, MSG_NOSIGNAL);
        return wait_for(0, &token, sizeof token);
    }
    for (int rank = 1; rank < rank_count; rank++)
        if (!wait_for(rank, &token, sizeof token))
            return false;
    tell_others(&token, sizeof token);
    return true;
}
