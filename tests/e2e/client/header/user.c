/* A program as a user writes it, valid as both C and C++. */
#include <infermeter.h>
#include <infermeter/log.h>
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
    plugin_record(m);
    infermeter_close(m);
    return infermeter_error(m);
}
