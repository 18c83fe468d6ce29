/* What happened to the GPUs while a request ran. */
#pragma once

#include "base/buffer.h"
#include "cli/remote.h"

/* Puts the history's GPU incidents before the snapshot's own, if any of the requests is older than those. */
void gpu_story_fetch(struct remote *remote, json_t *snapshot, const json_t *requests);

/* Appends a sentence for each Xid error and each spell of throttling that overlaps the request. */
void gpu_story_add(struct buffer *out, const json_t *request, const json_t *snapshot);
