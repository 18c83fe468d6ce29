/* What takes the charts minutes to reach, by sampling them directly. */
#include "format/charts.h"

#include "engine/models.h"
#include "store/store.h"
#include "suites.h"

#include <jansson.h>

enum { KEPT = 300 };

struct rig {
    struct models *models;
    struct producer producer;
    struct charts charts;
};

static const struct filter EVERY_MODEL;

static void rig_start(struct rig *rig) {
    static const struct store_settings STORE = {.max_series = 1000, .max_family_series = 1000};
    static const struct model_settings MODELS = {.max_models = 1};
    *rig = (struct rig){.models = models_new(&MODELS, store_new(&STORE))};
    models_attach(&rig->producer, rig->models, "m", NULL);
}

static void rig_stop(struct rig *rig) {
    struct store *store = rig->models->store;
    charts_free(&rig->charts);
    if (rig->producer.model)
        models_detach(&rig->producer);
    models_free(rig->models);
    store_free(store);
}

/* While the engine is attached, each sample has its own number as the count of waiting requests. */
static void take_samples(struct rig *rig, int count) {
    for (int i = 0; i < count; i++) {
        if (rig->producer.model)
            rig->producer.model->scheduler = (struct scheduler_state){1, .waiting = rig->charts.end};
        charts_sample(&rig->charts, rig->models, NAN, monotonic_ns());
    }
}

/* Takes `samples_meanwhile` samples after the first piece, as happens under a slow reader. */
static json_t *read_history(struct rig *rig, uint64_t first, int samples_meanwhile) {
    struct buffer text = {0};
    struct body *body = charts_body(&(struct view){.models = rig->models, .charts = &rig->charts}, first, &EVERY_MODEL);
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
    models_detach(&rig.producer);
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

SUITE(charts, the_newest_samples_are_kept_in_order, a_sample_overwritten_under_a_slow_reader_is_null,
      a_model_goes_when_its_last_live_sample_does)
