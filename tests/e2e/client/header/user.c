/* A program as a user writes it, valid as both C and C++. */
#include <infermeter.h>
#include <infermeter/bulk.h>
#include <infermeter/cycles.h>
#include <infermeter/exemplar.h>
#include <infermeter/host.h>
#include <infermeter/log.h>
#include <infermeter/rank.h>
#include <infermeter/remove.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>
#include <infermeter/step.h>

#ifdef __cplusplus
extern "C"
#endif
    void
    plugin_record(infermeter *m);

static int leave_early(infermeter *m, infermeter_phase_id phase, int early) {
#ifdef __cplusplus
    infermeter_step_scope step(m, 8);
    infermeter_phase_scope timer(m, phase);
#else
    INFERMETER_STEP_SCOPE(m, 8);
    INFERMETER_PHASE_SCOPE(m, phase);
#endif
    if (early)
        return 1;
    INFERMETER_PHASE_SCOPE(m, phase);
    return 0;
}

static void hand_over(infermeter *m, uint64_t t) {
    infermeter_request r;
    infermeter_request_begin(m, &r, 0, t);
    infermeter_request_identify(m, &r, "chatcmpl-7", NULL);
    infermeter_request_prompt(m, &r, 10, 4);
    infermeter_request_preempted(m, &r, t);
    infermeter_request_resumed(m, &r, t);
    infermeter_request_send(m, &r, t);
    infermeter_request copy = r;
    infermeter_request_receive(m, &copy, t);
    infermeter_request_refuse(m, &copy, t);
    infermeter_nan_outputs(m, 0);
}

static void record_cheaply(infermeter *m, uint64_t t) {
    const double values[] = {0.5, 2};
    infermeter_output output = {NULL, 0, 4, 3, 0};
    infermeter_observe_all(m, infermeter_summary(m, "in_bulk", NULL, NULL), values, 2);
    infermeter_output_all(m, &output, 1, t);
    infermeter_cycles_mark(m, infermeter_phase(m, "counted"), infermeter_cycles_now(m));
}

static void be_a_rank(const char *const *labels, uint64_t t) {
    infermeter *m = infermeter_open_labelled("m", labels);
    infermeter_phase_id forward = infermeter_phase(m, "forward");
    infermeter_pause_id gc = infermeter_pause(m, "gc");
    infermeter_step step;
    infermeter_batch batch;
    memset(&batch, 0, sizeof batch);
    infermeter_join_front_end(m, "group");
    infermeter_join_scheduler(m, "group");
    infermeter_join_stage(m, "group", 1, 2, 1);
    infermeter_join(m, "group", 0, 1);
    infermeter_skip_health(m, "no hook");
    infermeter_step_begin(m, &step, 8, t);
    infermeter_step_batch(m, &step, &batch);
    infermeter_phase_end_since(m, forward, infermeter_phase_begin(m, forward, t));
    infermeter_arrive(m, 0, t);
    infermeter_step_end(m, &step, t);
    infermeter_sample_cpu_wait(m);
    infermeter_pause_begin(m, gc, t);
    infermeter_pause_end(m, gc, t);
    infermeter_pause_span(m, gc, t, t);
    infermeter_close(m);
}

int main(void) {
    const char *labels[] = {"key", "value", NULL};
    const double bounds[] = {1, 2};
    infermeter *m = infermeter_open("m");
    infermeter_phase_id decode = infermeter_phase(m, "decode");
    infermeter_lane_id lane = infermeter_lane(m, "decode");
    infermeter_scheduler_state state;
    infermeter_request r;

    uint64_t start = infermeter_now(m), t = infermeter_mark(m, decode, start);
    infermeter_tokens(m, 4);
    infermeter_spec_verify(m, 4, 3);
    infermeter_lane_span(m, lane, start, t);
    infermeter_add(m, infermeter_counter(m, "events", NULL, NULL), 1.0);
    infermeter_set(m, infermeter_gauge(m, "gauge", "Help.", labels, INFERMETER_GAUGE_LAST), 0.5);
    infermeter_observe(m, infermeter_histogram(m, "samples", "Help.", labels, bounds, 2), 0.012);
    infermeter_add_with_exemplar(m, infermeter_counter(m, "traced_total", NULL, NULL), 1.0, labels);
    infermeter_observe_with_exemplar(m, infermeter_histogram(m, "traced_seconds", NULL, NULL, NULL, 0), 0.012, labels);
    infermeter_request_begin(m, &r, 10, t);
    infermeter_request_scheduled(m, &r, t);
    infermeter_request_output(m, &r, 1, t);
    infermeter_request_end(m, &r, INFERMETER_COMPLETED, t);
    memset(&state, 0, sizeof state);
    infermeter_publish(m, &state);
    INFERMETER_LOG(m, INFERMETER_LOG_INFO, "plain");
    INFERMETER_LOG_ONCE(m, INFERMETER_LOG_WARN, "once", infermeter_integer("n", 1));
    INFERMETER_LOG(m, INFERMETER_LOG_DEBUG, "unwanted", infermeter_integer("evaluated", leave_early(m, decode, 1)));
    leave_early(m, decode, leave_early(m, decode, 1) - 1);
    hand_over(m, t);
    record_cheaply(m, t);
    be_a_rank(labels, t);
    plugin_record(m);
    infermeter_close(m);
    return infermeter_error(m);
}
