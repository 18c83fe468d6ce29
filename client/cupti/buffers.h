/* CUPTI's activity buffers. It asks for them and gives them back on any thread, even the program's
 * launching ones, so those callbacks only queue them. The tracer's thread reads them later.
 *
 * A process has one pair of these callbacks, and the tool that set them last gets every buffer. So we
 * may be handed another tool's, and ours may never come back. */
#pragma once

#include "api.h"
#include "totals.h"

void CUPTIAPI buffers_lend(uint8_t **bytes, size_t *size, size_t *most_records);
void CUPTIAPI buffers_take_back(CUcontext context, uint32_t stream, uint8_t *bytes, size_t size, size_t filled);

/* Whether CUPTI holds any, and so may have more to tell. */
bool buffers_are_out(void);

/* Each says whether that has happened since it was last asked. */
bool buffers_were_asked_for(void);
bool buffers_met_a_foreign_one(void);

/* Adds up what has come back. */
void buffers_read(struct totals *totals);

/* Frees what has come back, unread, and waits no longer for the rest. */
void buffers_give_up(void);
