#include "reader/records.h"

#include "base/clock.h"
#include "suites.h"

#define AHEAD_NS (50 * NS_PER_SECOND)

static struct event last;

static void remember(struct event_sink *sink, const struct event *events, size_t count) {
    (void)sink;
    ck_assert_uint_eq(count, 1);
    last = events[0];
}

/* As from a producer whose clock is AHEAD_NS ahead of ours, at our time 1000. */
static void decode_end(uint64_t scheduled_ns, uint64_t end_ns, uint32_t tokens) {
    const uint64_t words[] = {IMSHM_ARGUMENT(OUTCOME_LENGTH) | 8 << 8 | IMSHM_REQUEST_END,
                              7,
                              AHEAD_NS + 100,
                              scheduled_ns,
                              AHEAD_NS + 300,
                              AHEAD_NS + 400,
                              end_ns,
                              IMSHM_PAIR(12, tokens)};
    struct event_sink sink = {remember, NULL};
    struct decoder decoder = {&(struct dictionary){0}, &sink, AHEAD_NS + 1000, AHEAD_NS, 3, NULL};
    ck_assert_uint_eq(records_decode(&decoder, words, 8, 8), 8);
    ck_assert(last.kind == EVENT_REQUEST_END && last.thread_id == 3 && last.request.output_tokens == tokens);
}

START_TEST(times_arrive_on_the_daemons_clock) {
    decode_end(AHEAD_NS + 200, AHEAD_NS + 500, 5);
    const struct request_event *request = &last.request;
    ck_assert(!last.loss && request->id == 7 && request->outcome == OUTCOME_LENGTH && request->prompt_tokens == 12);
    ck_assert(request->was_scheduled && request->begin_ns == 100 && request->scheduled_ns == 200);
    ck_assert(request->first_ns == 300 && request->last_ns == 400 && request->end_ns == 500);
}
END_TEST

START_TEST(a_milestone_not_reached_falls_together_with_the_one_before) {
    decode_end(0, AHEAD_NS + 500, 0);
    ck_assert(!last.loss && !last.request.was_scheduled);
    ck_assert(last.request.scheduled_ns == 100 && last.request.first_ns == 100 && last.request.last_ns == 100);
}
END_TEST

START_TEST(a_bad_time_costs_the_sample_and_not_the_tokens) {
    decode_end(AHEAD_NS + 200, AHEAD_NS + 1001, 5);
    ck_assert_int_eq(last.loss, LOSS_FUTURE_TIME);
    decode_end(AHEAD_NS + 200, AHEAD_NS + 399, 5);
    ck_assert_int_eq(last.loss, LOSS_ORDER);
    decode_end(AHEAD_NS + 200, 0, 5);
    ck_assert_int_eq(last.loss, LOSS_ZERO_TIME);
}
END_TEST

SUITE(records, times_arrive_on_the_daemons_clock, a_milestone_not_reached_falls_together_with_the_one_before,
      a_bad_time_costs_the_sample_and_not_the_tokens)
