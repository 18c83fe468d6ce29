#include "engine/energy.h"

#include "engine/engines.h"
#include "engine/model_series.h"
#include "engine/models.h"
#include "engine/producers.h"
#include "engine/requests.h"
#include "gpu/meter.h"
#include "suites.h"

#define SECONDS(n) ((uint64_t)((100 + (n)) * 1e9))
#define ASSERT_NEAR(value, expected) ck_assert_double_eq_tol(value, expected, 1e-6)

enum { MAX_GPUS = 4 };
static const char *const UUIDS[MAX_GPUS] = {"GPU-aa", "GPU-bb", "GPU-cc", "GPU-dd"};

static struct host {
    struct models *models;
    size_t gpus;
    uint64_t read_ns;
    double utilization;
} host;

/* Reads every GPU at `now_ns`. NaN joules stand for a GPU that gives no reading. */
static void read_meters(uint64_t now_ns, const double *joules) {
    struct energy_reading readings[MAX_GPUS] = {0};
    for (size_t i = 0; i < host.gpus; i++) {
        readings[i].uuids[0] = UUIDS[i];
        if (joules && !isnan(joules[i]))
            readings[i] = (struct energy_reading){{UUIDS[i]}, host.read_ns, now_ns, joules[i], host.utilization};
    }
    energy_share(host.models, &(struct energy_round){readings, host.gpus, host.gpus, now_ns, 3 * NS_PER_SECOND});
    for (struct producer *producer = host.models->producers; producer; producer = producer->hh.next)
        requests_survey(producer, now_ns);
    host.read_ns = now_ns;
}

#define READ(at, ...) read_meters(SECONDS(at), (double[MAX_GPUS]){__VA_ARGS__})

static void start_host(size_t gpus) {
    static const struct store_settings STORE = {
        .max_series = 1000, .max_family_series = 1000, .max_quantile_bytes = 1 << 24};
    static const struct model_settings MODELS = {.max_models = 16, .max_open_requests = 1000};
    host = (struct host){.models = models_new(&MODELS, store_new(&STORE)), .gpus = gpus};
    read_meters(SECONDS(0), NULL);
}

static void stop_host(void) {
    struct store *store = host.models->store;
    for (struct model *model = host.models->all; model; model = model->hh.next)
        while (model->producers)
            producer_leave(model->producers);
    models_free(host.models);
    store_free(store);
}

/* `gpus` has a bit for each GPU that the engine names. */
static void attach(struct producer *producer, const char *model, unsigned gpus) {
    *producer = (struct producer){.epoch = epoch_at(SECONDS(0))};
    producer_join(producer, host.models, model, &(struct notes){0});
    model_admit_backlog(producer->model, SECONDS(0));
    producer->now_ns = SECONDS(0);
    for (size_t i = 0; i < MAX_GPUS; i++)
        if (gpus >> i & 1)
            energy_name_device(producer, UUIDS[i]);
}

static void serve(struct producer *producer, uint64_t id, double since) {
    producer->open_requests++;
    energy_request_served(producer, requests_get(producer, id), SECONDS(since));
}

static void finish(struct producer *producer, uint64_t id, double since, double end) {
    producer->open_requests--;
    struct request *request = requests_get(producer, id);
    request->end_ns = SECONDS(end);
    energy_request_ended(producer, request, SECONDS(since));
    requests_close(producer, request);
}

static void assert_uses(double requests, double idle, double unattributed) {
    ASSERT_NEAR(energy_used(host.models, ENERGY_REQUESTS), requests);
    ASSERT_NEAR(energy_used(host.models, ENERGY_IDLE), idle);
    ASSERT_NEAR(energy_used(host.models, ENERGY_UNATTRIBUTED), unattributed);
}

static void assert_samples(struct model *model, uint64_t count, double sum) {
    const struct histogram *samples = model_series(model, METRIC_REQUEST_ENERGY)->histogram;
    ck_assert_uint_eq(histogram_count(samples), count);
    ASSERT_NEAR(histogram_sum(samples), sum);
}

static double skipped(struct model *model) {
    return model_series(model, METRIC_REQUEST_ENERGY_SKIPPED)->value;
}

START_TEST(a_request_in_both_intervals_gets_15_joules_and_one_in_the_second_gets_5) {
    struct producer x, y;
    start_host(1);
    attach(&x, "x", 0);
    attach(&y, "y", 0);
    serve(&x, 1, 0);
    READ(1, 10);
    serve(&y, 1, 1);
    energy_request_served(&y, requests_get(&y, 1), SECONDS(1)); /* its first output says so again */
    finish(&x, 1, 0, 2);
    finish(&y, 1, 1, 2);
    READ(2, 10);
    assert_samples(x.model, 1, 15);
    assert_samples(y.model, 1, 5);
    assert_uses(20, 0, 0);
    stop_host();
}

START_TEST(requests_shorter_than_a_reading_pay_for_their_time_alone) {
    struct producer producer;
    start_host(1);
    attach(&producer, "m", 0);
    serve(&producer, 1, 0.5);
    serve(&producer, 2, 0.25);
    finish(&producer, 1, 0.5, 0.75);
    finish(&producer, 2, 0.25, 0.625);
    serve(&producer, 3, 0.875);
    finish(&producer, 3, 0.875, 1.125);
    READ(1, 80);
    assert_uses(50, 30, 0);
    assert_samples(producer.model, 2, 50.0 * 5 / 6); /* the third waits for the reading that covers its end */
    READ(2, 80);
    assert_samples(producer.model, 3, 60);
    stop_host();
}

START_TEST(a_preempted_request_draws_nothing_meanwhile) {
    struct producer producer;
    start_host(1);
    attach(&producer, "m", 0);
    serve(&producer, 1, 0);
    const struct request *request = requests_get(&producer, 1);
    energy_request_set_aside(request, SECONDS(0.5), UINT64_MAX);
    READ(1, 10);
    energy_request_set_aside(request, SECONDS(0.5), SECONDS(1.5));
    READ(2, 10);
    energy_request_set_aside(request, SECONDS(2.25), SECONDS(2.75));
    finish(&producer, 1, 0, 3);
    READ(3, 10);
    assert_uses(15, 15, 0);
    assert_samples(producer.model, 1, 15);
    stop_host();
}

START_TEST(a_request_that_is_handed_on_draws_energy_and_gives_no_sample_of_half_of_it) {
    struct producer sender;
    struct producer receiver;
    start_host(2);
    attach(&sender, "m", 0x1);
    attach(&receiver, "m", 0x2);
    serve(&sender, 1, 0);
    requests_get(&sender, 1)->was_sent = true;
    finish(&sender, 1, 0, 0.5);
    requests_get(&receiver, 1)->was_served_elsewhere = true;
    requests_get(&receiver, 1)->arrived_ns = SECONDS(0.75);
    serve(&receiver, 1, 0);
    finish(&receiver, 1, 0, 1);
    READ(1, 10, 100);
    assert_uses(30, 80, 0);
    assert_samples(sender.model, 0, 0);
    ASSERT_NEAR(skipped(sender.model), 1);
    stop_host();
}

START_TEST(a_groups_request_runs_on_the_gpus_of_all_its_ranks) {
    struct producer front_end;
    struct producer ranks[2];
    start_host(3);
    attach(&front_end, "m", 0);
    engines_ask(&front_end, &(struct membership){.group = "g"});
    for (uint32_t i = 0; i < COUNT_OF(ranks); i++) {
        attach(&ranks[i], "m", 1U << i);
        engines_ask(&ranks[i], &(struct membership){.group = "g", .is_rank = true, .rank = i, .ranks = 2});
        engines_publish(&ranks[i], &(struct scheduler_state){.publishers = 1, .running = 1}, 0);
    }
    serve(&front_end, 1, 0);
    finish(&front_end, 1, 0, 1);
    READ(1, 10, 20, 400);
    assert_uses(30, 400, 0);
    assert_samples(front_end.model, 1, 30);
    stop_host();
}

START_TEST(a_model_across_gpus_pays_for_all_of_them_and_no_others) {
    struct producer wide, narrow;
    start_host(4);
    attach(&wide, "wide", 0x3);
    attach(&narrow, "narrow", 0x6);
    serve(&wide, 1, 0);
    serve(&narrow, 1, 0);
    producer_add(&wide, METRIC_GENERATED_TOKENS, 4);
    finish(&wide, 1, 0, 1);
    finish(&narrow, 1, 0, 1);
    READ(1, 100, 200, 400, 800);
    assert_samples(wide.model, 1, 200);
    assert_samples(narrow.model, 1, 500);
    assert_uses(700, 800, 0);
    ASSERT_NEAR(energy_since_start(wide.model).joules_per_token, 50);
    ck_assert(isnan(energy_since_start(narrow.model).joules_per_token));
    READ(2, 10, 20, 40, 80);
    ASSERT_NEAR(energy_recent(wide.model, SECONDS(2)).joules_per_token, 55); /* idling is part of the cost */
    ck_assert(isnan(energy_recent(wide.model, SECONDS(70)).joules_per_token));
    stop_host();
}

START_TEST(an_engine_that_names_none_of_several_gpus_is_charged_nothing) {
    struct producer nameless, named;
    start_host(2);
    attach(&nameless, "nameless", 0);
    attach(&named, "named", 0x2);
    serve(&nameless, 1, 0);
    finish(&nameless, 1, 0, 1);
    READ(1, 100, 30);
    assert_uses(0, 30, 100);
    assert_samples(nameless.model, 0, 0);
    ck_assert(skipped(nameless.model) == 1 && isnan(energy_since_start(nameless.model).joules));
    stop_host();
}

START_TEST(work_with_no_request_is_unattributed_but_still_costs_its_tokens) {
    struct producer producer, bystander;
    start_host(1);
    attach(&producer, "m", 0);
    attach(&bystander, "autoscaler", 0);
    producer_add(&producer, METRIC_GENERATED_TOKENS, 50);
    READ(1, 100);
    assert_uses(0, 0, 100);
    ASSERT_NEAR(energy_since_start(producer.model).joules_per_token, 2);
    ck_assert(isnan(energy_since_start(bystander.model).joules));
    stop_host();
}

START_TEST(a_request_reported_only_at_its_end_has_paid_as_one_of_those_running) {
    struct producer producer;
    start_host(2);
    attach(&producer, "m", 0x3);
    producer.scheduler.running = 4;
    READ(1, 60, 40);
    producer.scheduler.running = 2;
    READ(2, 60, 40);
    producer.scheduler.running = 1;
    serve(&producer, 1, 0.5);
    finish(&producer, 1, 0.5, 2.25);
    serve(&producer, 2, 1);
    finish(&producer, 2, 1, 1.5);
    READ(3, 60, 40);
    assert_samples(producer.model, 2, (12.5 + 50 + 20) + 25);
    assert_uses(300, 0, 0);
    stop_host();
}

START_TEST(a_busy_gpu_with_no_request_is_not_idle_once_utilization_has_had_time_to_fall) {
    struct producer producer;
    start_host(1);
    host.utilization = 0.9;
    attach(&producer, "m", 0);
    serve(&producer, 1, 0);
    finish(&producer, 1, 0, 1);
    READ(1, 1);
    READ(2, 10);
    READ(3, 100);
    assert_uses(1, 10, 100);
    stop_host();
}

START_TEST(a_request_whose_end_was_dropped_stops_drawing_energy) {
    struct producer producer;
    start_host(1);
    attach(&producer, "m", 0);
    serve(&producer, 1, 0);
    producer.open_requests = 0;
    for (int second = 1; second <= 5; second++)
        READ(second, 10);
    assert_uses(20, 30, 0);
    stop_host();
}

START_TEST(an_engine_that_leaves_between_readings_is_still_charged) {
    struct producer producer;
    start_host(1);
    attach(&producer, "m", 0);
    struct model *model = producer.model;
    serve(&producer, 1, 0);
    serve(&producer, 2, 0);
    finish(&producer, 1, 0, 0.5);
    producer.now_ns = SECONDS(0.5);
    producer_leave(&producer);
    READ(1, 100);
    assert_uses(50, 50, 0);
    assert_samples(model, 1, 25); /* the abandoned one gives none */
    stop_host();
}

START_TEST(a_request_that_was_only_partly_metered_gives_no_sample) {
    struct producer producer;
    start_host(1);
    attach(&producer, "m", 0);
    serve(&producer, 1, -5);
    finish(&producer, 1, -5, 1);
    READ(1, 10);
    serve(&producer, 2, 1);
    finish(&producer, 2, 1, 2);
    READ(2, NAN);
    ck_assert(skipped(producer.model) == 1);
    serve(&producer, 3, 2);
    READ(9, 70); /* after a long gap */
    ck_assert(skipped(producer.model) == 2);
    assert_samples(producer.model, 0, 0);
    assert_uses(10, 0, 70);
    stop_host();
}

START_TEST(a_request_on_a_gpu_that_nvml_does_not_show_gives_no_sample) {
    struct producer producer;
    start_host(1);
    attach(&producer, "m", 0x3);
    serve(&producer, 1, 0);
    finish(&producer, 1, 0, 1);
    READ(1, 10);
    ck_assert(skipped(producer.model) == 1);
    assert_uses(10, 0, 0);
    stop_host();
}

enum { ENGINES = 5, SEATS = 6 };

struct worker {
    struct producer producer;
    double since[SEATS]; /* 0 for an empty seat */
    uint64_t ids[SEATS], last_id;
};

static void act(struct worker *worker, uint64_t *seed, double now, bool orderly) {
    size_t seat = random_next(seed) % SEATS;
    bool dropped = !orderly && random_fraction(seed) < 0.1;
    struct producer *producer = &worker->producer;
    producer->now_ns = SECONDS(now);
    if (!orderly && random_fraction(seed) < 0.02) {
        producer_leave(producer);
        *worker = (struct worker){0};
        attach(producer, seat % 2 ? "a" : "b", (unsigned)random_next(seed));
    } else if (!worker->since[seat]) {
        worker->since[seat] = now;
        worker->ids[seat] = ++worker->last_id;
        dropped ? (void)producer->open_requests++ : serve(producer, worker->ids[seat], now);
    } else {
        dropped ? (void)producer->open_requests-- : finish(producer, worker->ids[seat], worker->since[seat], now);
        producer_add(producer, METRIC_GENERATED_TOKENS, 1);
        worker->since[seat] = 0;
    }
    if (!orderly)
        producer->scheduler.running = random_next(seed) % 8 ? 0 : 3;
}

/* An orderly schedule drops nothing, so its samples must add up to the requests' share too. */
static void check_schedule(uint64_t seed, bool orderly) {
    struct worker workers[ENGINES] = {0};
    double now = 0, meter = 0, sampled = 0, joules[MAX_GPUS] = {0}, pace = 0.005 + random_fraction(&seed) / 3;
    start_host(1 + random_next(&seed) % MAX_GPUS);
    for (size_t i = 0; i < ENGINES; i++)
        attach(&workers[i].producer, i % 2 ? "a" : "b", (unsigned)random_next(&seed) % (1U << host.gpus) | orderly);
    for (int round = 0; round <= 60; round++) {
        double until = now + (!orderly && round % 17 == 16 ? 5 : 0.1 + random_fraction(&seed) / 5);
        while ((now += 1e-6 + random_fraction(&seed) * pace) < until)
            act(&workers[random_next(&seed) % ENGINES], &seed, now, orderly);
        for (size_t i = 0; round == 60 && i < (size_t)ENGINES * SEATS; i++) {
            struct worker *worker = &workers[i / SEATS];
            if (worker->since[i % SEATS])
                finish(&worker->producer, worker->ids[i % SEATS], worker->since[i % SEATS], now);
        }
        for (size_t i = 0; i < host.gpus; i++) {
            joules[i] = !orderly && random_fraction(&seed) < 0.05 ? NAN : random_fraction(&seed) * 100;
            meter += isnan(joules[i]) ? 0 : joules[i];
        }
        host.utilization = random_fraction(&seed) / 5;
        read_meters(SECONDS(now), joules);
        double shared = 0;
        for (enum energy_use use = 0; use < ENERGY_USES; use++)
            shared += energy_used(host.models, use);
        ck_assert_double_eq_tol(shared, meter, 1e-9 * (1 + meter));
    }
    for (struct model *model = host.models->all; model; model = model->hh.next)
        sampled += histogram_sum(model_series(model, METRIC_REQUEST_ENERGY)->histogram);
    double requests = energy_used(host.models, ENERGY_REQUESTS);
    ck_assert(sampled > 0);
    if (orderly)
        ASSERT_NEAR(sampled, requests);
    stop_host();
}

START_TEST(the_three_shares_equal_the_meter_on_random_schedules) {
    for (uint64_t seed = 1; seed <= 100; seed++)
        check_schedule(seed, seed % 2);
}

/* Feeds a meter one reading, and returns the joules that it adds, or NaN for no interval. */
static double advance(struct meter *meter, double at, double counter_joules, double watts, enum meter_source expected) {
    struct gpu_reading reading = {.taken_ns = SECONDS(at)};
    struct meter_step step;
    reading.values[GPU_MILLIJOULES] = counter_joules * 1000;
    reading.values[GPU_WATTS] = watts;
    if (!meter_advance(meter, &reading, 3 * NS_PER_SECOND, &step))
        return NAN;
    ck_assert_int_eq(step.source, expected);
    return step.joules;
}

START_TEST(with_no_counter_200_watts_for_10_seconds_are_2000_joules) {
    struct meter meter = {0};
    double joules = 0;
    ck_assert(isnan(advance(&meter, 0, NAN, 200, METER_INTEGRATED)));
    for (int i = 1; i <= 50; i++)
        joules += advance(&meter, i / 5.0, NAN, 200, METER_INTEGRATED);
    ck_assert_double_eq_tol(joules, 2000, 1e-3);
    ck_assert(isnan(advance(&meter, 60, NAN, 200, METER_INTEGRATED))); /* nobody knows what a gap drew */
}

START_TEST(a_counter_that_falls_leaps_or_blinks_adds_nothing_false) {
    struct meter meter = {0};
    advance(&meter, 0, 5000, 100, METER_COUNTER);
    ASSERT_NEAR(advance(&meter, 1, 5090, 100, METER_COUNTER), 90);
    ASSERT_NEAR(advance(&meter, 2, 10, 100, METER_COUNTER), 0);
    ASSERT_NEAR(advance(&meter, 3, 120, 100, METER_COUNTER), 110);
    ASSERT_NEAR(advance(&meter, 4, NAN, 100, METER_INTEGRATED), 100);
    ASSERT_NEAR(advance(&meter, 5, 320, 200, METER_INTEGRATED), 150);
    ck_assert(isnan(advance(&meter, 6, NAN, NAN, METER_COUNTER)));
    ASSERT_NEAR(advance(&meter, 7, 720, 200, METER_COUNTER), 400);
    ASSERT_NEAR(advance(&meter, 8, 1e9, 200, METER_INTEGRATED), 200);
    ck_assert(loss_take(LOSS_NVML_COUNTER_FELL) == 1 && loss_take(LOSS_NVML_ABSURD) == 1);
}

SUITE(energy, a_preempted_request_draws_nothing_meanwhile,
      a_request_that_is_handed_on_draws_energy_and_gives_no_sample_of_half_of_it,
      a_groups_request_runs_on_the_gpus_of_all_its_ranks,
      a_request_in_both_intervals_gets_15_joules_and_one_in_the_second_gets_5,
      requests_shorter_than_a_reading_pay_for_their_time_alone, a_model_across_gpus_pays_for_all_of_them_and_no_others,
      an_engine_that_names_none_of_several_gpus_is_charged_nothing,
      work_with_no_request_is_unattributed_but_still_costs_its_tokens,
      a_request_reported_only_at_its_end_has_paid_as_one_of_those_running,
      a_busy_gpu_with_no_request_is_not_idle_once_utilization_has_had_time_to_fall,
      a_request_whose_end_was_dropped_stops_drawing_energy, an_engine_that_leaves_between_readings_is_still_charged,
      a_request_that_was_only_partly_metered_gives_no_sample,
      a_request_on_a_gpu_that_nvml_does_not_show_gives_no_sample, the_three_shares_equal_the_meter_on_random_schedules,
      with_no_counter_200_watts_for_10_seconds_are_2000_joules, a_counter_that_falls_leaps_or_blinks_adds_nothing_false)
