/* A producer for the fault test: fault_host LEDGER SEAT.
 *
 * It takes its orders from a seat in the ledger file, and keeps its account there, where a SIGKILL
 * cannot take it away. hosts.py has the same structs. */
#include "../harness/programs/require.h"

#include <infermeter.h>
#include <infermeter/bulk.h>
#include <infermeter/request.h>
#include <infermeter/step.h>

#include <sys/wait.h>

enum { SEATS = 64, MAILBOXES = 8, MAX_THREADS = 3, BURST = 512, REQUESTS = 16, OUTCOMES = INFERMETER_ERROR + 1 };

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
    CACHED_TOKENS,
    PREEMPTIONS,
    SENT,
    RECEIVED,
    /* What no one metric shows. */
    BEGINS,
    HANDOFFS,        /* receives from another host */
    CUT_PREEMPTIONS, /* ends and sends with no output since a preemption, which may give its length */
    ENDS,            /* the first of one for each outcome */
    /* Samples, which are shown or else counted as dropped. */
    OBSERVATIONS = ENDS + OUTCOMES,
    VERIFIES,
    QUEUE_TIMES,
    FIRST_TOKENS,
    OUTPUT_GAPS,
    DURATIONS,
    PREEMPTED_TIMES,
    TRANSFERS,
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
    uint64_t arrivals;                       /* whether requests may begin, be preempted or be sent */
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

/* What one call adds: 1 to `count`, `sample` and `also`, and `amount` to `total`. One in bulk stands for
 * `more` calls besides, each with its sample. */
struct effect {
    enum quantity count, sample, also, total;
    uint32_t amount, more;
};

struct request {
    infermeter_request state;
    enum { FREE, QUEUED, RUNNING, PREEMPTED } stage;
    uint32_t tokens, prompt_tokens, cached_tokens;
    bool was_set_aside; /* since its last output */
    pid_t sender;
    uint64_t sent_ns;
};

/* The way from one host to another. The test empties one whose holder has died. */
struct mailbox {
    uint64_t holder; /* a pid, or 0 */
    uint64_t is_full;
    struct request request;
};

static_assert(sizeof(struct mailbox) == 144, "hosts.py has this size");

struct ledger {
    struct seat seats[SEATS];
    struct mailbox mailboxes[MAILBOXES];
};

/* What a thread carries from one order to the next. It makes up its times, since a read of the
 * clock that is single-stepped starts again for ever. */
struct worker {
    struct account *account;
    struct request requests[REQUESTS];
    uint64_t now_ns;
};

static struct ledger *ledger;
static struct seat *seat;
static struct worker workers[MAX_THREADS];
static infermeter *m;
static infermeter_counter_id events;
static infermeter_histogram_id samples;
static infermeter_gauge_id present;
static infermeter_phase_id phase;
static infermeter_lane_id lane;
static pid_t test_pid, own_pid;

/* Takes the place of libc's, so that a send or a receive can be single-stepped to its end. */
int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    if (clock_id != CLOCK_MONOTONIC_COARSE && clock_id != CLOCK_REALTIME_COARSE)
        return (int)syscall(SYS_clock_gettime, clock_id, tp);
    *tp = (struct timespec){0};
    return 0;
}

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
        IMSHM_RELEASE(&column[effect.sample], column[effect.sample] + 1 + effect.more);
    if (effect.also)
        IMSHM_RELEASE(&column[effect.also], column[effect.also] + 1);
    if (effect.total)
        IMSHM_RELEASE(&column[effect.total], column[effect.total] + effect.amount);
    IMSHM_RELEASE(&column[CALLS], column[CALLS] + 1 + effect.more);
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

/* Leaves a request in an empty mailbox, or takes one from a full one. Returns whether it could. */
static bool use_mailbox(struct mailbox *mailbox, struct request *request, bool leaves) {
    if (!seat->recording || !__sync_bool_compare_and_swap(&mailbox->holder, 0, (uint64_t)own_pid))
        return false;
    bool can = leaves != mailbox->is_full;
    if (can && leaves)
        mailbox->request = *request;
    else if (can)
        *request = mailbox->request;
    mailbox->is_full = leaves;
    IMSHM_RELEASE(&mailbox->holder, UINT64_C(0));
    return can;
}

static void receive_request(struct worker *worker, struct request *request) {
    if (worker->now_ns < request->sent_ns)
        worker->now_ns = request->sent_ns;
    ACCOUNT(worker, infermeter_request_receive(m, &request->state, worker->now_ns), .count = RECEIVED,
            .sample = TRANSFERS, .also = request->sender == own_pid ? NOTHING : HANDOFFS);
}

/* If the mailbox is full, the send has failed and the request is taken back. */
static void send_request(struct worker *worker, struct request *request, struct mailbox *mailbox) {
    ACCOUNT(worker, infermeter_request_send(m, &request->state, worker->now_ns), .count = SENT,
            .also = request->was_set_aside ? CUT_PREEMPTIONS : NOTHING);
    request->sender = own_pid;
    request->sent_ns = worker->now_ns;
    request->was_set_aside = false;
    if (request->stage == PREEMPTED)
        request->stage = RUNNING;
    if (use_mailbox(mailbox, request, true))
        request->stage = FREE;
    else
        receive_request(worker, request);
}

/* Takes one of the worker's requests to its next milestone. Some end in the queue, preempted, or with no
 * output. In a round with no arrivals, each call gives exactly one sample. */
static void advance_request(struct worker *worker, uint32_t size, uint32_t random) {
    enum move { GO_ON, END, SEND, PREEMPT, PROMPT };
    static const enum move MOVES[] = {GO_ON, GO_ON, GO_ON, END, END, SEND, PREEMPT, PROMPT};
    struct request *request = &worker->requests[random % REQUESTS];
    infermeter_request *r = &request->state;
    enum move move = MOVES[random / REQUESTS % 8];
    struct mailbox *mailbox = &ledger->mailboxes[random / REQUESTS / 8 % MAILBOXES];
    infermeter_outcome outcome = random / REQUESTS / 8 % OUTCOMES;
    uint64_t t = worker->now_ns;
    if (!seat->order.arrivals && (move != END || request->was_set_aside))
        move = GO_ON;
    if (request->stage == FREE && move == SEND) {
        if (use_mailbox(mailbox, request, false))
            receive_request(worker, request);
    } else if (request->stage == FREE) {
        if (!seat->order.arrivals)
            return;
        *request = (struct request){.stage = QUEUED, .prompt_tokens = size};
        ACCOUNT(worker, infermeter_request_begin(m, r, size, t), .count = BEGINS, .total = PROMPT_TOKENS,
                .amount = size);
    } else if (move == END) {
        ACCOUNT(worker, infermeter_request_end(m, r, outcome, t), .count = ENDS + outcome, .sample = DURATIONS,
                .also = request->was_set_aside ? CUT_PREEMPTIONS : NOTHING, .total = FINISHED_TOKENS,
                .amount = request->tokens);
        request->stage = FREE;
    } else if (move == SEND) {
        send_request(worker, request, mailbox);
    } else if (move == PROMPT) {
        request->prompt_tokens += size;
        request->cached_tokens++;
        ACCOUNT(worker, infermeter_request_prompt(m, r, request->prompt_tokens, request->cached_tokens),
                .count = CACHED_TOKENS, .total = PROMPT_TOKENS, .amount = size);
    } else if (request->stage == QUEUED) {
        ACCOUNT(worker, infermeter_request_scheduled(m, r, t), .sample = QUEUE_TIMES);
        request->stage = RUNNING;
    } else if (request->stage == PREEMPTED) {
        ACCOUNT(worker, infermeter_request_resumed(m, r, t), .sample = PREEMPTED_TIMES);
        request->stage = RUNNING;
    } else if (move == PREEMPT) {
        ACCOUNT(worker, infermeter_request_preempted(m, r, t), .count = PREEMPTIONS);
        request->stage = PREEMPTED;
        request->was_set_aside = true;
    } else if (request->tokens && size % 2) {
        infermeter_output outputs[] = {{.request = r, .tokens = size}, {.request = r, .tokens = 1}};
        ACCOUNT(worker, infermeter_output_all(m, outputs, 2, t), .sample = OUTPUT_GAPS, .more = 1, .total = TOKENS,
                .amount = size + 1);
        request->tokens += size + 1;
        request->was_set_aside = false;
    } else {
        ACCOUNT(worker, infermeter_request_output(m, r, size, t),
                .sample = request->tokens ? OUTPUT_GAPS : FIRST_TOKENS, .total = TOKENS, .amount = size);
        request->tokens += size;
        request->was_set_aside = false;
    }
}

static void take_step(uint64_t start_ns, uint64_t end_ns) {
    infermeter_step step;
    infermeter_step_begin(m, &step, 1, start_ns);
    infermeter_step_end(m, &step, end_ns);
}

static void verify(struct worker *worker, uint32_t size) {
    infermeter_output outputs[] = {{.drafted = size, .accepted = 1}, {.drafted = size, .accepted = 1}};
    if (size % 2)
        ACCOUNT(worker, infermeter_spec_verify(m, size, size / 2), .sample = VERIFIES, .total = DRAFTS, .amount = size);
    else
        ACCOUNT(worker, infermeter_output_all(m, outputs, 2, 0), .sample = VERIFIES, .more = 1, .total = DRAFTS,
                .amount = 2 * size);
}

/* Amounts vary, so that an old record read in place of a new one shows in the totals. */
static void record(struct worker *worker, uint32_t random) {
    static const enum quantity MIX[] = {EVENTS, EVENTS, EVENTS, OBSERVATIONS, OBSERVATIONS, TOKENS, DRAFTS, INVALID,
                                        PHASES, LANES,  STEPS,  BEGINS,       BEGINS,       BEGINS, BEGINS, BEGINS};
    static const double VALUES[] = {0.001, 0.002, 0.003, 0.004, 0.005, 0.006, 0.007, 0.008};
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
        if (size % 2)
            ACCOUNT(worker, infermeter_observe(m, samples, size / 1000.0), .sample = OBSERVATIONS);
        else
            ACCOUNT(worker, infermeter_observe_all(m, samples, VALUES, size), .sample = OBSERVATIONS, .more = size - 1);
        break;
    case TOKENS:
        ACCOUNT(worker, infermeter_tokens(m, size), .total = TOKENS, .amount = size);
        break;
    case DRAFTS:
        verify(worker, size);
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
    own_pid = getpid();
    REQUIRE(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    for (size_t i = 0; i < MAX_THREADS; i++)
        workers[i] = (struct worker){.now_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec};
}

/* Forks twice, as a daemon does, so that the test becomes the heir's parent and learns how it ends. */
static void fork_heir(void) {
    struct seat *heir = &ledger->seats[seat->order.heir];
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
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    REQUIRE(ledger != MAP_FAILED);
    seat = &ledger->seats[strtol(argv[2], NULL, 10)];
    test_pid = getppid();
    reset_workers();
    open_metrics();
    for (;;) {
        obey();
        while (sigtimedwait(&next_order, NULL, &(struct timespec){.tv_sec = 1}) < 0)
            REQUIRE(getppid() == test_pid);
    }
}
