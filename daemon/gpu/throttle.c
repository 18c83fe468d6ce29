#include "gpu/throttle.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/throttle_times.h"
#include "gpu/nvml_abi.h"

enum { HEAT = NVML_BIT_SW_THERMAL | NVML_BIT_HW_THERMAL };

/* The hardware's slowdown comes with its heat and its brake, and is a cause of its own only without them. */
static unsigned causes_of(unsigned reasons) {
    if (reasons & (NVML_BIT_HW_THERMAL | NVML_BIT_POWER_BRAKE))
        reasons &= ~(unsigned)NVML_BIT_HW_SLOWDOWN;
    return reasons & HEAT ? reasons | HEAT : reasons;
}

enum throttle_news throttle_note(struct throttle *throttle, unsigned reasons, uint64_t from_ns, uint64_t to_ns) {
    if (!reasons) {
        bool is_over = throttle->reasons && to_ns - throttle->last_ns >= THROTTLE_QUIET_SECONDS * NS_PER_SECOND;
        return is_over ? THROTTLE_IS_OVER : THROTTLE_NO_NEWS;
    }
    bool has_new_cause = causes_of(throttle->reasons | reasons) & ~causes_of(throttle->reasons);
    if (!throttle->reasons)
        throttle->since_ns = from_ns;
    throttle->reasons |= reasons;
    throttle->last_ns = to_ns;
    if (!has_new_cause && to_ns - throttle->told_ns < THROTTLE_RETOLD_SECONDS * NS_PER_SECOND)
        return THROTTLE_NO_NEWS;
    throttle->told_ns = from_ns;
    return has_new_cause ? THROTTLE_BEGAN : THROTTLE_GOES_ON;
}

bool throttle_is_power_cap_only(const struct throttle *throttle) {
    return throttle->reasons == NVML_BIT_POWER_CAP;
}

void throttle_describe(unsigned reasons, struct buffer *out) {
    static const struct {
        unsigned bits;
        const char *words;
    } CAUSES[] = {{HEAT, "heat"},
                  {NVML_BIT_POWER_BRAKE, "the power supply's brake"},
                  {NVML_BIT_HW_SLOWDOWN, "a hardware slowdown"},
                  {NVML_BIT_POWER_CAP, "its power cap"}};
    const char *joint = "";
    for (size_t i = 0; i < COUNT_OF(CAUSES); i++) {
        if (!(causes_of(reasons) & CAUSES[i].bits))
            continue;
        buffer_printf(out, "%s%s", joint, CAUSES[i].words);
        joint = " and ";
    }
}
