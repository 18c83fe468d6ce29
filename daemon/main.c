/* infermeterd: wires the parts together, and takes them down in the reverse order. */
#include "base/alloc.h"
#include "base/version.h"
#include "export/beat.h"
#include "export/reference.h"
#include "settings.h"
#include "state/state.h"

#include <sys/resource.h>

enum { EXIT_USAGE = 2 };

struct daemon {
    uv_loop_t loop;
    struct ingest ingest;
    struct view view;
    struct http_server http;
    uv_timer_t beat;
};

static void drain(void *ingest) {
    ingest_drain(ingest);
}

static void serve(struct daemon *daemon, const struct settings *settings, struct buffer *error) {
    uv_loop_t *loop = &daemon->loop;
    struct view *view = &daemon->view;
    struct dumper *dumper = NULL;
    struct state state = {0};
    view_init(view, &daemon->ingest);
    if (!http_start(&daemon->http, loop, &settings->http, view, error))
        return;
    if (state_restore(&state, settings->state_directory, settings->ingest.channel, view->inference, error) &&
        dump_start(&dumper, loop, &settings->dump, view, error)) {
        view->gpu = gpu_start(loop, &settings->gpu, view->inference, drain, &daemon->ingest);
        beat_start(&daemon->beat, loop, view, settings->beat_ns);
        service_run(loop, &settings->service, view, &daemon->http, error);
        beat_stop(&daemon->beat);
        dump_stop(dumper);
        gpu_stop(view->gpu);
    }
    http_stop(&daemon->http);
    state_save(&state, view->inference, error);
}

/* A start that fails leaves its reason in `error`. */
static void run(const struct settings *settings, struct buffer *error) {
    struct daemon daemon;
    int status = uv_loop_init(&daemon.loop);
    if (status) {
        buffer_printf(error, "cannot start the event loop: %s", uv_strerror(status));
        return;
    }
    struct store *store = store_new(&settings->store);
    struct inference *inference = inference_new(&settings->inference, store);
    struct recorder *recorder = recorder_new(&settings->recorder);
    if (ingest_start(&daemon.ingest, &daemon.loop, &settings->ingest, inference, recorder, error)) {
        serve(&daemon, settings, error);
        ingest_stop(&daemon.ingest);
    }
    uv_run(&daemon.loop, UV_RUN_DEFAULT); /* finishes closing the handles */
    if (uv_loop_close(&daemon.loop) != 0)
        buffer_add_text(error, "a handle was left open");
    recorder_free(recorder);
    inference_free(inference);
    store_free(store);
}

static void prepare_process(void) {
    /* A client that leaves, or a log file at its size limit, is an error to handle and no reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Each producer takes a descriptor, and the usual soft limit is 1,024. */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0)
        return;
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
}

int main(int argc, char **argv) {
    struct settings settings;
    struct buffer error = {0};
    bool understood = settings_read(&settings, argc, argv, &error);
    if (understood && settings.help) {
        help_print(&DAEMON_COMMAND, stdout);
    } else if (understood && settings.version) {
        printf("infermeterd %s (protocol %d.%d)\n", INFERMETER_VERSION, IMSHM_MAJOR, IMSHM_MINOR);
    } else if (understood && settings.list_metrics) {
        reference_print(stdout);
    } else if (understood) {
        prepare_process();
        if (log_start(&settings.log, &error))
            run(&settings, &error);
        log_stop();
    }
    int status = !understood ? EXIT_USAGE : error.size ? EXIT_FAILURE : EXIT_SUCCESS;
    if (error.size)
        fprintf(stderr, "infermeterd: %s\n", buffer_text(&error));
    buffer_free(&error);
    settings_free(&settings);
    return status;
}
