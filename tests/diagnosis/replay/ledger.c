#include "ledger.h"

#include "clock.h"

#include "../../harness/programs/require.h"

static const char *const PART_NAMES[PARTS] = {"queue",     "preempted",    "transfer",      "pause",
                                              "cpu_wait",  "straggler",    "other_prefill", "other_decode",
                                              "slow_step", "between_steps"};

static struct account {
    const struct request *request; /* while the scheduler has it */
    bool is_closed;
    int fault; /* that `took` is about */
    double took[PARTS];
    double preempted;
    double queued[SHORT_OF_KV_BLOCKS + 1];
} accounts[MAX_ARRIVALS];

static FILE *file;
static bool takes_arrivals;
static size_t first_open;
static enum shortage shortage_now;
static int shortage_fault = NO_FAULT;

static struct {
    double start;
    int fault;
    double fault_seconds;
} step;

static long long microseconds(double seconds) {
    return llround(seconds * 1e6);
}

void ledger_open(const char *path, bool has_arrivals) {
    file = fopen(path, "w");
    REQUIRE(file);
    takes_arrivals = has_arrivals;
}

void ledger_close(void) {
    REQUIRE(fclose(file) == 0);
}

size_t ledger_number(const struct request *r) {
    return strtoul(r->id + 1, NULL, 10);
}

void ledger_track(struct request *r) {
    size_t number = ledger_number(r);
    accounts[number].request = r;
}

static void write_took(struct account *account) {
    for (int part = 0; part < PARTS; part++) {
        if (account->took[part] > 0)
            fprintf(file, "took %td %d %s %lld\n", account - accounts, account->fault, PART_NAMES[part],
                    microseconds(account->took[part]));
        account->took[part] = 0;
    }
}

/* A fault takes nothing from the requests that it consists of. */
static void charge(struct account *account, int fault, enum part part, double seconds) {
    if (fault == NO_FAULT || fault == script.arrivals[account - accounts].fault)
        return;
    if (fault != account->fault)
        write_took(account);
    account->fault = fault;
    account->took[part] += seconds;
}

static void close_account(struct account *account) {
    write_took(account);
    fprintf(file, "waited %td %lld %lld %lld %lld\n", account - accounts, microseconds(account->preempted),
            microseconds(account->queued[SHORT_OF_NOTHING]), microseconds(account->queued[SHORT_OF_BATCH_ROOM]),
            microseconds(account->queued[SHORT_OF_KV_BLOCKS]));
    account->request = NULL;
    account->is_closed = true;
    while (first_open < script.arrival_count && accounts[first_open].is_closed)
        first_open++;
}

void ledger_sent(const struct request *r, int fault, double seconds) {
    struct account *account = &accounts[ledger_number(r)];
    charge(account, fault, PART_TRANSFER, seconds);
    close_account(account);
}

void ledger_ended(const struct request *r) {
    fprintf(file, "ended %zu %lld\n", ledger_number(r), microseconds(clock_seconds()));
    close_account(&accounts[ledger_number(r)]);
}

static void pass_for_one(struct account *account, int fault, enum part part, double seconds) {
    const struct request *r = account->request;
    int wait_fault = fault == NO_FAULT ? shortage_fault : fault;
    if (!r || (r->state == WAITING && !r->output_tokens)) {
        account->queued[shortage_now] += seconds;
        charge(account, wait_fault, PART_QUEUE, seconds);
    } else if (r->state == PREEMPTED) {
        account->preempted += seconds;
        charge(account, wait_fault, PART_PREEMPTED, seconds);
    } else {
        charge(account, fault, part, seconds);
    }
}

void ledger_pass_for(int fault, enum part part, double seconds) {
    if (seconds <= 0)
        return;
    clock_advance(seconds);
    double now = clock_seconds();
    for (size_t i = first_open; i < script.arrival_count && script.arrivals[i].at < now; i++)
        if (accounts[i].request || (takes_arrivals && !accounts[i].is_closed))
            pass_for_one(&accounts[i], fault, part, fmin(seconds, now - script.arrivals[i].at));
    if (fault != NO_FAULT) {
        step.fault = fault;
        step.fault_seconds += seconds;
    }
}

void ledger_pass(double seconds) {
    ledger_pass_for(NO_FAULT, PARTS, seconds);
}

void ledger_set_shortage(enum shortage shortage, int fault) {
    shortage_now = shortage;
    shortage_fault = fault;
}

void ledger_begin_step(void) {
    step.start = clock_seconds();
    step.fault = NO_FAULT;
    step.fault_seconds = 0;
}

void ledger_end_step(const infermeter_batch *batch, double usual_seconds) {
    fprintf(file, "step %lld %lld %lld %u %u %d %lld\n", microseconds(clock_seconds()),
            microseconds(clock_seconds() - step.start), microseconds(usual_seconds),
            batch->prefill_tokens + batch->decode_requests + batch->draft_tokens, batch->prefill_tokens, step.fault,
            microseconds(step.fault_seconds));
}
