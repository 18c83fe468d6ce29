/* What takes the history minutes to reach, by firing its timer directly. */
#include "export/history.h"
#include "suites.h"

#include <jansson.h>

enum { KEPT = 300 };

struct rig {
    uv_loop_t loop;
    struct ingest ingest;
    struct view view;
    struct engine engine;
    struct history *history;
};

static const struct filter EVERY_MODEL;

static void rig_start(struct rig *rig) {
    static const struct store_settings STORE = {.max_series = 1000, .max_family_series = 1000};
    static const struct inference_settings INFERENCE = {.max_models = 1};
    *rig = (struct rig){.view = {.store = store_new(&STORE), .ingest = &rig->ingest}};
    rig->view.inference = inference_new(&INFERENCE, rig->view.store);
    engine_attach(&rig->engine, rig->view.inference, "m", NULL, 0);
    ck_assert_int_eq(uv_loop_init(&rig->loop), 0);
    rig->history = history_start(&rig->loop, &rig->view);
}

static void rig_stop(struct rig *rig) {
    history_stop(rig->history);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    ck_assert_int_eq(uv_loop_close(&rig->loop), 0);
    engine_detach(&rig->engine);
    inference_free(rig->view.inference);
    store_free(rig->view.store);
}

static void fire(uv_handle_t *timer, void *unused) {
    (void)unused;
    ((uv_timer_t *)timer)->timer_cb((uv_timer_t *)timer);
}

/* While the engine is attached, each sample has its own number as the count of waiting requests. */
static void take_samples(struct rig *rig, int count) {
    for (int i = 0; i < count; i++) {
        if (rig->engine.model)
            rig->engine.model->scheduler = (struct scheduler_state){1, .waiting = history_end(rig->history)};
        uv_walk(&rig->loop, fire, NULL);
    }
}

/* Takes `samples_meanwhile` samples after the first piece, as happens under a slow reader. */
static json_t *read_history(struct rig *rig, uint64_t first, int samples_meanwhile) {
    struct buffer text = {0};
    struct body *body = history_body(rig->history, first, &EVERY_MODEL);
    bool more = body->next(body, &text);
    take_samples(rig, samples_meanwhile);
    while (more)
        more = body->next(body, &text);
    body->destroy(body);
    json_t *history = json_loadb(text.bytes, text.size, 0, NULL);
    ck_assert_ptr_nonnull(history);
    buffer_free(&text);
    return history;
}

/* Expects `gaps` nulls and then the numbers from `first` up to `end`. */
static void check_waiting(json_t *history, size_t gaps, size_t first, size_t end) {
    json_t *waiting = json_object_get(json_array_get(json_object_get(history, "models"), 0), "waiting");
    ck_assert_uint_eq(json_array_size(waiting), gaps + end - first);
    ck_assert_uint_eq(json_array_size(json_object_get(history, "time_unix_seconds")), gaps + end - first);
    for (size_t i = 0; i < gaps; i++)
        ck_assert(json_is_null(json_array_get(waiting, i)));
    for (size_t n = first; n < end; n++)
        ck_assert_int_eq(json_integer_value(json_array_get(waiting, gaps + n - first)), n);
    json_decref(history);
}

START_TEST(the_newest_samples_are_kept_in_order) {
    struct rig rig;
    rig_start(&rig);
    take_samples(&rig, 700);
    check_waiting(read_history(&rig, 0, 0), 0, 700 - KEPT, 700);
    check_waiting(read_history(&rig, 690, 0), 0, 690, 700);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_sample_overwritten_under_a_slow_reader_is_null) {
    struct rig rig;
    rig_start(&rig);
    take_samples(&rig, KEPT);
    check_waiting(read_history(&rig, 0, 7), 7, 7, KEPT);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_model_goes_when_its_last_live_sample_does) {
    struct rig rig;
    rig_start(&rig);
    take_samples(&rig, 5);
    engine_detach(&rig.engine);
    take_samples(&rig, KEPT - 2);
    for (int models = 1; models >= 0; models--) {
        take_samples(&rig, 1);
        json_t *history = read_history(&rig, 0, 0);
        ck_assert_uint_eq(json_array_size(json_object_get(history, "models")), models);
        json_decref(history);
    }
    rig_stop(&rig);
}
END_TEST

SUITE(history, the_newest_samples_are_kept_in_order, a_sample_overwritten_under_a_slow_reader_is_null,
      a_model_goes_when_its_last_live_sample_does)
