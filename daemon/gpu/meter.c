#include "gpu/meter.h"

#include "base/clock.h"
#include "catalog/loss.h"

#include <math.h>

const char *const METER_SOURCE_NAMES[METER_SOURCES] = {"counter", "integrated"};

/* Each interval has one source, chosen from its two ends, so a counter that comes and goes neither
 * loses energy nor counts any twice. */
bool meter_advance(struct meter *meter, const struct gpu_reading *reading, uint64_t longest_ns,
                   struct meter_step *step) {
    struct meter last = *meter;
    struct meter now = {reading->taken_ns, reading->values[GPU_MILLIJOULES], reading->values[GPU_WATTS]};
    if (isnan(now.millijoules) && isnan(now.watts))
        return false;
    *meter = now;
    if (!last.taken_ns)
        return false;

    double seconds = ns_to_seconds(now.taken_ns - last.taken_ns);
    double counted = (now.millijoules - last.millijoules) / 1e3;
    *step = (struct meter_step){last.taken_ns, now.taken_ns, fmax(counted, 0), METER_COUNTER};
    if (counted < 0)
        loss_count(LOSS_NVML_COUNTER_FELL, 1, reading->identity.uuid, NULL);
    /* The counter moves in steps of about 100 ms, so it can run a little ahead of our clock. */
    if (counted <= GPU_MAX_WATTS * (seconds + 0.1))
        return true;
    if (!isnan(counted))
        gpu_report_absurd(reading->identity.uuid, "energy counter", now.millijoules);

    step->source = METER_INTEGRATED;
    step->joules = (last.watts + now.watts) / 2 * seconds;
    return !isnan(step->joules) && now.taken_ns - last.taken_ns <= longest_ns;
}
