/* Hosts that would notice, or suffer from, anything that the client should not do. The first argument
 * picks one. */
#include "require.h"

#include <infermeter.h>
#include <infermeter/bulk.h>
#include <infermeter/cycles.h>
#include <infermeter/exemplar.h>
#include <infermeter/host.h>
#include <infermeter/log.h>
#include <infermeter/rank.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>
#include <infermeter/step.h>

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>

static infermeter *m;
static infermeter_counter_id counter;
static infermeter_gauge_id gauge;
static infermeter_histogram_id histogram;
static infermeter_phase_id phase;
static infermeter_lane_id lane;
static infermeter_pause_id collection;
static unsigned long clock_reads;

/* Takes the place of libc's, to count. Some machines' clocks need a system call, so it has its own time. */
int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    (void)clock_id;
    *tp = (struct timespec){1, (long)++clock_reads};
    return 0;
}

static void open_metrics(void) {
    m = infermeter_open("m");
    counter = infermeter_counter(m, "events", NULL, NULL);
    gauge = infermeter_gauge(m, "gauge", NULL, NULL, INFERMETER_GAUGE_LAST);
    histogram = infermeter_histogram(m, "samples", NULL, NULL, NULL, 0);
    phase = infermeter_phase(m, "phase");
    lane = infermeter_lane(m, "lane");
    collection = infermeter_pause(m, "gc");
    infermeter_join(m, "group", 0, 1);
}

static void make_request_calls(uint64_t t) {
    infermeter_request r;
    infermeter_request_begin(m, &r, 1, t);
    infermeter_request_identify(m, &r, "id", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    infermeter_request_prompt(m, &r, 2, 1);
    infermeter_request_scheduled(m, &r, t);
    infermeter_request_output(m, &r, 1, t);
    infermeter_request_preempted(m, &r, t);
    infermeter_request_resumed(m, &r, t);
    infermeter_request_send(m, &r, t);
    infermeter_request_receive(m, &r, t);
    infermeter_request_output(m, &r, 1, t);
    infermeter_output_all(m, &(infermeter_output){&r, 1, 2, 1, 0}, 1, t);
    infermeter_request_end(m, &r, INFERMETER_COMPLETED, t);
    infermeter_request_begin(m, &r, 1, t);
    infermeter_request_refuse(m, &r, t);
    infermeter_nan_outputs(m, 1);
}

static void make_step_calls(uint64_t t) {
    infermeter_step step;
    infermeter_step_begin(m, &step, 1, t);
    infermeter_step_batch(m, &step, &(infermeter_batch){.prefill_tokens = 1});
    infermeter_phase_end_since(m, phase, infermeter_phase_begin(m, phase, t));
    infermeter_phase_span(m, phase, t, t);
    infermeter_arrive(m, 0, t);
    infermeter_step_end(m, &step, t);
    infermeter_pause_begin(m, collection, t);
    infermeter_pause_end(m, collection, t);
    infermeter_pause_span(m, collection, t, t);
}

/* But for infermeter_sample_cpu_wait, which makes system calls. */
static void make_every_call(void) {
    INFERMETER_STEP_SCOPE(m, 1);
    INFERMETER_PHASE_SCOPE(m, phase);
    uint64_t t = infermeter_mark(m, phase, infermeter_now(m));
    infermeter_add(m, counter, 1);
    infermeter_set(m, gauge, 1);
    infermeter_adjust(m, gauge, 1);
    infermeter_observe(m, histogram, 1);
    infermeter_observe_all(m, histogram, (double[]){1, 2}, 2);
    infermeter_cycles_mark(m, phase, infermeter_cycles_now(m));
    infermeter_observe_weighted(m, histogram, 1, 2);
    infermeter_add_with_exemplar(m, counter, 0, (const char *[]){"id", "7", NULL});
    infermeter_observe_with_exemplar(m, histogram, 1, (const char *[]){"id", "7", NULL});
    infermeter_lane_span(m, lane, t, t);
    infermeter_tokens(m, 1);
    infermeter_spec_verify(m, 1, 1);
    infermeter_spec_confidence(m, (float[]){-1}, 1, 1);
    infermeter_prefix_lookup(m, 2, 1);
    infermeter_publish(m, &(infermeter_scheduler_state){.running = 1});
    make_request_calls(t);
    make_step_calls(t);
    INFERMETER_LOG(m, INFERMETER_LOG_INFO, "event", infermeter_text("key", "value"), infermeter_number("n", 0.5));
}

static void make_slow_calls(void) {
    infermeter_sample_cpu_wait(m);
    infermeter_join_stage(m, "group", 1, 2, 1);
    infermeter_join_front_end(m, "group");
    infermeter_skip_health(m, "no hook");
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, skip_if_not) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skip_if_not)
#define ANSWER(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)

static void confine(struct sock_filter *rules, unsigned short count) {
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count, rules}) == 0);
}

/* Any system call now kills it. It goes on until long after the ring is full. */
static void silent(void) {
    struct sock_filter only_exit[] = {LOAD(nr), IF_EQUAL(SYS_exit_group, 1), ANSWER(SECCOMP_RET_ALLOW),
                                      ANSWER(SECCOMP_RET_KILL_PROCESS)};
    open_metrics();
    infermeter_tokens(m, 0);
    size_t allocated = mallinfo2().uordblks;
    confine(only_exit, 4);
    errno = EDOM;
    for (int i = 0; i < 20000; i++)
        make_every_call();
    _exit(errno == EDOM && mallinfo2().uordblks == allocated ? EXIT_SUCCESS : EXIT_FAILURE);
}

/* A host that confines itself once it has opened its files. */
static void sandboxed(void) {
    struct sock_filter rules[] = {LOAD(nr),
                                  IF_EQUAL(SYS_prctl, 1),
                                  ANSWER(SECCOMP_RET_KILL_PROCESS),
                                  IF_EQUAL(SYS_statfs, 1),
                                  ANSWER(SECCOMP_RET_KILL_PROCESS),
                                  ANSWER(SECCOMP_RET_ALLOW)};
    open_metrics();
    confine(rules, 6);
    make_every_call();
}

static int count_entries(const char *path) {
    DIR *directory = opendir(path);
    int count = 0;
    REQUIRE(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

/* Opening leaves no thread, handler, descriptor, blocked signal or errno behind. */
static void untouched(void) {
    int descriptors = count_entries("/proc/self/fd");
    struct sigaction action;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    errno = EDOM;
    open_metrics();
    make_every_call();
    make_slow_calls();
    infermeter_counter(m, NULL, NULL, NULL);
    infermeter_close(m);
    REQUIRE(errno == EDOM);
    REQUIRE(count_entries("/proc/self/fd") == descriptors && count_entries("/proc/self/task") == 3);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < 32; number++) {
        REQUIRE(sigaction(number, NULL, &action) == 0 && !sigismember(&blocked, number));
        REQUIRE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    }
}

/* Prints how often the calls read the clock. */
static void clocks(void) {
    open_metrics();
    clock_reads = 0;
    make_every_call();
    printf("%lu\n", clock_reads);
}

static void expect_inert(void) {
    errno = EDOM;
    make_every_call();
    make_slow_calls();
    REQUIRE(!infermeter_enabled(m) && !infermeter_now(m));
    REQUIRE(!infermeter_phase(m, "p").ref && !infermeter_pause(m, "p").ref);
    REQUIRE(errno == EDOM);
}

/* Handles that must be inert: NULL, and one from a header of another ABI. */
static void foreign(void) {
    open_metrics();
    m->inherited.abi++;
    for (int i = 0; i < 2; i++, m = NULL) {
        expect_inert();
        REQUIRE(infermeter_error(m) == EBADF && infermeter_error_text(m));
        infermeter_close(m);
    }
}

/* Its references were good, and one request was open and one sent, before it closed. */
static void closed(void) {
    infermeter_request kept;
    infermeter_request sent;
    open_metrics();
    uint64_t t = infermeter_now(m);
    infermeter_request_begin(m, &kept, 1, t);
    infermeter_request_begin(m, &sent, 1, t);
    infermeter_request_send(m, &sent, t);
    infermeter_pause_begin(m, collection, t);
    infermeter_close(m);
    infermeter_pause_end(m, collection, t);
    infermeter_request_send(m, &kept, t);
    infermeter_request_refuse(m, &kept, t);
    infermeter_request_receive(m, &sent, t);
    expect_inert();
}

static void *record_once(void *unused) {
    make_every_call();
    return unused;
}

/* On a /dev/shm of its own: fills it after the open, records on, and prints what the handle says. */
static void crowded(void) {
    static const char PAGE[4096];
    pthread_t thread;
    open_metrics();
    int at_open = infermeter_error(m);
    int filler = open("/dev/shm/filler", O_WRONLY | O_CREAT, 0600);
    while (write(filler, PAGE, sizeof PAGE) > 0)
        continue;
    for (int i = 0; i < 20000; i++)
        make_every_call();
    for (int i = 0; i < 2000; i++) {
        char name[16];
        snprintf(name, sizeof name, "c%d", i);
        infermeter_add(m, infermeter_counter(m, name, NULL, NULL), 1);
    }
    REQUIRE(pthread_create(&thread, NULL, record_once, NULL) == 0 && pthread_join(thread, NULL) == 0);
    printf("%d %d %d\n", at_open, infermeter_error(m), count_entries("/dev/shm") - 3);
}

/* The same, as on a kernel from before MADV_POPULATE_WRITE. */
static void crowded_old_kernel(void) {
    struct sock_filter no_populate[] = {LOAD(nr),
                                        IF_EQUAL(SYS_madvise, 3),
                                        LOAD(args[2]),
                                        IF_EQUAL(IMCORE_POPULATE_WRITE, 1),
                                        ANSWER(SECCOMP_RET_ERRNO | EINVAL),
                                        ANSWER(SECCOMP_RET_ALLOW)};
    confine(no_populate, 6);
    crowded();
}

/* Opens where the kernel answers EINVAL to one operation of a system call, and prints what the handle says. */
static void open_without(uint32_t call, uint32_t argument, uint32_t operation) {
    struct sock_filter refuse[] = {
        LOAD(nr),
        IF_EQUAL(call, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t)),
        IF_EQUAL(operation, 1),
        ANSWER(SECCOMP_RET_ERRNO | EINVAL),
        ANSWER(SECCOMP_RET_ALLOW)};
    confine(refuse, 6);
    open_metrics();
    make_every_call();
    REQUIRE(!infermeter_enabled(m) && infermeter_error(m));
    puts(infermeter_error_text(m));
}

static void no_wipe_on_fork(void) {
    open_without(SYS_madvise, 2, IMCORE_WIPEONFORK);
}

static void no_ofd_locks(void) {
    open_without(SYS_fcntl, 1, IMSHM_OFD_SETLK);
}

static void small_files(void) {
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}) == 0);
    open_metrics();
    make_every_call();
    REQUIRE(infermeter_error(m) == EFBIG);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } HOSTS[] = {{"silent", silent},
                 {"sandboxed", sandboxed},
                 {"untouched", untouched},
                 {"clocks", clocks},
                 {"foreign", foreign},
                 {"closed", closed},
                 {"crowded", crowded},
                 {"crowded_old_kernel", crowded_old_kernel},
                 {"small_files", small_files},
                 {"no_wipe_on_fork", no_wipe_on_fork},
                 {"no_ofd_locks", no_ofd_locks}};
    for (size_t i = 0; argc == 2 && i < sizeof HOSTS / sizeof *HOSTS; i++) {
        if (strcmp(argv[1], HOSTS[i].name) != 0)
            continue;
        HOSTS[i].run();
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}
