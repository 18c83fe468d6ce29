/* A producer for the fault test: fault_host LEDGER SEAT.
 *
 * It takes its orders from a seat in the ledger file, and keeps its account there, where a SIGKILL
 * cannot take it away. hosts.py has the same structs. */
#include "../harness/programs/require.h"

#include <infermeter.h>
#include <infermeter/step.h>

#include <sys/wait.h>

enum { SEATS = 64, MAX_THREADS = 3, BURST = 512, REQUESTS = 16, OUTCOMES = INFERMETER_ERROR + 1 };

enum quantity {
    NOTHING,
    CALLS,
    INVALID,
    /* Totals, which no full ring may lower. */
    EVENTS,
    TOKENS,
    DRAFTS,
    PROMPT_TOKENS,
    FINISHED_TOKENS,
    ARRIVALS,
    ENDS, /* the first of one for each outcome */
    /* Samples, which are shown or else counted as dropped. */
    OBSERVATIONS = ENDS + OUTCOMES,
    VERIFIES,
    QUEUE_TIMES,
    FIRST_TOKENS,
    OUTPUT_GAPS,
    DURATIONS,
    PHASES,
    LANES,
    STEPS,
    QUANTITIES
};

/* `begun` is raised before a call and `done` after it. So at any instruction the truth lies between
 * them, and they differ by the one call in flight at most. */
struct account {
    uint64_t begun[QUANTITIES], done[QUANTITIES];
};

struct order {
    uint64_t seed, threads, calls, pause_us; /* the calls are for each thread, and a pause follows each burst */
    uint64_t arrivals;                       /* whether new requests may begin */
    uint64_t fuse_us, fuse_signal;           /* the kernel sends the signal this long into the work */
    uint64_t fuse_before_open;               /* or this long into the open */
    uint64_t heir;                           /* a seat for a forked child to take, or 0 */
    uint64_t leave;                          /* afterwards: 0 stay, 1 exit, 2 close and exit */
};

struct seat {
    struct order order;
    uint64_t model, pid, orders_done, recording;
    struct account accounts[MAX_THREADS];
};

/* What one call adds: 1 to `count` and to `sample`, and `amount` to `total`. */
struct effect {
    enum quantity count, sample, total;
    uint32_t amount;
};

struct request {
    infermeter_request state;
    enum { FREE, QUEUED, RUNNING } stage;
    uint32_t tokens;
};

/* What a thread carries from one order to the next. It makes up its times, since a read of the
 * clock that is single-stepped starts again for ever. */
struct worker {
    struct account *account;
    struct request requests[REQUESTS];
    uint64_t now_ns;
};

static struct seat *seats, *seat;
static struct worker workers[MAX_THREADS];
static infermeter *m;
static infermeter_counter_id events;
static infermeter_histogram_id samples;
static infermeter_gauge_id present;
static infermeter_phase_id phase;
static infermeter_lane_id lane;
static pid_t test_pid;

/* A timer's interrupt lands on any instruction, and on time however busy the machine is. */
static void light_fuse(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = (int)seat->order.fuse_signal};
    struct itimerspec when = {.it_value.tv_nsec = (long)seat->order.fuse_us * 1000 + 1};
    timer_t timer;
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &when, NULL) == 0);
    seat->order.fuse_signal = 0;
}

static inline void note(uint64_t *column, struct effect effect) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (effect.count)
        IMSHM_RELEASE(&column[effect.count], column[effect.count] + 1);
    if (effect.sample)
        IMSHM_RELEASE(&column[effect.sample], column[effect.sample] + 1);
    if (effect.total)
        IMSHM_RELEASE(&column[effect.total], column[effect.total] + effect.amount);
    IMSHM_RELEASE(&column[CALLS], column[CALLS] + 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

/* Makes the call, and enters it in the worker's account. The rest are the fields of its effect. */
#define ACCOUNT(worker, call, ...)              \
    do {                                        \
        struct effect effect = {__VA_ARGS__};   \
        note((worker)->account->begun, effect); \
        call;                                   \
        note((worker)->account->done, effect);  \
    } while (0)

/* Takes one of the worker's requests to its next milestone. Some end in the queue, or with no output. */
static void advance_request(struct worker *worker, uint32_t size, uint32_t random) {
    struct request *request = &worker->requests[random % REQUESTS];
    infermeter_request *r = &request->state;
    bool ends = random / REQUESTS % 4 == 0;
    infermeter_outcome outcome = random / REQUESTS / 4 % OUTCOMES;
    uint64_t t = worker->now_ns;
    if (request->stage == FREE) {
        if (!seat->order.arrivals)
            return;
        ACCOUNT(worker, infermeter_request_begin(m, r, size, t), .count = ARRIVALS, .total = PROMPT_TOKENS,
                .amount = size);
        request->stage = QUEUED;
        request->tokens = 0;
    } else if (ends) {
        ACCOUNT(worker, infermeter_request_end(m, r, outcome, t), .count = ENDS + outcome, .sample = DURATIONS,
                .total = FINISHED_TOKENS, .amount = request->tokens);
        request->stage = FREE;
    } else if (request->stage == QUEUED) {
        ACCOUNT(worker, infermeter_request_scheduled(m, r, t), .sample = QUEUE_TIMES);
        request->stage = RUNNING;
    } else {
        ACCOUNT(worker, infermeter_request_output(m, r, size, t),
                .sample = request->tokens ? OUTPUT_GAPS : FIRST_TOKENS, .total = TOKENS, .amount = size);
        request->tokens += size;
    }
}

static void take_step(uint64_t start_ns, uint64_t end_ns) {
    infermeter_step step;
    infermeter_step_begin(m, &step, 1, start_ns);
    infermeter_step_end(m, &step, end_ns);
}

/* Amounts vary, so that an old record read in place of a new one shows in the totals. */
static void record(struct worker *worker, uint32_t random) {
    static const enum quantity MIX[] = {EVENTS,   EVENTS,   EVENTS,   OBSERVATIONS, OBSERVATIONS, TOKENS,
                                        DRAFTS,   INVALID,  PHASES,   LANES,        STEPS,        ARRIVALS,
                                        ARRIVALS, ARRIVALS, ARRIVALS, ARRIVALS};
    uint32_t size = random / 16 % 8 + 1;
    uint64_t start_ns = worker->now_ns++;
    uint64_t end_ns = worker->now_ns;
    switch (MIX[random % 16]) {
    case EVENTS:
        ACCOUNT(worker, infermeter_add(m, events, size), .total = EVENTS, .amount = size);
        break;
    case INVALID:
        ACCOUNT(worker, infermeter_add(m, events, -(double)size), .count = INVALID);
        break;
    case OBSERVATIONS:
        ACCOUNT(worker, infermeter_observe(m, samples, size / 1000.0), .sample = OBSERVATIONS);
        break;
    case TOKENS:
        ACCOUNT(worker, infermeter_tokens(m, size), .total = TOKENS, .amount = size);
        break;
    case DRAFTS:
        ACCOUNT(worker, infermeter_spec_verify(m, size, size / 2), .sample = VERIFIES, .total = DRAFTS, .amount = size);
        break;
    case PHASES:
        ACCOUNT(worker, infermeter_phase_span(m, phase, start_ns, end_ns), .sample = PHASES);
        break;
    case LANES:
        ACCOUNT(worker, infermeter_lane_span(m, lane, start_ns, end_ns), .sample = LANES);
        break;
    case STEPS:
        ACCOUNT(worker, take_step(start_ns, end_ns), .sample = STEPS);
        break;
    default:
        advance_request(worker, size, random / 16 / 8);
    }
}

static void *work(void *argument) {
    static struct account unheard[MAX_THREADS];
    struct worker *worker = argument;
    size_t index = (size_t)(worker - workers);
    uint64_t state = seat->order.seed + index;
    /* A handle that found no room promises nothing, except that its calls do no harm. */
    worker->account = seat->recording ? &seat->accounts[index] : &unheard[index];
    for (uint64_t call = 1; call <= seat->order.calls; call++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        errno = EDOM;
        record(worker, (uint32_t)(state >> 33));
        REQUIRE(errno == EDOM);
        if (seat->order.pause_us && call % BURST == 0)
            usleep((useconds_t)seat->order.pause_us);
    }
    return NULL;
}

static void reset_workers(void) {
    struct timespec now;
    REQUIRE(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    for (size_t i = 0; i < MAX_THREADS; i++)
        workers[i] = (struct worker){.now_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec};
}

/* Forks twice, as a daemon does, so that the test becomes the heir's parent and learns how it ends. */
static void fork_heir(void) {
    struct seat *heir = &seats[seat->order.heir];
    pid_t middle = fork();
    int status;
    REQUIRE(middle >= 0);
    if (middle) {
        REQUIRE(waitpid(middle, &status, 0) == middle && status == 0);
        return;
    }
    middle = getpid();
    if (fork())
        _exit(EXIT_SUCCESS);
    while (getppid() == middle)
        usleep(100);
    seat = heir;
    reset_workers(); /* the open requests stay the parent's */
    IMSHM_RELEASE(&seat->pid, (uint64_t)getpid());
}

static void obey(void) {
    pthread_t threads[MAX_THREADS];
    if (seat->order.heir)
        fork_heir();
    if (seat->order.fuse_signal && seat->order.fuse_before_open)
        light_fuse(); /* an heir has yet to attach */
    seat->recording = infermeter_enabled(m);
    REQUIRE(seat->recording || infermeter_error(m) == ENOSPC);
    infermeter_set(m, present, 1);
    uint64_t helpers = seat->order.threads - 1;
    for (uint64_t i = 0; i < helpers; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, work, &workers[i + 1]));
    if (seat->order.fuse_signal)
        light_fuse();
    work(&workers[0]);
    for (uint64_t i = 0; i < helpers; i++)
        pthread_join(threads[i], NULL);
    if (seat->order.leave == 2)
        infermeter_close(m);
    if (seat->order.leave)
        _exit(EXIT_SUCCESS);
    IMSHM_FETCH_ADD(&seat->orders_done, 1);
}

static void open_metrics(void) {
    char model[24];
    snprintf(model, sizeof model, "m%lu", seat->model);
    const char *labels[] = {"model_name", model, NULL};
    if (seat->order.fuse_signal && seat->order.fuse_before_open)
        light_fuse();
    m = infermeter_open(model);
    events = infermeter_counter(m, "events_total", NULL, labels);
    samples = infermeter_histogram(m, "samples", NULL, labels, NULL, 0);
    phase = infermeter_phase(m, "forward");
    lane = infermeter_lane(m, "decode");
    present = infermeter_gauge(m, "present", NULL, NULL, INFERMETER_GAUGE_SUM);
}

int main(int argc, char **argv) {
    sigset_t next_order;
    sigemptyset(&next_order);
    sigaddset(&next_order, SIGUSR1);
    REQUIRE(argc == 3 && sigprocmask(SIG_BLOCK, &next_order, NULL) == 0);
    seats = mmap(NULL, SEATS * sizeof *seats, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    REQUIRE(seats != MAP_FAILED);
    seat = &seats[strtol(argv[2], NULL, 10)];
    test_pid = getppid();
    reset_workers();
    open_metrics();
    for (;;) {
        obey();
        while (sigtimedwait(&next_order, NULL, &(struct timespec){.tv_sec = 1}) < 0)
            REQUIRE(getppid() == test_pid);
    }
}
