#include "metrics.h"

#include <infermeter/host.h>
#include <infermeter/speculation.h>

struct metrics metrics;

void metrics_open(const char *model, const char *const *labels) {
    infermeter *m = infermeter_open_labelled(model, labels);
    if (infermeter_error(m))
        fprintf(stderr, "infermeter: %s\n", infermeter_error_text(m));
    metrics.handle = m;
    metrics.schedule = infermeter_phase(m, "schedule");
    metrics.prefill = infermeter_phase(m, "prefill");
    metrics.draft = infermeter_phase(m, "draft");
    metrics.verify = infermeter_phase(m, "verify");
    metrics.sample = infermeter_phase(m, "sample");
    metrics.load_weights = infermeter_pause(m, "load_weights");
    metrics.gc = infermeter_pause(m, "gc");
    metrics.prefill_lane = infermeter_lane(m, "prefill");
    metrics.decode_lane = infermeter_lane(m, "decode");
    metrics.all_accepted = infermeter_spec_outcome(m, "draft_model", "all_accepted");
    metrics.some_rejected = infermeter_spec_outcome(m, "draft_model", "some_rejected");
    metrics.rejected_requests =
        infermeter_counter(m, "simulated_rejected_requests_total", "Requests turned away by a full queue.", NULL);
}
