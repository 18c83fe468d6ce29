/* infermeterd: wires the parts together, and takes them down in the reverse order. */
#include "base/descriptors.h"
#include "base/version.h"
#include "format/reference.h"
#include "reader/channel.h"
#include "service/beat.h"
#include "settings.h"
#include "state/state.h"

enum { EXIT_USAGE = 2 };

struct daemon {
    const struct settings *settings;
    struct buffer *error; /* why a part could not start, or stop */
    uv_loop_t loop;
    struct pipeline pipeline;
    struct http_server http;
    struct otlp otlp;
    struct lifecycle lifecycle;
    struct beat beat;
};

/* The server stops first, so that nothing is drained or seen after the totals are saved. */
static void run_with_state(struct daemon *daemon) {
    const struct settings *settings = daemon->settings;
    struct pipeline *pipeline = &daemon->pipeline;
    struct dumper *dumper = NULL;
    struct state state;
    bool has_started =
        state_load(&state, settings->state_directory, pipeline->view.channel, pipeline->models, daemon->error) &&
        dump_start(&dumper, &daemon->loop, &settings->dump, pipeline, daemon->error) &&
        pipeline_start_history(pipeline, &daemon->loop, &settings->pipeline.history, daemon->error) &&
        state_commit(&state, daemon->error);
    if (pipeline->history)
        history_watch(pipeline->history, http_wake, &daemon->http);
    if (has_started) {
        pipeline_start_gpu(pipeline, &daemon->loop, &settings->pipeline.gpu);
        beat_start(&daemon->beat, &daemon->loop, pipeline, settings->beat_ns);
        otlp_start(&daemon->otlp, &daemon->loop, pipeline);
        lifecycle_run(&daemon->lifecycle, daemon->error);
        beat_stop(&daemon->beat);
    }
    dump_stop(dumper);
    if (pipeline->history)
        history_watch(pipeline->history, NULL, NULL);
    http_stop(&daemon->http);
    pipeline_halt(pipeline);
    if (has_started)
        otlp_finish(&daemon->otlp);
    if (pipeline->history)
        history_finish(pipeline->history);
    if (has_started)
        state_save(&state, pipeline->models, daemon->error);
    state_free(&state);
}

static void run_with_server(struct daemon *daemon) {
    const struct settings *settings = daemon->settings;
    if (!lifecycle_start(&daemon->lifecycle, &daemon->loop, &settings->lifecycle, &daemon->http, &daemon->otlp,
                         &daemon->pipeline, daemon->error))
        return;
    /* A secret may come through a pipe, whose writer can keep us for ever. */
    lifecycle_allow_abrupt_end(true);
    bool has_started = otlp_open(&daemon->otlp, &settings->otlp, daemon->error) &&
                       http_start(&daemon->http, &daemon->loop, &settings->http, &daemon->pipeline, daemon->error);
    lifecycle_allow_abrupt_end(false);
    if (has_started)
        run_with_state(daemon);
    otlp_close(&daemon->otlp);
    lifecycle_stop(&daemon->lifecycle);
}

static void run(const struct settings *settings, struct buffer *error) {
    struct daemon daemon = {.settings = settings, .error = error};
    int status = uv_loop_init(&daemon.loop);
    if (status) {
        buffer_printf(error, "cannot start the event loop: %s", uv_strerror(status));
        return;
    }
    if (pipeline_start(&daemon.pipeline, &daemon.loop, &settings->pipeline, error)) {
        run_with_server(&daemon);
        pipeline_stop(&daemon.pipeline);
    }
    uv_run(&daemon.loop, UV_RUN_DEFAULT); /* finishes closing the handles, and writing any dump */
    if (uv_loop_close(&daemon.loop) != 0)
        buffer_add_text(error, "a handle was left open");
}

static void prepare_process(void) {
    lifecycle_hold_signals();
    /* A client that leaves, or a log file at its size limit, is an error to handle and no reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    descriptors_raise_limit(); /* each producer takes one */
}

static void act_on_settings(const struct settings *settings, struct buffer *error) {
    if (settings->help) {
        help_print(&DAEMON_COMMAND, stdout);
    } else if (settings->version) {
        printf("infermeterd %s (protocol %s)\n", INFERMETER_VERSION, protocol_version());
    } else if (settings->list_metrics) {
        reference_print(stdout);
    } else {
        prepare_process();
        if (log_start(&settings->log, error))
            run(settings, error);
        log_stop();
    }
}

int main(int argc, char **argv) {
    struct settings settings;
    struct buffer error = {0};
    int status = EXIT_USAGE;
    if (settings_read(&settings, argc, argv, &error)) {
        act_on_settings(&settings, &error);
        status = error.size ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    if (error.size)
        fprintf(stderr, "infermeterd: %s\n", buffer_text(&error));
    buffer_free(&error);
    settings_free(&settings);
    return status;
}
