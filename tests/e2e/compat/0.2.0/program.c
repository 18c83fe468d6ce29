/* Records one of everything, the same on every run. Each release keeps a copy of this file as it was,
 * which must go on compiling and giving the same figures. It ends without closing, as a crash would.
 * It has no reading of the cycle counter, which would mean nothing on another machine. */
#include <infermeter.h>
#include <infermeter/bulk.h>
#include <infermeter/cuda.h>
#include <infermeter/dump.h>
#include <infermeter/exemplar.h>
#include <infermeter/host.h>
#include <infermeter/log.h>
#include <infermeter/rank.h>
#include <infermeter/remove.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>
#include <infermeter/step.h>

#define MS UINT64_C(1000000)

/* Always one second after boot, so that a kept segment's times lie in every machine's past. */
int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    (void)clock_id;
    *tp = (struct timespec){1, 0};
    return 0;
}

static void record_own_series(infermeter *m) {
    const char *labels[] = {"key", "a \"value\"", NULL};
    infermeter_histogram_id histogram = infermeter_histogram(m, "kept_seconds", "Help.", labels, (double[]){0, 1}, 2);
    infermeter_counter_id removed = infermeter_counter(m, "removed_total", NULL, NULL);
    infermeter_observe(m, histogram, -1);
    infermeter_observe_weighted(m, histogram, 0.5, 3);
    infermeter_observe_all(m, histogram, (double[]){0.25, 0.75, 2}, 3);
    infermeter_observe_with_exemplar(m, histogram, 0.125, (const char *[]){"request_id", "kept-0", NULL});
    infermeter_observe(m, infermeter_summary(m, "kept_bytes", NULL, NULL), 7);
    infermeter_remove_counter(m, removed);
    for (infermeter_gauge_mode mode = INFERMETER_GAUGE_LAST; mode <= INFERMETER_GAUGE_MAX; mode++) {
        infermeter_gauge_id gauge = infermeter_gauge(m, (char[]){'g', (char)('0' + mode), 0}, NULL, NULL, mode);
        infermeter_set(m, gauge, 2);
        infermeter_adjust(m, gauge, 0.5);
    }
}

static void record_an_engine(infermeter *m) {
    infermeter_request r, abandoned;
    infermeter_step step;
    const infermeter_batch batch = {.prefill_tokens = 40,
                                    .prefill_requests = 1,
                                    .decode_requests = 2,
                                    .draft_tokens = 4,
                                    .context_tokens = 100,
                                    .prefill_context_tokens = 8};
    infermeter_mark(m, infermeter_phase(m, "sample"), infermeter_now(m) - 2 * MS);
    infermeter_lane_span(m, infermeter_lane(m, "decode"), 10 * MS, 18 * MS);
    for (uint64_t start = 100 * MS; start < 150 * MS; start += 25 * MS) {
        infermeter_step_begin(m, &step, 8, start);
        infermeter_step_batch(m, &step, &batch);
        infermeter_phase_span(m, infermeter_phase(m, "forward"), start, start + 15 * MS);
        infermeter_arrive(m, start / MS, start + 15 * MS);
        infermeter_step_end(m, &step, start + 20 * MS);
    }
    infermeter_request_begin(m, &abandoned, 5, 1 * MS);
    infermeter_request_begin(m, &r, 40, 100 * MS);
    infermeter_request_scheduled(m, &r, 130 * MS);
    infermeter_request_output(m, &r, 1, 200 * MS);
    infermeter_request_output(m, &r, 3, 230 * MS);
    infermeter_request_end(m, &r, INFERMETER_LENGTH, 260 * MS);
    infermeter_request_finished(m, &(infermeter_request_timings){.begin_ns = MS, .end_ns = 9 * MS}, INFERMETER_TIMEOUT);
    infermeter_tokens(m, 2);
    infermeter_prefix_lookup(m, 40, 10);
    infermeter_spec_verify(m, 4, 1);
    infermeter_spec_verify(m, 1, 2);
    infermeter_spec_confidence(m, (float[]){-0.01F, -3, -1, -1}, 4, 1);
    infermeter_add(m, infermeter_spec_outcome(m, "ngram", "partial"), 1);
    infermeter_publish(m, &(infermeter_scheduler_state){.waiting = 6,
                                                        .running = 2,
                                                        .kv_blocks_free = 1,
                                                        .kv_blocks_total = 4,
                                                        .ssm_slots_used = 1,
                                                        .ssm_slots_total = 2});
    infermeter_dump(m);
}

static void record_a_troubled_request(infermeter *m) {
    infermeter_request r, refused;
    infermeter_request_begin(m, &r, 0, 300 * MS);
    infermeter_request_identify(m, &r, "kept-1", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    infermeter_request_prompt(m, &r, 64, 16);
    infermeter_request_scheduled(m, &r, 310 * MS);
    infermeter_request_output(m, &r, 1, 330 * MS);
    infermeter_request_preempted(m, &r, 340 * MS);
    infermeter_request_resumed(m, &r, 380 * MS);
    infermeter_request_send(m, &r, 390 * MS);
    infermeter_request_receive(m, &r, 395 * MS);
    infermeter_pause_span(m, infermeter_pause(m, "gc"), 400 * MS, 450 * MS);
    infermeter_output_all(m, &(infermeter_output){.request = &r, .tokens = 3, .drafted = 4, .accepted = 2}, 1,
                          460 * MS);
    infermeter_nan_outputs(m, 1);
    infermeter_request_end(m, &r, INFERMETER_COMPLETED, 470 * MS);
    infermeter_request_begin(m, &refused, 0, 480 * MS);
    infermeter_request_refuse(m, &refused, 481 * MS);
}

static void record_its_place(infermeter *m) {
    infermeter_join(m, "kept-group", 0, 1);
    infermeter_use_gpu(m, "GPU-00000000-0000-0000-0000-000000000000");
    /* Or its health would depend on how long the machine has been up. */
    infermeter_skip_health(m, "its clock stands still");
    infermeter_sample_cpu_wait(m); /* the first sample is always 0 */
}

int main(void) {
    setenv("INFERMETER_RING_KB", "8", 1);
    setenv("INFERMETER_LABELS", "rank=0", 1);
    infermeter *m = infermeter_open("kept");
    infermeter_counter_id counter = infermeter_counter(m, "kept_total", "Help.", NULL);
    INFERMETER_LOG(m, INFERMETER_LOG_WARN, "kept", infermeter_text("s", "text"), infermeter_number("d", 0.5),
                   infermeter_integer("i", -1));
    record_own_series(m);
    record_its_place(m);
    record_a_troubled_request(m);
    record_an_engine(m);
    /* Past the end of the ring, so that cells and tallies are in use too. */
    for (int i = 0; i < 600; i++)
        infermeter_add(m, counter, 0.5);
    infermeter_tokens(m, 9);
    infermeter_spec_verify(m, 2, 2);
    return infermeter_enabled(m) ? infermeter_error(m) : 1;
}
