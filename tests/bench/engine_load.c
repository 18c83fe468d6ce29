/* An engine for the benchmarks of explanations. It answers each line of input with a line, and ends with its input.
 *
 *   engine_load BATCH WAITING   keeps BATCH requests in service, and WAITING more in the queue
 *
 * A line is the steps to record, and the requests that end in each. As many begin. Only a request's first
 * and last outputs are recorded, since the others cost the same whether or not it is explained. */
#include <infermeter.h>
#include <infermeter/request.h>
#include <infermeter/step.h>

/* Steps are short so that a round is, and cost more with their batch so that there is something to learn. */
enum { STEP_NS = 20000, DECODE_NS = 20, PREFILL_NS = 20, GAP_NS = 500, LONGEST_STEP_NS = 60000 };
enum { MOST_PROMPT_TOKENS = 512, OUTPUT_TOKENS = 100 };

static infermeter *m;
static infermeter_request *requests;
static long batch_size, next_place, begun_count;
static uint64_t clock_ns;

static uint32_t begin(infermeter_request *request, uint64_t time_ns) {
    char id[48];
    uint32_t prompt_tokens = 1 + (uint32_t)lrand48() % MOST_PROMPT_TOKENS;
    snprintf(id, sizeof id, "chatcmpl-%032ld", begun_count++);
    infermeter_request_begin(m, request, prompt_tokens, time_ns);
    infermeter_request_identify(m, request, id, NULL);
    return prompt_tokens;
}

/* The oldest in service ends, and another takes its place. Returns that one's prompt tokens. */
static uint32_t replace(infermeter_request *request) {
    infermeter_request_output(m, request, OUTPUT_TOKENS - 1, clock_ns - GAP_NS);
    infermeter_request_end(m, request, INFERMETER_COMPLETED, clock_ns - GAP_NS);
    uint32_t prompt_tokens = begin(request, clock_ns - GAP_NS);
    infermeter_request_scheduled(m, request, clock_ns);
    return prompt_tokens;
}

static void step(long ending) {
    infermeter_batch batch = {0};
    batch.prefill_requests = (uint32_t)ending;
    batch.decode_requests = (uint32_t)(batch_size - ending);
    batch.context_tokens = batch.decode_requests * (300 + (uint64_t)lrand48() % 100);
    for (long i = 0; i < ending; i++)
        batch.prefill_tokens += replace(&requests[(next_place + i) % batch_size]);

    infermeter_step open;
    infermeter_step_begin(m, &open, 0, clock_ns);
    infermeter_step_batch(m, &open, &batch);
    clock_ns += STEP_NS + DECODE_NS * batch.decode_requests + PREFILL_NS * batch.prefill_tokens;
    clock_ns += (uint64_t)lrand48() % (STEP_NS / 10);
    infermeter_step_end(m, &open, clock_ns);
    for (long i = 0; i < ending; i++)
        infermeter_request_output(m, &requests[next_place++ % batch_size], 1, clock_ns);
    clock_ns += GAP_NS;
}

/* Its own clock is never ahead of the real one. */
static void run_round(long steps, long ending) {
    uint64_t due_ns = clock_ns + (uint64_t)steps * LONGEST_STEP_NS;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){(time_t)(due_ns / 1000000000), (long)(due_ns % 1000000000)}, NULL);
    for (long i = 0; i < steps; i++)
        step(ending);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return EXIT_FAILURE;
    batch_size = strtol(argv[1], NULL, 10);
    long waiting = strtol(argv[2], NULL, 10);
    m = infermeter_open("model");
    requests = calloc((size_t)(batch_size + waiting), sizeof *requests);
    clock_ns = infermeter_now(m);
    for (long i = 0; i < batch_size + waiting; i++) {
        begin(&requests[i], clock_ns);
        if (i >= batch_size)
            continue;
        infermeter_request_scheduled(m, &requests[i], clock_ns);
        infermeter_request_output(m, &requests[i], 1, clock_ns);
    }
    clock_ns += GAP_NS;
    char line[64];
    while (puts("done") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        char *rest;
        long steps = strtol(line, &rest, 10);
        run_round(steps, strtol(rest, NULL, 10));
    }
    free(requests);
    infermeter_close(m);
    return EXIT_SUCCESS;
}
