/* The history's tables. docs/history.md describes them for those who query them, so a change needs a new version
 * and a migration. */
#pragma once

#include "history/sql.h"

#define SCHEMA_VERSION 1
#define SCHEMA_APPLICATION_ID 0x696d6831 /* "imh1" */

/* A slice of figures is about one of these long, in seconds. Those of each period add up to one of the next. */
enum { PERIOD_COUNT = 6 };
extern const int64_t PERIODS[PERIOD_COUNT];

/* In the order in which request_table.c writes them and stored_requests.c reads them. The parts come last. */
#define REQUEST_COLUMNS                                                                                         \
    "number, model, id, trace_id, outcome, cause, culprit, reference, earlier_reference, culprit_reference, "   \
    "begin_unix_ns, duration_ns, time_to_scheduled_ns, time_to_first_token_ns, longest_gap_ns, prompt_tokens, " \
    "cached_tokens, output_tokens, culprit_prompt_tokens, preemptions, queue_short_of, queue_behind, proxied, " \
    "tokens_estimated, queue_ns, preempted_ns, transfer_ns, pause_ns, cpu_wait_ns, straggler_ns, prefill_ns, "  \
    "decode_ns, other_prefill_ns, other_decode_ns, slow_step_ns, between_steps_ns, other_ns"

/* For a file with nothing in it. */
void schema_create(struct sql *sql);
