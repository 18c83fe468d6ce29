/* The way from the process that prefills to the one that decodes: a file of requests, each with the time when it
 * gets there. The first process is always run ahead of the second. */
#include "handoff.h"

#include "clock.h"
#include "ledger.h"
#include "metrics.h"
#include "replay.h"

#include "../../harness/programs/require.h"

static const double USUAL_SECONDS = 0.003;

struct parcel {
    double due;
    struct request request;
};

static int file;
static struct parcel under_way[MAX_REQUESTS];
static size_t under_way_count;

void handoff_open(const char *path) {
    file = open(path, O_RDWR | O_CREAT, 0600);
    REQUIRE(file >= 0);
}

void handoff_send(struct request *r) {
    int fault = script_due(TRANSFER);
    double delay = fault == NO_FAULT ? 0 : script.faults[fault].size * (0.5 + drand48());
    infermeter_request_send(metrics.handle, &r->metrics, metrics_now());
    struct parcel parcel = {clock_seconds() + USUAL_SECONDS + exponential(USUAL_SECONDS) + delay, *r};
    REQUIRE(write(file, &parcel, sizeof parcel) == sizeof parcel);
    ledger_sent(r, fault, delay);
    scheduler_remove(r);
}

void handoff_read(void) {
    while (read(file, &under_way[under_way_count], sizeof *under_way) == sizeof *under_way)
        REQUIRE(++under_way_count < MAX_REQUESTS);
}

void handoff_take_in(void) {
    size_t kept = 0;
    for (size_t i = 0; i < under_way_count; i++) {
        struct request *r = &under_way[i].request;
        if (under_way[i].due > clock_seconds() || !scheduler_has_room()) {
            under_way[kept++] = under_way[i];
            continue;
        }
        infermeter_request_receive(metrics.handle, &r->metrics, metrics_now());
        infermeter_request_identify(metrics.handle, &r->metrics, r->id, NULL);
        ledger_track(scheduler_add(r));
    }
    under_way_count = kept;
}

void handoff_close(void) {
    close(file);
}
