/* infermeter: metrics for inference servers, written to shared memory for infermeterd to serve.
 *
 *     infermeter *m = infermeter_open("llama-3-8b");
 *     infermeter_phase_id decode = infermeter_phase(m, "decode");
 *     ...
 *     uint64_t t = infermeter_now(m);
 *     run_one_step();
 *     infermeter_mark(m, decode, t);
 *     infermeter_tokens(m, 1);
 *
 * Any thread may make any call. Recording never blocks, allocates, enters the kernel, prints or
 * changes errno; only opening, registering and a thread's first record are slow. A NULL handle is
 * always off. This header needs libc alone.
 *
 * The API is the names that start with infermeter_ or INFERMETER_. Names that start with imshm_
 * are the shared-memory protocol, and those with imcore_ are private. */
#ifndef INFERMETER_H
#define INFERMETER_H

#define INFERMETER_VERSION "0.2.0"

#include "core/engine.h"
#include "core/instruments.h"
#include "core/lifecycle.h"
#include "core/request.h"

#endif
