/* A producer for the fault test: fault_host LEDGER SEAT.
 *
 * It takes its orders from a seat in the ledger file, and keeps its account there, where a SIGKILL
 * cannot take it away. hosts.py has the same structs. */
#include "../harness/programs/require.h"

#include <infermeter.h>

#include <sys/wait.h>

enum { SEATS = 64, MAX_THREADS = 3, BURST = 512 };
enum quantity { CALLS, INVALID, SAMPLES, EVENTS, TOKENS, DRAFTS, QUANTITIES };

/* `begun` is raised before a call and `done` after it. So at any instruction the truth lies between
 * them, and they differ by the one call in flight at most. */
struct account {
    uint64_t begun[QUANTITIES], done[QUANTITIES];
};

struct order {
    uint64_t seed, threads, calls, pause_us; /* the calls are for each thread, and a pause follows each burst */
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

static struct seat *seats, *seat;
static infermeter *m;
static infermeter_counter_id events;
static infermeter_histogram_id samples;
static infermeter_gauge_id present;
static pid_t test_pid;

/* A timer's interrupt lands on any instruction, and on time however busy the machine is. */
static void light_fuse(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = (int)seat->order.fuse_signal};
    struct itimerspec when = {.it_value.tv_nsec = (long)seat->order.fuse_us * 1000 + 1};
    timer_t timer;
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &when, NULL) == 0);
    seat->order.fuse_signal = 0;
}

static void note(uint64_t *column, enum quantity quantity, uint64_t amount) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    IMSHM_RELEASE(&column[quantity], column[quantity] + amount);
    if (quantity == DRAFTS)
        IMSHM_RELEASE(&column[SAMPLES], column[SAMPLES] + 1); /* its breakdown can drop */
    IMSHM_RELEASE(&column[CALLS], column[CALLS] + 1);
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

/* Amounts vary, so that an old record read in place of a new one shows in the totals. */
static void record(struct account *account, uint32_t random) {
    static const enum quantity MIX[] = {EVENTS, EVENTS, EVENTS, SAMPLES, SAMPLES, TOKENS, DRAFTS, INVALID};
    enum quantity quantity = MIX[random % 8];
    uint32_t size = random / 8 % 8 + 1, amount = quantity >= EVENTS ? size : 1;
    note(account->begun, quantity, amount);
    if (quantity == EVENTS)
        infermeter_add(m, events, size);
    if (quantity == INVALID)
        infermeter_add(m, events, -(double)size);
    if (quantity == SAMPLES)
        infermeter_observe(m, samples, size / 1000.0);
    if (quantity == TOKENS)
        infermeter_tokens(m, size);
    if (quantity == DRAFTS)
        infermeter_spec_verify(m, size, size / 2);
    note(account->done, quantity, amount);
}

static void *work(void *argument) {
    struct account *account = argument, unheard = {0};
    uint64_t state = seat->order.seed + (uint64_t)(account - seat->accounts);
    /* A handle that found no room promises nothing, except that its calls do no harm. */
    if (!seat->recording)
        account = &unheard;
    for (uint64_t call = 1; call <= seat->order.calls; call++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        errno = EDOM;
        record(account, (uint32_t)(state >> 33));
        REQUIRE(errno == EDOM);
        if (seat->order.pause_us && call % BURST == 0)
            usleep((useconds_t)seat->order.pause_us);
    }
    return NULL;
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
        REQUIRE(!pthread_create(&threads[i], NULL, work, &seat->accounts[i + 1]));
    if (seat->order.fuse_signal)
        light_fuse();
    work(&seat->accounts[0]);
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
    samples = infermeter_histogram(m, "samples", NULL, NULL, NULL, 0);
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
    open_metrics();
    for (;;) {
        obey();
        while (sigtimedwait(&next_order, NULL, &(struct timespec){.tv_sec = 1}) < 0)
            REQUIRE(getppid() == test_pid);
    }
}
