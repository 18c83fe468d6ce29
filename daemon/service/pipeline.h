/* Everything from the segments to the view, put together:
 *
 *     segments ─► reader ─► events ─► ingest ─► engines ─► store ─► view
 *                                           └─► recorder ─────────┘
 */
#pragma once

#include "format/view.h"
#include "history/history.h"
#include "ingest/ingest.h"
#include "service/process.h"

struct pipeline_settings {
    struct ingest_settings ingest;
    struct model_settings models;
    struct store_settings store;
    struct recorder_settings recorder;
    struct gpu_settings gpu;
    struct history_settings history;
};

struct pipeline {
    struct view view;
    struct store *store;
    struct models *models;
    struct recorder *recorder;
    struct ingest *ingest;
    struct gpu *gpu;
    struct history *history; /* may be NULL */
    struct process_metrics process;
    struct series *scrape_duration;
    struct charts charts;
    uv_timer_t chart_timer;
};

/* Claims the channel, and drains nothing before the loop runs. Returns false, with the reason in
 * `error`, and then needs no pipeline_stop. */
bool pipeline_start(struct pipeline *pipeline, uv_loop_t *loop, const struct pipeline_settings *settings,
                    struct buffer *error);

/* Starts reading GPUs. It is a step of its own, so that a start that fails has loaded no driver. */
void pipeline_start_gpu(struct pipeline *pipeline, uv_loop_t *loop, const struct gpu_settings *settings);

/* Starts the history, if one is wanted, once the saved totals are in. Returns false, with the reason in `error`. */
bool pipeline_start_history(struct pipeline *pipeline, uv_loop_t *loop, const struct history_settings *settings,
                            struct buffer *error);

/* For a stop: drains nothing more, and explains the requests that were waiting for more of their engines' steps. */
void pipeline_halt(struct pipeline *pipeline);

/* `pipeline` must outlast the loop. */
void pipeline_stop(struct pipeline *pipeline);

/* Once this returns true for a ticket from pipeline_ask_refresh, the view holds all that was recorded
 * before it was asked for. Each call works for about `work_ns` at most. */
uint64_t pipeline_ask_refresh(struct pipeline *pipeline);
bool pipeline_refresh(struct pipeline *pipeline, uint64_t ticket, uint64_t work_ns);

/* Both, for when the loop has stopped. */
void pipeline_refresh_now(struct pipeline *pipeline);

/* Counts the time that one scrape kept the loop busy. */
void pipeline_count_scrape(struct pipeline *pipeline, uint64_t busy_ns);
