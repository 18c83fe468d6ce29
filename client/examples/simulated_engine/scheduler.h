/* The queue and the KV cache: which requests run next, and which give way. */
#pragma once

#include <infermeter/request.h>
#include <infermeter/step.h>

/* The most that the settings may ask for. */
enum { MAX_REQUESTS = 1024, MAX_BATCH = 256 };

struct scheduler_settings {
    uint32_t max_requests;
    uint32_t max_batch;
    uint32_t kv_blocks;
    uint32_t chunk_tokens; /* of prompts, beside the decodes of a step; or 0 to give each prompt a step of its own */
};

/* It holds no pointer, so its bytes can go to another process. */
struct request {
    enum { FREE, WAITING, RUNNING, PREEMPTED } state;
    uint32_t prompt_tokens;
    uint32_t cached_tokens;
    uint32_t output_tokens;
    uint32_t wanted_tokens;
    uint32_t tokens_to_prefill; /* that no plan has had yet */
    uint32_t blocks;
    char id[32];
    char traceparent[56];
    infermeter_request metrics;
};

/* What one step works on. */
struct plan {
    infermeter_batch batch;
    size_t count;
    struct share {
        struct request *request;
        uint32_t prefill_tokens; /* or 0 if it decodes */
    } shares[MAX_BATCH];
};

enum shortage { SHORT_OF_NOTHING, SHORT_OF_BATCH_ROOM, SHORT_OF_KV_BLOCKS };

void scheduler_start(const struct scheduler_settings *settings);

bool scheduler_has_room(void);
bool scheduler_has_work(void);
uint32_t scheduler_running(void);

/* What keeps the first in the queue from running. */
enum shortage scheduler_shortage(void);

/* Queues a copy of the request, and returns that. Only while there is room. */
struct request *scheduler_add(const struct request *request);

/* So many KV blocks cannot be used from now on. One request can always run. */
void scheduler_lend_blocks(uint32_t blocks);

/* Only while there is work. */
void scheduler_plan(struct plan *plan);

/* Forgets a request that has ended or been sent on. */
void scheduler_remove(struct request *r);
void scheduler_end(struct request *r, infermeter_outcome outcome, uint64_t t);
void scheduler_cancel_all(void);
void scheduler_publish(void);
