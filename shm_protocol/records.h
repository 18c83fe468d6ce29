/* A record is 1 to 255 words of 8 bytes, and means the same whatever was dropped around it. Its
 * first word is
 *
 *   63                                16 15      8 7       0
 *   +-----------------------------------+---------+---------+
 *   |  argument: a reference or a count |  words  |  kind   |
 *   +-----------------------------------+---------+---------+
 *
 * A reader skips kinds that it does not know, and words beyond those that it knows. Below, a:b is
 * a pair of 32-bit counts with `a` in the low half, and a time of 0 was never reached. */
#pragma once

#include "atomics.h"

/* kind            argument       following words
 * ADD             counter        amount (double)
 * OBSERVE         histogram      value (double)
 * OBSERVE_MANY    histogram      value (double), weight
 * SPAN            any timer      start, end. A timer is a phase, a lane or a pause.
 * TOKENS          tokens
 * VERIFY          -              drafted:accepted
 * TICK            -              waiting:running, prefilling:swapped, KV free:total, SSM used:total
 * REQUEST_BEGIN   prompt tokens  id, begin
 * REQUEST_ADMIT   -              id, begin, scheduled
 * REQUEST_FIRST   tokens         id, begin, scheduled, first output
 * REQUEST_OUTPUT  tokens         previous output, this output
 * REQUEST_END     outcome        id, begin, scheduled, first output, last output, end,
 *                                prompt tokens:output tokens, and since 1.1 its delays, which are its longest
 *                                gap between outputs in microseconds:its preemptions in this process. A gap
 *                                of 0 or 2^32 - 1 is not known.
 * STEP            length         end of the previous step, start, end
 * PREFIX_LOOKUP   -              tokens queried:hit
 * DRAFT           1 if accepted  the drafter's top log-probability (double)
 * LOG             level:8 cut:1  time, then event NUL (key NUL type value)*, padded with NULs. The
 *                                type is 's' before text and a NUL, 'd' before a double, and 'i'
 *                                before a signed 64-bit integer.
 *
 * Since 1.1:
 * REQUEST_NAME    cut:1          id, then name NUL traceparent NUL, padded with NULs
 * REQUEST_PROMPT  -              id, prompt:cached tokens, and the same pair less what was counted before
 * REQUEST_PREEMPT its number     id, time
 * REQUEST_RESUME  its number     id, preempted, time
 * REQUEST_SEND    -              id, begin, scheduled, first output, last output, time,
 *                                prompt tokens:output tokens, delays
 * REQUEST_RECEIVE -              the same with the new id, but for its delays the time sent, and then a number that
 *                                tells this transfer from any other. The time sent is 0 if it was on another clock.
 * BATCH           -              its step's start, prefill tokens:requests, decode requests:draft tokens,
 *                                context tokens, the prefills' context tokens
 * ARRIVE          -              round, time
 * CPU_WAIT        nanoseconds    time
 * NAN_OUTPUTS     outputs
 *
 * A proxy sees requests from outside, and learns their counts last. So since 1.1:
 * REQUEST_OUTPUT  may have 0 tokens, which are then counted by TOKENS.
 * REQUEST_END     may go on with its choices:1 if its counts are estimates, and then what its server said that
 *                 it spent on loading the model, in the queue, on prefill and on decode, each in nanoseconds or
 *                 2^64 - 1 if it did not say. With 0 choices, these mean nothing. Such an end has 0 prompt tokens
 *                 if those are not known, and 0 for both outputs' times if those are not.
 * REQUEST_SEND    from a proxy withdraws a request, which then counts for nothing.
 *
 * Since 1.2:
 * EXEMPLAR        counter or     value (double), time on CLOCK_REALTIME, then (key NUL value NUL)+, padded with
 *                 histogram      NULs. It follows its sample, and adds nothing to any count, nor to the ledger.
 *
 * Since 1.3, three kinds stand for many calls, and add that many to the ledger. Their length is their own.
 * OBSERVE_ALL     histogram      value (double), value, ...
 * OUTPUTS         -              this output, then for each set of like outputs: previous output, tokens:how many
 * VERIFIES        -              for each set of like verifies: drafted, accepted:how many
 * SPAN            may have either time as IMSHM_IN_CYCLES plus a reading of the header's `cycle_counter`. */
enum { IMSHM_ADD = 1, IMSHM_OBSERVE, IMSHM_OBSERVE_MANY, IMSHM_SPAN, IMSHM_TOKENS, IMSHM_VERIFY, IMSHM_TICK };
enum { IMSHM_REQUEST_BEGIN = 8, IMSHM_REQUEST_ADMIT, IMSHM_REQUEST_FIRST, IMSHM_REQUEST_OUTPUT, IMSHM_REQUEST_END };
enum { IMSHM_STEP = 13, IMSHM_PREFIX_LOOKUP, IMSHM_DRAFT, IMSHM_LOG, IMSHM_REQUEST_NAME, IMSHM_REQUEST_PROMPT };
enum { IMSHM_REQUEST_PREEMPT = 19, IMSHM_REQUEST_RESUME, IMSHM_REQUEST_SEND, IMSHM_REQUEST_RECEIVE, IMSHM_BATCH };
enum { IMSHM_ARRIVE = 24, IMSHM_CPU_WAIT, IMSHM_NAN_OUTPUTS, IMSHM_OBSERVE_ALL, IMSHM_OUTPUTS, IMSHM_VERIFIES };
enum { IMSHM_EXEMPLAR = 30 };

#define IMSHM_IN_CYCLES (UINT64_C(1) << 63)

/* Set in the id of a request that came from another clock. Its times start where it was received. */
#define IMSHM_LATER_LEG (UINT64_C(1) << 63)

/* A count of tokens above MAX_COUNT is taken for a negative number, and is invalid. */
enum { IMSHM_MAX_RECORD_WORDS = 255, IMSHM_MAX_DRAFTS = 4096, IMSHM_MAX_COUNT = 0x7fffffff, IMSHM_MAX_ID_BYTES = 128 };

#define IMSHM_ARGUMENT(count) ((uint64_t)(count) << 16)
#define IMSHM_PAIR(low, high) ((uint64_t)(low) | (uint64_t)(high) << 32)

/* The reader judges records, but the writer needs two of its rules for what bypasses the ring. An
 * amount is finite and not negative: tested on the bits, which holds under a host's -ffast-math. */
#define IMSHM_VERIFY_IS_VALID(drafted, accepted) ((drafted)-1U < IMSHM_MAX_DRAFTS && (accepted) <= (drafted))
#define IMSHM_AMOUNT_IS_VALID(bits) ((bits) < 0x7ff0000000000000U || (bits) == 0x8000000000000000U)
