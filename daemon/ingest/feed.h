/* A feed carries one producer's events from its reader to all that consume them: its series, its
 * engine, the flight recorder and the log. It keeps the producer's ledger on the way. */
#pragma once

#include "engine/explaining.h"
#include "ingest/bindings.h"
#include "ingest/consumers.h"
#include "ingest/producer_log.h"
#include "ingest/timers.h"

/* Each does all that the one before does. */
enum pass {
    PASS_NONE,
    PASS_RECORDS,
    PASS_HEALTH,   /* and then judges its engine's health */
    PASS_COMPLETE, /* with gauges */
    PASS_EVICTING  /* in which a gauge may take another's place */
};

enum producer_exit { EXIT_CLOSED, EXIT_DIED, EXIT_SET_ASIDE, EXIT_KINDS };

struct feed {
    struct event_sink sink;
    struct bindings bindings;
    struct producer producer;
    struct reader *reader;
    struct consumers *consumers;
    struct recorded_name *name;
    struct producer_log log;
    bool logged[LOSS_COUNT]; /* losses of records that name no series */
    struct timers timers;
    uint64_t request_calls; /* those of its calls that began or ended a request */

    enum pass pass; /* the one under way */
    uint64_t pass_began_ns;
    bool is_closing;
    struct abandoning abandoning;
    bool has_old_backlog;              /* what this pass finds is of unknown age */
    uint64_t vacancies;                /* the store's, when refusals were last tried */
    uint64_t releases, model_releases; /* the store's and the models', when room was last looked for */
    uint64_t rest_until_ns;            /* polls pass it by until then; scrapes do not */
};

void feed_start(struct feed *feed, struct reader *reader, struct consumers *consumers);

/* Returns the share of the fullest ring that is waiting. `has_ended` makes it the last pass. */
double feed_begin_pass(struct feed *feed, enum pass pass, bool has_ended);

enum feed_progress {
    FEED_BUSY,
    FEED_PASS_FINISHED,
    FEED_FINISHED /* its producer has ended or its segment is damaged, and it holds no more series */
};

/* Does a fraction of a millisecond's work on the pass. */
enum feed_progress feed_step(struct feed *feed, uint64_t now_ns);

/* Whether a pass now could find that something refused or folded has a place. */
bool feed_can_retry(const struct feed *feed);

/* For one that has FEED_FINISHED: counts what it leaves open, and says how it went. */
enum producer_exit feed_conclude(struct feed *feed);

/* Lets go of all but the reader, at any point. */
void feed_stop(struct feed *feed);
