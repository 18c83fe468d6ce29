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

/* A GPU may sit at its power cap for days, and a moment of heat must not be blamed for all of them. */
static unsigned recent_reasons(struct throttle *throttle, unsigned reasons, uint64_t now_ns) {
    unsigned recent = 0;
    for (unsigned bit = 0; bit < COUNT_OF(throttle->seen_ns); bit++) {
        if (reasons >> bit & 1)
            throttle->seen_ns[bit] = now_ns;
        if (throttle->seen_ns[bit] && now_ns - throttle->seen_ns[bit] < THROTTLE_QUIET_SECONDS * NS_PER_SECOND)
            recent |= 1U << bit;
    }
    return recent;
}

enum throttle_news throttle_note(struct throttle *throttle, unsigned reasons, uint64_t from_ns, uint64_t to_ns) {
    if (!reasons) {
        bool is_over = throttle->reasons && to_ns - throttle->last_ns >= THROTTLE_QUIET_SECONDS * NS_PER_SECOND;
        return is_over ? THROTTLE_IS_OVER : THROTTLE_NO_NEWS;
    }
    unsigned causes_before = causes_of(throttle->reasons);
    if (!throttle->reasons)
        throttle->since_ns = from_ns;
    throttle->reasons = recent_reasons(throttle, reasons, to_ns);
    throttle->last_ns = to_ns;
    unsigned causes = causes_of(throttle->reasons);
    if (causes == causes_before && to_ns - throttle->told_ns < THROTTLE_RETOLD_SECONDS * NS_PER_SECOND)
        return THROTTLE_NO_NEWS;
    throttle->told_ns = from_ns;
    return causes & ~causes_before ? THROTTLE_BEGAN : THROTTLE_GOES_ON;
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
