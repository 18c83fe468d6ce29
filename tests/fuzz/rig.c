#include "rig.h"

#include "base/alloc.h"
#include "format/protobuf.h"
#include "format/requests.h"
#include "format/snapshot.h"
#include "format/text.h"
#include "format/trace.h"
#include "sound.h"
#include "state/format.h"
#include "target.h"

#include <sys/inotify.h>

/* Closing a real one takes the kernel longer than a whole input does. Without it, the daemon scans. */
int inotify_init1(int flags) {
    (void)flags;
    errno = ENOSYS;
    return -1;
}

void rig_configure(struct rig *rig, unsigned variant) {
    static char *const EXTRAS[] = {"--compat=vllm",     "--label=a=b",       "--slo-ttft=1s",
                                   "--max-models=1",    "--max-producers=1", "--max-quantile-memory=4K",
                                   "--stall-after=1us", "--slo-tpot=1ms"};
    char *argv[16] = {"infermeterd", "--max-series=12", "--max-family-series=3", "--recorder-memory=2K",
                      "--max-open-requests=3"};
    int argc = 5;
    struct buffer error = {0};
    for (size_t i = 0; i < COUNT_OF(EXTRAS); i++)
        if (variant >> i & 1)
            argv[argc++] = EXTRAS[i];
    EXPECT(settings_read(&rig->settings, argc, argv, &error), buffer_text(&error));
}

void rig_start(struct rig *rig) {
    struct settings *settings = &rig->settings;
    struct buffer error = {0};
    snprintf(rig->channel, sizeof rig->channel, "fuzz-%d", getpid());
    settings->pipeline.ingest.channel = rig->channel;
    EXPECT(uv_loop_init(&rig->loop) == 0, "the loop");
    EXPECT(pipeline_start(&rig->pipeline, &rig->loop, &settings->pipeline, &error), buffer_text(&error));
}

void rig_stop(struct rig *rig) {
    store_refresh(rig->pipeline.store); /* or the next input would get this one's losses */
    pipeline_stop(&rig->pipeline);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    EXPECT(uv_loop_close(&rig->loop) == 0, "the loop");
}

static void check(struct body *body, void (*expect_sound)(struct buffer *)) {
    struct buffer out = {0};
    body_collect(body, &out);
    expect_sound(&out);
    buffer_free(&out);
}

void rig_check_outputs(struct rig *rig) {
    const struct view *view = &rig->pipeline.view;
    struct exposition_options options = {.created = true, .has_exemplars = true, .max_native_buckets = 4};
    pipeline_refresh_now(&rig->pipeline);
    check(text_body(view, &options), expect_sound_text);
    check(openmetrics_body(view, &options), expect_sound_text);
    check(protobuf_body(view, &options), expect_sound_protobuf);
    check(snapshot_body(view, &(struct snapshot_options){0}), expect_sound_json);
    check(trace_body(view, UINT64_C(1) << 61, true), expect_sound_json);
    struct request_query query = {.to_seconds = INFINITY, .endings = ~0U, .limit = 100, .with_summary = true};
    check(requests_body(view, &query, NULL), expect_sound_json);

    /* Or one producer could cost everybody their totals at the next restart. */
    struct buffer state = {0};
    state_encode(view->models, &state);
    EXPECT(!state_check(state.bytes, state.size).problem, buffer_text(&state));
    buffer_free(&state);
}
