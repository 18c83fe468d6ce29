/* The queue and the KV cache: which requests run next, and which give way. */
#pragma once

#include <infermeter/request.h>
#include <infermeter/step.h>

enum { MAX_REQUESTS = 96, MAX_BATCH = 32 };

/* It holds no pointer, so its bytes can go to another process. */
struct request {
    enum { FREE, WAITING, RUNNING, PREEMPTED } state;
    uint32_t number; /* in order of arrival */
    uint32_t prompt_tokens;
    uint32_t cached_tokens;
    uint32_t output_tokens;
    uint32_t wanted_tokens;
    uint32_t blocks;
    bool is_prefilled;
    char id[32];
    char traceparent[56];
    infermeter_request metrics;
};

/* What one step works on: one prefill, or else all the running requests. */
struct plan {
    infermeter_batch batch;
    size_t count;
    struct request *requests[MAX_BATCH];
};

bool scheduler_has_room(void);
bool scheduler_has_work(void);

/* Queues a copy of the request. Only while there is room. */
void scheduler_add(const struct request *request);

/* Only while there is work. */
struct plan scheduler_plan(void);

/* Forgets a request that has ended or been sent on. */
void scheduler_remove(struct request *r);
void scheduler_end(struct request *r, infermeter_outcome outcome, uint64_t t);
void scheduler_cancel_all(void);
void scheduler_publish(void);
