/* libcurl's transfers, driven by the loop. */
#pragma once

#include "otlp/libcurl.h"

#include <uv.h>

struct transfers {
    CURLM *multi;
    uv_timer_t timer;
};

struct transfer {
    CURL *easy;
    void (*on_done)(struct transfer *transfer, CURLcode result);
};

/* `transfers` must outlast the loop. */
void transfers_start(struct transfers *transfers, uv_loop_t *loop);

/* Each must be done or cancelled. */
void transfers_stop(struct transfers *transfers);

void transfer_begin(struct transfers *transfers, struct transfer *transfer);
void transfer_cancel(struct transfers *transfers, struct transfer *transfer);
