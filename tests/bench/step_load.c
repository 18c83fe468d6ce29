/* A whole engine at a batch of 256, for timing its steps. For each line of input it records a burst of steps, and
 * answers with the nanoseconds that each took it.
 *
 *   step_load OUTPUT_TOKENS [singly]   each request ends after that many, and another takes its place
 *
 * A step has ten phases, the scheduler's state and an output for each request. Built against 0.1.0, it makes the
 * calls that there were then. Otherwise requests have names and steps have batches, so that each request is
 * explained, and the outputs go in one call unless they are to go singly. */
#include <infermeter.h>
#include <infermeter/request.h>
#include <infermeter/step.h>

#if __has_include(<infermeter/bulk.h>)
#include <infermeter/bulk.h>
#define EXPLAINS
#endif

/* Its times are made up, which leaves the clock reads out, and are never ahead of the real clock. */
enum { BATCH = 256, PHASES = 10, STEPS = 128, PHASE_NS = 2000, PROMPT_TOKENS = 100 };
enum { LONGEST_STEP_NS = (PHASES + 2) * PHASE_NS };

static infermeter *m;
static infermeter_phase_id phases[PHASES];
static infermeter_request requests[BATCH];
static uint64_t clock_ns;
static long output_tokens, step_count, begun_count;
static bool goes_singly;

static void begin(infermeter_request *request) {
    infermeter_request_begin(m, request, PROMPT_TOKENS, clock_ns);
#ifdef EXPLAINS
    /* An engine has its requests' names already, so making this one is to cost little. */
    char id[] = "chatcmpl-00000000000000000000000000000000";
    char *digit = id + strlen(id);
    for (long rest = begun_count; rest; rest /= 10)
        *--digit = (char)('0' + rest % 10);
    infermeter_request_identify(m, request, id, NULL);
#endif
    begun_count++;
    infermeter_request_scheduled(m, request, clock_ns);
}

/* Requests end evenly spaced, the oldest first. Returns how many did. */
static uint32_t replace_finished(void) {
    uint32_t count = 0;
    for (; begun_count - BATCH < step_count * BATCH / output_tokens; count++) {
        infermeter_request *oldest = &requests[begun_count % BATCH];
        infermeter_request_end(m, oldest, INFERMETER_COMPLETED, clock_ns);
        begin(oldest);
    }
    return count;
}

static void record_outputs(void) {
#ifdef EXPLAINS
    if (!goes_singly) {
        infermeter_output outputs[BATCH];
        for (size_t i = 0; i < BATCH; i++)
            outputs[i] = (infermeter_output){.request = &requests[i], .tokens = 1};
        infermeter_output_all(m, outputs, BATCH, clock_ns);
        return;
    }
#endif
    for (size_t i = 0; i < BATCH; i++)
        infermeter_request_output(m, &requests[i], 1, clock_ns);
}

static void step(void) {
    uint32_t prefills = replace_finished();
    infermeter_step open;
    infermeter_step_begin(m, &open, 0, clock_ns);
#ifdef EXPLAINS
    infermeter_batch batch = {.prefill_tokens = prefills * PROMPT_TOKENS,
                              .prefill_requests = prefills,
                              .decode_requests = BATCH - prefills,
                              .context_tokens = (uint64_t)BATCH * PROMPT_TOKENS + (uint64_t)step_count % 1000};
    infermeter_step_batch(m, &open, &batch);
#endif
    for (size_t i = 0; i < PHASES; i++) {
        uint64_t start_ns = clock_ns;
        clock_ns += PHASE_NS + (uint64_t)(step_count * 7 + (long)i) % 100;
        infermeter_phase_span(m, phases[i], start_ns, clock_ns);
    }
    infermeter_step_end(m, &open, clock_ns);
    record_outputs();
    infermeter_publish(m, &(infermeter_scheduler_state){.running = BATCH, .prefilling = prefills});
    clock_ns += PHASE_NS / 10;
    step_count++;
}

static double time_burst(void) {
    while (infermeter_now(m) < clock_ns + (uint64_t)STEPS * LONGEST_STEP_NS)
        continue;
    uint64_t start_ns = infermeter_now(m);
    for (int i = 0; i < STEPS; i++)
        step();
    return (double)(infermeter_now(m) - start_ns) / STEPS;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return EXIT_FAILURE;
    output_tokens = strtol(argv[1], NULL, 10);
    goes_singly = argc > 2;
    m = infermeter_open("model");
    for (size_t i = 0; i < PHASES; i++)
        phases[i] = infermeter_phase(m, (char[]){(char)('0' + i), '\0'});
    clock_ns = infermeter_now(m);
    for (size_t i = 0; i < BATCH; i++)
        begin(&requests[i]);
    while (getchar() != EOF) {
        printf("%.1f\n", time_burst());
        fflush(stdout);
    }
    infermeter_close(m);
    return EXIT_SUCCESS;
}
