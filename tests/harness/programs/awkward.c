/* Hosts with an unusual way of running their code. The first argument picks one. */
#include "require.h"

#include <infermeter.h>
#include <infermeter/remove.h>

#include <sys/wait.h>
#include <ucontext.h>

static infermeter *m;
static infermeter_counter_id events;

static void *register_and_add(void *unused) {
    events = infermeter_counter(m, "events", NULL, NULL);
    infermeter_add(m, events, 1);
    return unused;
}

static void on_a_thread(void *(*run)(void *), const pthread_attr_t *attributes) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, attributes, run, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void in_a_child(void (*run)(void)) {
    int status;
    if (fork() == 0) {
        run();
        _exit(EXIT_SUCCESS);
    }
    REQUIRE(wait(&status) > 0 && status == 0);
}

static void on_the_smallest_stack(void) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    REQUIRE(pthread_attr_setstacksize(&small, (size_t)PTHREAD_STACK_MIN) == 0);
    on_a_thread(register_and_add, &small);
}

/* The child makes its segment on that stack too. */
static void small_stack(void) {
    on_the_smallest_stack();
    in_a_child(on_the_smallest_stack);
}

static ucontext_t fiber, first_thread, second_thread;
static volatile int fiber_steps = 2;

/* A loop, out of which a compiler would like to lift the look at which thread this is. */
static void run_fiber(void) {
    ucontext_t *thread = &first_thread;
    for (int i = 0; i < fiber_steps; i++, thread = &second_thread) {
        infermeter_add(m, events, 1);
        static int (*volatile yield)(ucontext_t *, const ucontext_t *) = swapcontext;
        yield(&fiber, thread);
    }
}

static void *resume_fiber(void *unused) {
    swapcontext(&second_thread, &fiber);
    return unused;
}

/* A fiber that moves to a second thread must write that thread's ring. */
static void moving_fiber(void) {
    static char stack[1 << 18];
    register_and_add(NULL);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&fiber, run_fiber, 0);
    swapcontext(&first_thread, &fiber);
    on_a_thread(resume_fiber, NULL);
    REQUIRE(m->process.ring_count == 2);
}

static void add_one(void) {
    register_and_add(NULL);
}

/* Says when each of two workers has gone, and waits for a line before it goes on. */
static void workers_after_a_removal(void) {
    infermeter_remove_counter(m, infermeter_counter(m, "events", NULL, NULL));
    for (int i = 0; i < 2; i++) {
        REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0 && getchar() == '\n');
        in_a_child(add_one);
    }
}

/* The daemon pins a removed counter to take what is left in its cell, and may stall there. */
static void stalled_daemon(void) {
    register_and_add(NULL);
    struct imshm_entry *entry = IMSHM_ENTRY(m->process.header, IMSHM_REF_BLOCK(events.ref));
    uint32_t tag = entry->tag;
    char name[16];
    infermeter_remove_counter(m, events);
    for (int i = 0; i < 256; i++) {
        snprintf(name, sizeof name, "gone%02x", i);
        infermeter_remove_counter(m, infermeter_counter(m, name, NULL, NULL));
    }
    bool daemon_may_take = imshm_pin(entry) >> 8 == tag >> 8;
    infermeter_gauge_id heir = infermeter_gauge(m, "gauges", NULL, NULL, INFERMETER_GAUGE_LAST);
    REQUIRE(IMSHM_REF_BLOCK(heir.ref) == IMSHM_REF_BLOCK(events.ref));
    REQUIRE(!daemon_may_take);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    m = infermeter_open("m");
    if (strcmp(argv[1], "small_stack") == 0)
        small_stack();
    else if (strcmp(argv[1], "moving_fiber") == 0)
        moving_fiber();
    else if (strcmp(argv[1], "workers_after_a_removal") == 0)
        workers_after_a_removal();
    else if (strcmp(argv[1], "stalled_daemon") == 0)
        stalled_daemon();
    else
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
