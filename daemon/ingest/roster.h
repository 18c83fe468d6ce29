/* The producers being drained, and the order in which they get the loop's time. All work here comes in
 * slices of under a millisecond, so that no producer can hold up another, or HTTP.
 *
 * Who gets a name or a place depends on who has ended, and on who came first. So a producer that is
 * arriving or ending is urgent: until it is done, nobody else arrives or defines anything.
 *
 * What a group's member counts for depends on the others. So one that is found in a search is parked, with
 * its records undrained, until the search is over. */
#pragma once

#include "ingest/feed.h"
#include "reader/discovery.h"

struct roster {
    struct consumers *consumers;
    struct discovery *discovery;
    struct series *exits[EXIT_KINDS];
    struct member *members; /* the oldest first */
    size_t count;
    struct member *urgent, *ordinary; /* two queues, of those with work to do */
    struct member *parked;
    size_t owing_count;   /* of those that have yet to finish the complete pass that they were asked for */
    bool knows_who_ended; /* as of this turn of the loop; its caller clears it */
    double fullest;       /* the share of a ring that any pass has found waiting; likewise */
};

void roster_start(struct roster *roster, struct consumers *consumers, struct discovery *discovery);

/* Leaves every segment as it is, for the next daemon. */
void roster_stop(struct roster *roster);

/* Takes over a reader. Not while anyone is urgent. */
void roster_add(struct roster *roster, struct reader *reader);

/* For when a search is over, or has no room to go on. */
void roster_unpark(struct roster *roster);

/* Asks the kernel about each producer, unless it has in this turn. */
void roster_find_ended(struct roster *roster);

/* Asks for a pass that begins after this call. PASS_RECORDS is asked only of those that have any. */
void roster_ask(struct roster *roster, enum pass pass);

/* Asks for PASS_EVICTING of those that would gain from another pass at once. */
void roster_ask_again(struct roster *roster);

static inline bool roster_has_work(const struct roster *roster) {
    return roster->urgent || roster->ordinary || roster->parked;
}

/* Gives a slice to the first of each queue. */
void roster_work(struct roster *roster);
