#include "explain/growth.h"

#define SMALLEST_REST 0.1F

void growth_add(struct growth *sum, const struct growth *growth) {
    sum->usual_ns += growth->usual_ns;
    sum->added_ns += growth->added_ns;
    for (size_t i = 0; i < MOST_NAMES; i++) {
        sum->usual_phase_ns[i] += growth->usual_phase_ns[i];
        sum->added_phase_ns[i] += growth->added_phase_ns[i];
    }
}

uint16_t growth_phase(const struct growth *growth) {
    float most_ns = 0;
    for (size_t i = 0; i < MOST_NAMES; i++)
        most_ns = growth->added_phase_ns[i] > most_ns ? growth->added_phase_ns[i] : most_ns;
    if (most_ns <= 0 || most_ns < growth->added_ns / 2)
        return NOBODY;
    /* A phase grows with any inside it, and the innermost says most. */
    uint16_t phase = NOBODY;
    for (size_t i = 0; i < MOST_NAMES; i++)
        if (growth->added_phase_ns[i] >= 0.9F * most_ns &&
            (phase == NOBODY || growth->usual_phase_ns[i] < growth->usual_phase_ns[phase]))
            phase = (uint16_t)i;
    return phase;
}

double growth_beyond_the_rest(const struct growth *growth, size_t phase) {
    float usual_rest_ns = growth->usual_ns - growth->usual_phase_ns[phase];
    float rest_ns = usual_rest_ns + growth->added_ns - growth->added_phase_ns[phase];
    if (growth->usual_phase_ns[phase] <= 0 || usual_rest_ns < SMALLEST_REST * growth->usual_ns || rest_ns <= 0)
        return 0;
    float phase_ns = growth->usual_phase_ns[phase] + growth->added_phase_ns[phase];
    return (phase_ns * usual_rest_ns / rest_ns - growth->usual_phase_ns[phase]) / growth->usual_ns;
}
