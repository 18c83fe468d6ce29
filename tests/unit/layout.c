/* Where every field of the protocol lies. The test is that this compiles. Never change a line. */
#include "shm_protocol/dictionary.h"
#include "shm_protocol/ring.h"

#define FROZEN(type, field, at) static_assert(offsetof(struct imshm_##type, field) == (at), #field " has moved")

/* Protocol 1.0. */
FROZEN(header, signature, 0);
FROZEN(header, opened_ns, 8);
FROZEN(header, opened_unix_ns, 16);
FROZEN(header, time_namespace, 24);
FROZEN(header, pid, 32);
FROZEN(header, ring_bytes, 36);
FROZEN(header, rings_offset, 40);
FROZEN(header, ring_stride, 44);
FROZEN(header, command, 48);
FROZEN(header, level, 64);
FROZEN(header, log_level, 68);
FROZEN(header, dictionary_end, 128);
FROZEN(header, dictionary_edits, 132);
FROZEN(header, ring_count, 136);
FROZEN(header, closed, 140);
FROZEN(header, scheduler, 256);
FROZEN(header, tally, 512);
FROZEN(header, tally_taken, 1024);
FROZEN(entry, value, 0);
FROZEN(entry, stamp, 8);
FROZEN(entry, tag, 16);
FROZEN(entry, pins, 20);
FROZEN(entry, blocks, 24);
FROZEN(entry, type, 26);
FROZEN(entry, gauge_mode, 27);
FROZEN(entry, bound_count, 28);
FROZEN(entry, label_count, 30);
FROZEN(entry, text_bytes, 32);
FROZEN(ring, head, 0);
FROZEN(ring, limit, 8);
FROZEN(ring, busy, 16);
FROZEN(ring, thread_id, 20);
FROZEN(ring, step_end_ns, 24);
FROZEN(ring, tail, 128);

/* Protocol 1.1. */
FROZEN(header, published_ns, 296);
FROZEN(header, open_step_ns, 304);
FROZEN(header, ended_step_ns, 312);
FROZEN(header, arrivals, 328);
FROZEN(header, heard_ns, 336);
FROZEN(header, notes, 1536);
FROZEN(header, verdicts, 1792);
FROZEN(ring, cpu_wait, 32);

/* Protocol 1.3. */
FROZEN(header, cycle_counter, 72);
