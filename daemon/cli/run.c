/* infermeter run: runs a command with a daemon beside it, and sums up what it recorded. */
#include "base/clock.h"
#include "cli/child.h"
#include "cli/injection.h"
#include "cli/notice.h"
#include "cli/program.h"
#include "cli/run_summary.h"
#include "cli/sidecar.h"
#include "cli/styled.h"

#include <errno.h>
#include <poll.h>

/* How long we still wait for the daemon when the user wants an end. A healthy one needs far less. */
#define HURRIED_PATIENCE_NS NS_PER_SECOND

struct run {
    struct child child;
    struct sidecar sidecar;
    struct ownership ownership;
    uint64_t stage_began_ns;
};

static void begin_stage(struct run *run) {
    run->stage_began_ns = monotonic_ns();
    run->child.is_urgent = false;
}

/* Signals pass on even while a daemon keeps us waiting. */
static bool keep_waiting(void *context) {
    struct run *run = context;
    child_tend(&run->child);
    return !run->child.is_urgent || monotonic_ns() - run->stage_began_ns < HURRIED_PATIENCE_NS;
}

static void look_at_producers(struct run *run) {
    begin_stage(run);
    json_t *snapshot = sidecar_snapshot(&run->sidecar, "section=daemon&section=producers");
    ownership_look(&run->ownership, snapshot);
    json_decref(snapshot);
}

static void wait_for_command(struct run *run) {
    struct pollfd sources[] = {{.fd = run->child.signals, .events = POLLIN},
                               {.fd = run->ownership.inotify, .events = POLLIN}};
    while (!run->child.has_ended) {
        poll(sources, 2, SIDECAR_TEND_MS);
        child_tend(&run->child);
        if (run->child.has_ended)
            break;
        sidecar_tend(&run->sidecar);
        if (ownership_has_news(&run->ownership))
            look_at_producers(run);
        scratch_clear();
    }
}

/* Returns the snapshot that it summed up, or NULL. */
static json_t *sum_up(struct run *run, const json_t *before, double seconds) {
    json_t *after = sidecar_snapshot(&run->sidecar, SUMMARY_QUERY);
    ownership_finish(&run->ownership, after);
    if (!ownership_may_have_recorded(&run->ownership)) {
        summary_print_advice(run->sidecar.channel);
        json_decref(after);
        return NULL;
    }
    if (after)
        summary_print(before, after, &run->ownership, seconds);
    else
        notice("no summary: %s", buffer_text(&run->sidecar.problem));
    return after;
}

static void complain(const char *name, const char *problem) {
    notice("%s: %s", shell_word(name), problem);
}

static void measure(struct run *run, const struct arguments *arguments) {
    begin_stage(run);
    sidecar_start(&run->sidecar, arguments, keep_waiting, run);
    json_t *before = sidecar_snapshot(&run->sidecar, SUMMARY_QUERY);
    ownership_start(&run->ownership, run->sidecar.channel, before);

    uint64_t began_ns = monotonic_ns();
    child_release(&run->child, run->sidecar.channel);
    wait_for_command(run);

    begin_stage(run);
    json_t *after = NULL;
    int error = child_execution_error(&run->child);
    if (error)
        complain(arguments->words[0], strerror(error));
    else if (*run->sidecar.channel)
        after = sum_up(run, before, ns_to_seconds(monotonic_ns() - began_ns));
    json_decref(before);
    ownership_free(&run->ownership);
    sidecar_stop(&run->sidecar, after);
    json_decref(after);
}

int run_run(const struct arguments *arguments) {
    notice_start();
    const char *name = arguments->words[0];
    struct program program = program_find(name);
    if (!program.path) {
        /* Our status must be the answer, whatever becomes of the line. */
        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        complain(name, program.problem);
        return program.status;
    }
    const char *untraced = arguments->trace_kernels ? injection_prepare() : NULL;
    struct run run;
    if (!child_prepare(&run.child, program.path, arguments->words)) {
        complain(name, strerror(errno));
        return EXIT_CANNOT_EXECUTE;
    }
    if (untraced)
        notice("kernels are not traced: %s", untraced);
    measure(&run, arguments);
    return child_finish(&run.child);
}
