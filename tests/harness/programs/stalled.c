/* A write that stalls at each of its instructions in turn, while its series is removed and enough others
 * come and go for its room to be used again. None of them may receive the value. x86's trap flag does the
 * stalling, and a signal handler stands for the other thread.
 *
 * Arguments: set|adjust|add, then counter|gauge for the others, then how many gauges have been removed
 * before. Prints the number of instructions, and in how many of those runs the room was used again. */
#include "require.h"

#include <infermeter.h>
#include <infermeter/remove.h>

#include <ucontext.h>

#ifdef __x86_64__
enum { TRAP_FLAG = 0x100, OTHERS = 2 * IMCORE_REUSE_DELAY + 8 };

static infermeter *m;
static unsigned others_type;
static uint64_t target;
static uint64_t others[OTHERS];
static volatile int instructions_to_go;
static volatile bool finished;

static uint64_t new_series(unsigned type) {
    static unsigned serial;
    char name[16];
    snprintf(name, sizeof name, "s%u", serial++);
    return imcore_register(m, type, type == IMSHM_GAUGE ? INFERMETER_GAUGE_SUM : 0, name, NULL, NULL, NULL, 0);
}

static void replace_target(void) {
    imcore_remove(m, target);
    for (int i = 0; i < OTHERS; i++)
        others[i] = new_series(IMSHM_COUNTER);
    for (int i = 0; i < OTHERS; i++)
        imcore_remove(m, others[i]);
    for (int i = 0; i < OTHERS; i++)
        others[i] = new_series(others_type);
}

static void on_trap(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags |= TRAP_FLAG;
    if (!finished && instructions_to_go-- > 0)
        return;
    *flags &= ~TRAP_FLAG;
    replace_target();
}

static void set(void) {
    infermeter_set(m, (infermeter_gauge_id){target}, 7);
}

static void adjust(void) {
    infermeter_adjust(m, (infermeter_gauge_id){target}, 7);
}

static void add(void) {
    infermeter_add(m, (infermeter_counter_id){target}, 7);
}

/* Returns whether one of them has the target's room. */
static bool check_others(void) {
    bool reused = false;
    for (int i = 0; i < OTHERS; i++) {
        struct imshm_entry *cell = imcore_cell(m, m->process.header, others[i]);
        REQUIRE(cell && cell->value == 0 && cell->stamp == 0 && cell->pins == 0);
        reused |= IMSHM_REF_BLOCK(others[i]) == IMSHM_REF_BLOCK(target);
    }
    return reused;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    void (*write_target)(void) = strcmp(argv[1], "set") == 0 ? set : strcmp(argv[1], "adjust") == 0 ? adjust : add;
    others_type = strcmp(argv[2], "gauge") == 0 ? IMSHM_GAUGE : IMSHM_COUNTER;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    setenv("INFERMETER_RING_KB", "4", 1);
    int instructions = 0;
    int reuses = 0;
    for (; !finished || instructions_to_go < 0; instructions++) {
        m = infermeter_open("m");
        for (int i = 0; i < 1024; i++)
            infermeter_tokens(m, 1); /* so that an increment finds the ring full, and goes to its cell */
        for (long i = strtol(argv[3], NULL, 10); i > 0; i--)
            imcore_remove(m, new_series(IMSHM_GAUGE));
        target = new_series(write_target == add ? IMSHM_COUNTER : IMSHM_GAUGE);
        instructions_to_go = instructions;
        finished = false;
        raise(SIGTRAP);
        write_target();
        finished = true;
        __asm__ volatile("nop" ::: "memory");
        reuses += check_others();
        infermeter_close(m);
    }
    printf("%d %d\n", instructions, reuses);
    return EXIT_SUCCESS;
}
#else
int main(void) {
    return puts("no trap flag") < 0;
}
#endif
