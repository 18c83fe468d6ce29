/* The flight recorder's own cost for each span, at its default size. Prints nanoseconds for each repeat. */
#include "recorder/recorder.h"

#include "base/clock.h"

#include <stdio.h>

int main(void) {
    enum { SPANS = 1000000 };
    struct recorder *recorder = recorder_new(&(struct recorder_settings){4 << 20}, NULL);
    struct recorded_name *producer = recorder_add_name(recorder, "bench", 1);
    for (int repeat = 0; repeat < 15; repeat++) {
        uint64_t start_ns = monotonic_ns();
        for (uint64_t i = 0; i < SPANS; i++)
            recorder_add_span(recorder, producer, 3, SPAN_STEP, i, i + 1)->sequence_length = i;
        printf("%.4f\n", (double)(monotonic_ns() - start_ns) / SPANS);
    }
    recorder_retire_name(recorder, producer);
    recorder_free(recorder);
    return 0;
}
