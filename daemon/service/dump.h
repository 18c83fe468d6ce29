/* --dump-dir: the trace and a snapshot, written when an engine stalls, starves, dies at work or asks. */
#pragma once

#include "service/pipeline.h"

struct dumper;

struct dump_settings {
    const char *directory;
    uint64_t max_dumps, max_bytes;
};

/* With no directory, it sets *dumper to NULL and succeeds. On failure the reason is in `error`. */
bool dump_start(struct dumper **dumper, uv_loop_t *loop, const struct dump_settings *settings,
                struct pipeline *pipeline, struct buffer *error);

/* Renders the dump that is due, if any. It is written, and the dumper freed, when the loop next runs. */
void dump_stop(struct dumper *dumper);
