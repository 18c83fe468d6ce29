/* Requests that were sent on. One that a process on this host receives gets its span when it ends there. Any
 * other has left for another host, so its leg here needs a span of its own. Only waiting tells which. */
#pragma once

#include "otlp/sampling.h"

/* All zeros is an empty one. */
struct sent_legs {
    struct handover_half *halves; /* legs and receipts that have not met, the oldest first */
};

struct kept_request {
    struct explained *request;
    enum kept kept;
};

/* Either may come first. */
void sent_legs_add(struct sent_legs *legs, struct kept_request leg);
void sent_legs_add_receipt(struct sent_legs *legs, uint64_t begin_ns, uint64_t sent_ns);

/* Gives the next leg that nobody has received by `now_ns`, with a reference. Returns false if there is none. */
bool sent_legs_take_unreceived(struct sent_legs *legs, uint64_t now_ns, struct kept_request *leg);
