/* The calls that a proxy needs beyond the client's own. shm_protocol/records.h says what they write. */
#pragma once

#include "proxy/milestones.h"

#include <infermeter/request.h>

/* A handle that is marked as a proxy's. Only one thread may use it. */
infermeter *recording_open(const char *model);

bool recording_has_segment(infermeter *meter);

void recording_set_level(infermeter *meter, infermeter_level level);

/* Unlike infermeter_close, it gives back all the handle's memory. */
void recording_close(infermeter *meter);

/* Says when the server was last heard, or with 0 that no stream owes a byte. */
void recording_heard(infermeter *meter, uint64_t heard_ns);

/* One of the daemon's own counters. `labels` may be NULL. */
infermeter_counter_id recording_counter(infermeter *meter, enum metric metric, const char *const *labels);

/* An output after the first, which counts no token. */
void recording_gap(infermeter *meter, infermeter_request *request, uint64_t gap_ns, uint64_t now_ns);

/* The request then counts for nothing, but for any tokens that have been counted. */
void recording_withdraw(infermeter *meter, infermeter_request *request, uint64_t now_ns);

struct ending {
    enum outcome outcome;
    bool is_refusal; /* an error that was the client's mistake */
    struct counts counts;
    struct wire_milestones milestones;
};

/* Counts all but the generated tokens. */
void recording_end(infermeter *meter, infermeter_request *request, const struct ending *ending);
