/* What top, doctor and explain say about one of a snapshot's engines. All of it is scratch text. */
#pragma once

#include "cli/figures.h"

/* llama (group tp), or llama (pid 4021) */
const char *engine_text(const json_t *engine);
/* rank 2 (pid 4023) */
const char *rank_text(const json_t *rank);
/* 21% longer than usual for their batch, mostly in `forward` */
const char *slowdown_size_text(const json_t *slowdown);

/* Each of these is a sentence that starts with what it is about, or NULL if it does not apply. */
const char *stalled_text(const json_t *engine);
const char *starved_text(const json_t *engine);
const char *paused_text(const json_t *engine);
const char *not_judged_text(const json_t *engine);
const char *slowdown_text(const json_t *engine);
const char *straggler_text(const json_t *engine, const json_t *rank);
const char *unused_proxy_text(const json_t *snapshot);
/* For a daemon of 0.1.0, which knows no engines and judges each producer. */
const char *stalled_producer_text(const json_t *producer);
