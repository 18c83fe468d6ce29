/* Doctor's checks of each engine's health, and of who holds it up. */
#include "cli/doctor_checks.h"
#include "cli/health_text.h"

#define BACKTRACE "sudo gdb -p %s -batch -ex 'thread apply all bt'"

/* As many as the daemon's sentence names. */
enum { MOST_RANKS_NAMED = 4 };

static const char *pid_word(const json_t *owner) {
    return textf("%.0f", number_at(owner, "pid"));
}

static const char *pid_words(const json_t *engine) {
    struct buffer out = {0};
    size_t i;
    const json_t *pid;
    json_array_foreach(json_at(engine, "pids"), i, pid)
        buffer_printf(&out, "%s%.0f", i ? " " : "", json_number_value(pid));
    return scratch_take(&out);
}

/* `command` is one of this tool's. */
static void fix_by(const struct doctor *doctor, const char *command, const json_t *engine, const char *remark) {
    const char *model_flag = shell_flag("model", text_at(engine, "model_name"));
    doctor_fix(textf("infermeter %s%s%s", command, doctor_channel_flag(doctor), model_flag), remark);
}

static void fix_blamed_rank(const json_t *rank) {
    const char *ended = text_at(rank, "ended");
    if (!ended)
        doctor_fix(textf(BACKTRACE, pid_word(rank)), textf("shows where rank %.0f is stuck", number_at(rank, "rank")));
    else if (strcmp(ended, "died") == 0)
        doctor_fix("sudo dmesg -T | grep -iE 'killed process|segfault|xid'",
                   textf("may show why %s died; else see the server's log", rank_text(rank)));
}

static void fix_stall(const json_t *engine) {
    if (is_proxied(engine)) {
        doctor_fix(textf(BACKTRACE, "SERVER_PID"), "shows where the server is stuck; the pid above is the proxy's");
        return;
    }
    size_t blamed = 0;
    bool has_lost_a_rank = false;
    size_t i;
    const json_t *rank;
    json_array_foreach(json_at(engine, "ranks"), i, rank) {
        if (!json_is_true(json_at(rank, "blamed")))
            continue;
        blamed++;
        has_lost_a_rank |= json_at(rank, "ended") != NULL;
        if (blamed <= MOST_RANKS_NAMED)
            fix_blamed_rank(rank);
    }
    if (has_lost_a_rank)
        doctor_fix(textf("kill %s", pid_words(engine)), "they wait for a rank that is gone: start the server again");
    if (blamed)
        return;
    if (json_array_size(json_at(engine, "pids")) == 1)
        doctor_fix(textf(BACKTRACE, pid_words(engine)), "shows where it is stuck");
    else
        doctor_fix(textf("for pid in %s; do " BACKTRACE "; done", pid_words(engine), "$pid"),
                   "no rank stands out, so look at them all");
}

static void check_stragglers(struct doctor *doctor, const json_t *engine) {
    size_t i;
    const json_t *rank;
    json_array_foreach(json_at(engine, "ranks"), i, rank) {
        const char *text = straggler_text(engine, rank);
        if (!text)
            continue;
        doctor_report(doctor, FINDING_PROBLEM, "straggler", "%s", text);
        fix_by(doctor, "top", engine, "shows in which phase it differs from the other ranks");
        if (!json_at(rank, "ended"))
            doctor_fix(textf("top -H -p %s", pid_word(rank)),
                       "shows whether it is short of CPU; nvidia-smi, whether its GPU is throttled");
    }
}

/* Returns `text`, which is NULL if there was nothing to tell. */
static const char *tell(struct doctor *doctor, enum finding finding, const char *topic, const char *text) {
    if (text)
        doctor_report(doctor, finding, topic, "%s", text);
    return text;
}

static void check_engine(struct doctor *doctor, const json_t *engine) {
    if (tell(doctor, FINDING_PROBLEM, "stall", stalled_text(engine)))
        fix_stall(engine);
    if (tell(doctor, FINDING_PROBLEM, "starved", starved_text(engine)))
        fix_by(doctor, "top", engine,
               "look for a full KV cache or preemptions: a request may be too large to schedule");
    if (tell(doctor, FINDING_NOTE, "slowdown", slowdown_text(engine)))
        fix_by(doctor, "explain", engine, "shows what it costs requests, and what to try");
    tell(doctor, FINDING_OK, "health", paused_text(engine));
    tell(doctor, FINDING_NOTE, "health", not_judged_text(engine));
    check_stragglers(doctor, engine);
}

static void check_producer(struct doctor *doctor, const json_t *producer) {
    if (tell(doctor, FINDING_PROBLEM, "stall", stalled_producer_text(producer)))
        doctor_fix(textf(BACKTRACE, pid_word(producer)), "shows where it is stuck");
}

void doctor_check_health(struct doctor *doctor) {
    const json_t *engines = json_at(doctor->snapshot, "engines");
    size_t i;
    const json_t *each;
    json_array_foreach(engines, i, each)
        check_engine(doctor, each);
    if (engines)
        return;
    json_array_foreach(json_at(doctor->snapshot, "producers"), i, each)
        check_producer(doctor, each);
}
