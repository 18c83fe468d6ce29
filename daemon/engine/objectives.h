/* Judging ended requests by --slo-ttft and --slo-tpot. Each request gets exactly one verdict, whatever
 * becomes of its records. */
#pragma once

#include "engine/producer.h"

/* From the record of its end. `is_measured` says whether its times are valid. Returns whether its times missed. */
bool objectives_judge(struct producer *producer, const struct request_event *request, bool is_measured);

/* From the tallies, which cannot drop. Those that fail miss, unless they were refused. */
void objectives_count(struct producer *producer, enum outcome outcome, uint64_t count);

/* For after a pass's records and tallies: counts the verdicts, and as not judged the ends that lack one. */
void objectives_match(struct producer *producer);
