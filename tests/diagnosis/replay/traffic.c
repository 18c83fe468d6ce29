/* The script's requests. Each is named r and its place among them. */
#include "traffic.h"

#include "clock.h"
#include "ledger.h"
#include "metrics.h"

void traffic_take_in(void) {
    static size_t next;
    for (; next < script.arrival_count && script.arrivals[next].at <= clock_seconds() && scheduler_has_room(); next++) {
        const struct arrival *a = &script.arrivals[next];
        struct request r = {
            .prompt_tokens = a->prompt_tokens, .cached_tokens = a->cached_tokens, .wanted_tokens = a->wanted_tokens};
        snprintf(r.id, sizeof r.id, "r%zu", next);
        infermeter_request_begin(metrics.handle, &r.metrics, r.prompt_tokens, clock_ns_at(a->at));
        infermeter_request_identify(metrics.handle, &r.metrics, r.id, NULL);
        ledger_track(scheduler_add(&r));
    }
}
