#include "handoff.h"

#include "metrics.h"
#include "process.h"

#include <sys/socket.h>

static int peer;

bool handoff_fork(void) {
    return process_fork("The decoder", &peer);
}

/* The name does not travel in the request's metrics, so it is given again. */
static void adopt(struct request *r) {
    infermeter_request_receive(metrics.handle, &r->metrics, metrics_now());
    infermeter_request_identify(metrics.handle, &r->metrics, r->id, r->traceparent);
}

void handoff_send(struct request *r) {
    infermeter_request_send(metrics.handle, &r->metrics, metrics_now());
    if (send(peer, r, sizeof *r, MSG_DONTWAIT | MSG_NOSIGNAL) > 0) {
        scheduler_remove(r);
        return;
    }
    /* Only a request that has been taken back can be ended here. */
    adopt(r);
    scheduler_end(r, process_is_stopping() ? INFERMETER_CANCELLED : INFERMETER_ERROR, metrics_now());
}

static bool receive(struct request *r) {
    if (recv(peer, r, sizeof *r, MSG_DONTWAIT) <= 0)
        return false;
    adopt(r);
    return true;
}

void handoff_take_in(void) {
    struct request r;
    while (scheduler_has_room() && receive(&r))
        scheduler_add(&r);
}

void handoff_close(void) {
    struct request r;
    /* Later sends fail, so no request is left in the socket with no outcome. */
    shutdown(peer, SHUT_RD);
    while (receive(&r))
        infermeter_request_end(metrics.handle, &r.metrics, INFERMETER_CANCELLED, metrics_now());
}
