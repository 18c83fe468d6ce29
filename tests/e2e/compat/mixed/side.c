/* Compiled twice: with a release's headers and -DSIDE=released, and with today's. */
#include "side.h"

#include <infermeter.h>
#include <infermeter/remove.h>
#include <infermeter/step.h>

#ifndef SIDE
#define SIDE today
#endif

static uint64_t counter(infermeter *m, const char *name) {
    return infermeter_counter(m, name, NULL, NULL).ref;
}

static void add(infermeter *m, uint64_t ref) {
    infermeter_add(m, (infermeter_counter_id){ref}, 1);
}

static uint64_t gauge(infermeter *m, const char *name) {
    return infermeter_gauge(m, name, NULL, NULL, INFERMETER_GAUGE_SUM).ref;
}

static void adjust(infermeter *m, uint64_t ref) {
    infermeter_adjust(m, (infermeter_gauge_id){ref}, 1);
}

static void remove_series(infermeter *m, uint64_t ref) {
    infermeter_remove_counter(m, (infermeter_counter_id){ref}); /* the same for every type */
}

static void step(infermeter *m) {
    INFERMETER_STEP_SCOPE(m, 1);
}

static void begin_request(infermeter *m, void *request) {
    infermeter_request_begin(m, request, 5, infermeter_now(m));
    infermeter_request_output(m, request, 1, infermeter_now(m));
}

static void end_request(infermeter *m, void *request) {
    infermeter_request_output(m, request, 2, infermeter_now(m));
    infermeter_request_end(m, request, INFERMETER_COMPLETED, infermeter_now(m));
}

const struct side SIDE = {infermeter_open, infermeter_close, infermeter_error_text, counter, add,
                          gauge,           adjust,           remove_series,         step,    begin_request,
                          end_request};
