#include "service/dump.h"

#include "base/alloc.h"
#include "base/directory.h"
#include "base/file.h"
#include "format/json.h"
#include "format/snapshot.h"
#include "format/snapshot_engine.h"
#include "format/trace.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

/* A crash loop, or many ranks dying together, gets one dump for all that happened in a pause. */
enum { PAUSE_MS = 1000, MAX_INCIDENTS = 16 };
#define TURN_NS (2 * NS_PER_MS)

enum { TRACE, SNAPSHOT, PARTS };
static const char *const ENDINGS[PARTS] = {".trace.json", ".snapshot.json"};

/* One dump. It is rendered on the loop, and then belongs to the thread that writes it. */
struct dump {
    uv_work_t work;
    struct dumper *dumper;
    const struct dump_settings *settings;
    struct buffer stem, parts[PARTS];
    struct body *bodies[PARTS];
    int error;
};

struct dumper {
    const struct dump_settings *settings;
    struct pipeline *pipeline;
    json_t *incidents; /* that wait for a dump */
    uint64_t ticket;   /* of the refresh that the next dump waits for, or 0 */
    struct dump *rendering;
    size_t writing;
    uv_idle_t turn;
    uv_timer_t pause;
    int open_handles;
};

static int is_trace(const struct dirent *entry) {
    return fnmatch("infermeter-2[0-9]*Z-*.trace.json", entry->d_name, 0) == 0;
}

/* Names sort by time. Only files named as ours are ever removed. */
static void prune(const struct dump_settings *settings) {
    struct dirent **traces = NULL;
    int count = scandir(settings->directory, &traces, is_trace, alphasort);
    for (int i = 0; i < count; i++) {
        int stem = (int)(strlen(traces[i]->d_name) - strlen(ENDINGS[TRACE]));
        for (int part = PARTS; (uint64_t)(count - i) > settings->max_dumps && part--;) {
            struct buffer path = {0};
            buffer_printf(&path, "%s/%.*s%s", settings->directory, stem, traces[i]->d_name, ENDINGS[part]);
            unlink(buffer_text(&path));
            buffer_free(&path);
        }
        free(traces[i]);
    }
    free(traces);
}

/* What a kill in the middle of a dump leaves. */
static int is_partial(const struct dirent *entry) {
    return fnmatch("infermeter-2[0-9]*Z-*.json" FILE_PARTIAL_SUFFIX, entry->d_name, 0) == 0;
}

static void remove_partial_files(const char *directory) {
    struct dirent **found = NULL;
    int count = scandir(directory, &found, is_partial, NULL);
    for (int i = 0; i < count; i++) {
        struct buffer path = {0};
        buffer_printf(&path, "%s/%s", directory, found[i]->d_name);
        unlink(buffer_text(&path));
        buffer_free(&path);
        free(found[i]);
    }
    free(found);
}

static void write_files(uv_work_t *work) {
    struct dump *dump = work->data;
    for (int part = 0; part < PARTS && !dump->error; part++) {
        struct buffer path = {0};
        buffer_printf(&path, "%s%s", dump->stem.bytes, ENDINGS[part]);
        if (dump->parts[part].size)
            dump->error = file_replace(buffer_text(&path), dump->parts[part].bytes, dump->parts[part].size);
        buffer_free(&path);
    }
    prune(dump->settings);
}

static void free_if_done(struct dumper *dumper) {
    if (dumper->open_handles || dumper->writing)
        return;
    json_decref(dumper->incidents);
    free(dumper);
}

static void on_turn(uv_idle_t *turn);

static void on_pause_over(uv_timer_t *pause) {
    struct dumper *dumper = pause->data;
    if (json_array_size(dumper->incidents))
        uv_idle_start(&dumper->turn, on_turn);
}

static void on_written(uv_work_t *work, int status) {
    (void)status;
    struct dump *dump = work->data;
    struct dumper *dumper = dump->dumper;
    LOG(dump->error ? LOG_LEVEL_ERROR : LOG_LEVEL_INFO, dump->error ? "a dump could not be written" : "dump written",
        LOG_TEXT("path", dump->stem.bytes), LOG_TEXT("detail", dump->error ? strerror(dump->error) : NULL));
    for (int part = 0; part < PARTS; part++)
        buffer_free(&dump->parts[part]);
    buffer_free(&dump->stem);
    free(dump);
    dumper->writing--;
    if (!uv_is_closing((uv_handle_t *)&dumper->pause))
        uv_timer_start(&dumper->pause, on_pause_over, PAUSE_MS, 0);
    free_if_done(dumper);
}

/* The name holds the time, our own word for the reason, and a number: nothing that a producer wrote. */
static struct dump *begin(struct dumper *dumper) {
    struct dump *dump = alloc_zeroed(sizeof *dump);
    const json_t *first = json_array_get(dumper->incidents, 0);
    uint64_t unix_ns = clock_ns(CLOCK_REALTIME);
    char time_text[32];
    struct tm utc;
    strftime(time_text, sizeof time_text, "%Y%m%dT%H%M%S",
             gmtime_r(&(time_t){(time_t)(unix_ns / NS_PER_SECOND)}, &utc));
    *dump = (struct dump){.work.data = dump, .dumper = dumper, .settings = dumper->settings};
    buffer_printf(&dump->stem, "%s/infermeter-%s.%03dZ-%s-%lld", dumper->settings->directory, time_text,
                  (int)(unix_ns / NS_PER_MS % 1000), json_string_value(json_object_get(first, "reason")),
                  json_integer_value(json_object_get(first, "pid")));
    buffer_text(&dump->stem);

    struct buffer note = {0};
    json_append(&note, json_pack("{so}", "incidents", dumper->incidents), JSON_ONE_LINE);
    dumper->incidents = json_array();
    dump->bodies[TRACE] = trace_dump_body(&dumper->pipeline->view, dumper->settings->max_bytes, buffer_text(&note));
    dump->bodies[SNAPSHOT] = snapshot_body(&dumper->pipeline->view, &(struct snapshot_options){0});
    buffer_free(&note);
    return dump;
}

/* Returns whether there is more. A trace cuts itself to size, but half a snapshot is no use. */
static bool render_piece(struct dump *dump) {
    int part = dump->bodies[TRACE] ? TRACE : SNAPSHOT;
    struct body *body = dump->bodies[part];
    bool more = body->next(body, &dump->parts[part]);
    bool too_big = dump->parts[part].size > dump->settings->max_bytes;
    if (more && !too_big)
        return true;
    if (too_big) {
        LOG(LOG_LEVEL_WARN, "part of a dump is left out, as it is larger than --max-dump-size",
            LOG_TEXT("path", dump->stem.bytes), LOG_TEXT("part", ENDINGS[part]));
        dump->parts[part].size = 0;
    }
    body->destroy(body);
    dump->bodies[part] = NULL;
    return part == TRACE;
}

static void render(struct dumper *dumper) {
    if (!dumper->rendering) {
        if (!dumper->ticket)
            dumper->ticket = pipeline_ask_refresh(dumper->pipeline);
        if (!pipeline_refresh(dumper->pipeline, dumper->ticket, TURN_NS))
            return;
        dumper->ticket = 0;
        dumper->rendering = begin(dumper);
    }
    for (uint64_t start_ns = monotonic_ns(); render_piece(dumper->rendering);)
        if (monotonic_ns() - start_ns >= TURN_NS)
            return;
    uv_idle_stop(&dumper->turn);
    uv_queue_work(dumper->turn.loop, &dumper->rendering->work, write_files, on_written);
    dumper->rendering = NULL;
    dumper->writing++;
}

static void on_turn(uv_idle_t *turn) {
    render(turn->data);
}

/* What the producer was doing is noted now, since a dead one's gauges are gone by the snapshot. */
static void on_incident(void *data, const struct producer *producer, const char *reason) {
    struct dumper *dumper = data;
    if (json_array_size(dumper->incidents) == MAX_INCIDENTS)
        return;
    const struct scheduler_state *state = &producer->published;
    json_t *incident = json_pack("{ss sI}", "reason", reason, "pid", (json_int_t)producer->pid);
    json_put(incident, "model_name", json_from_text(producer->model->name));
    json_put(incident, "group", json_from_text(producer->engine->group));
    json_put(incident, "rank", producer->rank ? json_integer(producer->rank->number) : json_null());
    json_put(incident, "problem", snapshot_problem(producer->engine));
    json_put(incident, "activity", snapshot_activity(&producer->activity, monotonic_ns()));
    json_put(incident, "open_requests", json_from_double((double)producer->open_requests));
    json_put(incident, "waiting", json_from_double(state->publishers ? (double)state->waiting : NAN));
    json_put(incident, "running", json_from_double(state->publishers ? (double)state->running : NAN));
    json_array_append_new(dumper->incidents, incident);
    if (!dumper->writing && !uv_is_active((uv_handle_t *)&dumper->pause))
        uv_idle_start(&dumper->turn, on_turn);
}

bool dump_start(struct dumper **dumper, uv_loop_t *loop, const struct dump_settings *settings,
                struct pipeline *pipeline, struct buffer *error) {
    *dumper = NULL;
    if (!settings->directory)
        return true;
    int status = directory_prepare(settings->directory);
    if (status) {
        buffer_printf(error, "--dump-dir: cannot write to %s: %s", settings->directory, strerror(status));
        return false;
    }
    struct dumper *made = alloc_zeroed(sizeof *made);
    *dumper = made;
    *made = (struct dumper){.settings = settings, .pipeline = pipeline, .incidents = json_array(), .open_handles = 2};
    uv_idle_init(loop, &made->turn);
    uv_timer_init(loop, &made->pause);
    made->turn.data = made->pause.data = made;
    ingest_watch_incidents(pipeline->ingest, on_incident, made);
    remove_partial_files(settings->directory);
    return true;
}

static void on_closed(uv_handle_t *handle) {
    struct dumper *dumper = handle->data;
    dumper->open_handles--;
    free_if_done(dumper);
}

void dump_stop(struct dumper *dumper) {
    if (!dumper)
        return;
    /* The one in hand, and one for what has happened since it began. */
    for (int dumps = 0; dumps < 2 && (dumper->rendering || json_array_size(dumper->incidents)); dumps++)
        for (size_t writing = dumper->writing; dumper->writing == writing;)
            render(dumper);
    ingest_watch_incidents(dumper->pipeline->ingest, NULL, NULL);
    uv_close((uv_handle_t *)&dumper->turn, on_closed);
    uv_close((uv_handle_t *)&dumper->pause, on_closed);
}
