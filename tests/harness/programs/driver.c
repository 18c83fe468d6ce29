/* Makes the client calls that arrive on standard input, for harness/producer.py.
 *
 * A line is a repeat count, a call and its arguments, with tabs between. Arguments are
 * percent-encoded, and %00 is NULL. Series are passed as their references, and requests and steps
 * by number. The answer is one integer. */
#include <infermeter.h>
#include <infermeter/bulk.h>
#include <infermeter/cuda.h>
#include <infermeter/cycles.h>
#include <infermeter/dump.h>
#include <infermeter/exemplar.h>
#include <infermeter/host.h>
#include <infermeter/log.h>
#include <infermeter/rank.h>
#include <infermeter/remove.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>
#include <infermeter/step.h>

#include <semaphore.h>

enum { MAX_WORDS = 4000, SLOTS = 1024, THREADS = 8, MS = 1000 * 1000 };

static infermeter *m;
static infermeter_request requests[SLOTS];
static infermeter_step steps[SLOTS];
static const char *name, *args[MAX_WORDS];
static size_t arg_count;

static bool is(const char *call) {
    return strcmp(name, call) == 0;
}
static uint64_t u64(size_t i) {
    return args[i] ? strtoull(args[i], NULL, 10) : 0;
}
static uint32_t u32(size_t i) {
    return (uint32_t)u64(i);
}
static double real(size_t i) {
    return args[i] ? strtod(args[i], NULL) : 0;
}
#define ID(kind, i) ((infermeter_##kind##_id){u64(i)})

static const char *decode(char *word) {
    if (strcmp(word, "%00") == 0)
        return NULL;
    char *out = word;
    for (const char *in = word; *in; out++) {
        bool escaped = *in == '%';
        *out = (char)(escaped ? strtol((char[]){in[1], in[2], 0}, NULL, 16) : *in);
        in += escaped ? 3 : 1;
    }
    *out = '\0';
    return word;
}

static uint64_t register_histogram(void) {
    double bounds[300];
    size_t count = 0;
    for (char *rest = (char *)args[1]; rest && *rest;)
        bounds[count++] = strtod(rest, &rest);
    return infermeter_histogram(m, args[0], "Help.", &args[2], count ? bounds : NULL, count).ref;
}

/* many TYPE NAME FIRST COUNT [remove]: a series for each number, with 1 (a gauge: its number) in it. */
static void many(void) {
    for (uint64_t i = u64(2); i < u64(2) + u64(3); i++) {
        char number[24];
        const char *labels[] = {"n", number, NULL};
        snprintf(number, sizeof number, "%lu", i);
        if (strcmp(args[0], "counter") == 0) {
            infermeter_counter_id counter = infermeter_counter(m, args[1], "Help.", labels);
            infermeter_add(m, counter, 1);
            if (args[4])
                infermeter_remove_counter(m, counter);
        } else if (strcmp(args[0], "gauge") == 0) {
            infermeter_set(m, infermeter_gauge(m, args[1], "Help.", labels, INFERMETER_GAUGE_LAST), (double)i);
        } else {
            infermeter_observe(m, infermeter_histogram(m, args[1], "Help.", labels, NULL, 0), 1);
        }
    }
}

/* terse COUNT: that many series of the counter c, with 1 in each, in entries of the least size. */
static void terse(void) {
    for (uint64_t i = 0; i < u64(0); i++) {
        char number[24];
        snprintf(number, sizeof number, "%lu", i);
        infermeter_add(m, infermeter_counter(m, "c", NULL, (const char *[]){"n", number, NULL}), 1);
    }
}

/* ladders NAME FIRST COUNT LOW FACTOR RUNGS: a histogram for each number, with LOW, LOW * FACTOR, ... in it. */
static void ladders(void) {
    for (uint64_t i = u64(1); i < u64(1) + u64(2); i++) {
        char number[24];
        snprintf(number, sizeof number, "%lu", i);
        const char *labels[] = {"n", number, NULL};
        infermeter_histogram_id histogram = infermeter_histogram(m, args[0], "Help.", labels, NULL, 0);
        double value = real(3);
        for (uint64_t rung = 0; rung < u64(5); rung++) {
            infermeter_observe(m, histogram, value);
            value *= real(4);
        }
    }
}

/* A span of 1 ms in each of the phases p0, p1, ... and the lanes l0, l1, ... */
static void spans(uint64_t phases, uint64_t lanes) {
    uint64_t now = infermeter_now(m);
    char text[24];
    for (uint64_t i = 0; i < phases; i++) {
        snprintf(text, sizeof text, "p%lu", i);
        infermeter_phase_span(m, infermeter_phase(m, text), now - MS, now);
    }
    for (uint64_t i = 0; i < lanes; i++) {
        snprintf(text, sizeof text, "l%lu", i);
        infermeter_lane_span(m, infermeter_lane(m, text), now - MS, now);
    }
}

/* replicas FIRST COUNT PHASES LANES [stay]: for each number, a handle of the model m with the label
 * `replica`, which completes a request of one token, records spans, and closes unless it is to stay. */
static void replicas(void) {
    for (uint64_t i = u64(0); i < u64(0) + u64(1); i++) {
        char labels[32];
        infermeter_request request;
        snprintf(labels, sizeof labels, "replica=%lu", i);
        setenv("INFERMETER_LABELS", labels, true);
        m = infermeter_open("m");
        uint64_t now = infermeter_now(m);
        infermeter_request_begin(m, &request, 1, now - MS);
        infermeter_request_output(m, &request, 1, now);
        infermeter_request_end(m, &request, INFERMETER_COMPLETED, now);
        spans(u64(2), u64(3));
        if (!args[4])
            infermeter_close(m);
    }
}

/* log LEVEL EVENT (KEY TYPE VALUE)... */
static bool log_event(void) {
    infermeter_field fields[MAX_WORDS / 3];
    size_t count = 0;
    for (size_t i = 2; i + 2 < arg_count; i += 3)
        fields[count++] = *args[i + 1] == 's'   ? infermeter_text(args[i], args[i + 2])
                          : *args[i + 1] == 'd' ? infermeter_number(args[i], real(i + 2))
                                                : infermeter_integer(args[i], (int64_t)u64(i + 2));
    return infermeter_log(m, (infermeter_log_level)(int)u32(0), args[1], fields, count);
}

static void confidence(void) {
    float logprobs[MAX_WORDS] = {0};
    for (size_t i = 1; i < arg_count; i++)
        logprobs[i - 1] = (float)real(i);
    infermeter_spec_confidence(m, logprobs, (uint32_t)arg_count - 1, u32(0));
}

/* observe_all HISTOGRAM VALUE... */
static void observe_all(void) {
    static double values[MAX_WORDS];
    for (size_t i = 1; i < arg_count; i++)
        values[i - 1] = real(i);
    infermeter_observe_all(m, ID(histogram, 0), values, arg_count - 1);
}

/* output_all TIME (SLOT TOKENS DRAFTED ACCEPTED)..., where a slot of NULL is no request. */
static void output_all(void) {
    static infermeter_output outputs[MAX_WORDS / 4];
    size_t count = 0;
    for (size_t i = 1; i + 3 < arg_count; i += 4)
        outputs[count++] =
            (infermeter_output){args[i] ? &requests[u64(i) % SLOTS] : NULL, u32(i + 1), u32(i + 2), u32(i + 3), 0};
    infermeter_output_all(m, outputs, count, u64(0));
}

/* request_word SLOT INDEX [VALUE]: reads or writes a request's bytes, so that a test can carry them elsewhere. */
static uint64_t request_word(void) {
    char *at = (char *)&requests[u64(0) % SLOTS] + u64(1) * 8 % sizeof *requests;
    uint64_t word = u64(2);
    if (args[2])
        memcpy(at, &word, sizeof word);
    memcpy(&word, at, sizeof word);
    return word;
}

/* cpu_wait NS TIME: the record of infermeter_sample_cpu_wait, with figures that a test can choose. */
static void cpu_wait(void) {
    uint64_t time_ns = u64(1);
    imcore_emit(m, IMSHM_ARGUMENT(u64(0)) | IMSHM_CPU_WAIT, &time_ns, 1, IMCORE_DROP);
}

static bool call_for_result(uint64_t *result) {
    if (is("counter"))
        *result = infermeter_counter(m, args[0], args[1], &args[2]).ref;
    else if (is("gauge"))
        *result = infermeter_gauge(m, args[0], "Help.", &args[2], u32(1)).ref;
    else if (is("histogram"))
        *result = register_histogram();
    else if (is("summary"))
        *result = infermeter_summary(m, args[0], "Help.", &args[1]).ref;
    else if (is("phase"))
        *result = infermeter_phase(m, args[0]).ref;
    else if (is("lane"))
        *result = infermeter_lane(m, args[0]).ref;
    else if (is("spec_outcome"))
        *result = infermeter_spec_outcome(m, args[0], args[1]).ref;
    else if (is("pause"))
        *result = infermeter_pause(m, args[0]).ref;
    else if (is("phase_end"))
        *result = infermeter_phase_end_since(m, ID(phase, 0), u64(1));
    else if (is("request_word"))
        *result = request_word();
    else if (is("now"))
        *result = infermeter_now(m);
    else if (is("mark"))
        *result = infermeter_mark(m, ID(phase, 0), u64(1));
    else if (is("cycles_now"))
        *result = infermeter_cycles_now(m).reading;
    else if (is("cycles_mark"))
        *result = infermeter_cycles_mark(m, ID(phase, 0), (infermeter_cycle_stamp){u64(1)}).reading;
    else if (is("cycles_in_use"))
        *result = infermeter_cycles_in_use(m);
    else if (is("error"))
        *result = (uint64_t)infermeter_error(m);
    else if (is("has_daemon"))
        *result = infermeter_has_daemon(m);
    else if (is("level"))
        *result = infermeter_get_level(m);
    else if (is("pid"))
        *result = (uint64_t)getpid();
    else if (is("log"))
        *result = log_event();
    else
        return false;
    return true;
}

static bool call_for_request(void) {
    infermeter_request *r = &requests[u64(0) % SLOTS];
    if (is("begin"))
        infermeter_request_begin(m, r, u32(1), u64(2));
    else if (is("scheduled"))
        infermeter_request_scheduled(m, r, u64(1));
    else if (is("output"))
        infermeter_request_output(m, r, u32(1), u64(2));
    else if (is("output_all"))
        output_all();
    else if (is("end"))
        infermeter_request_end(m, r, u32(1), u64(2));
    else if (is("identify"))
        infermeter_request_identify(m, r, args[1], args[2]);
    else if (is("prompt"))
        infermeter_request_prompt(m, r, u32(1), u32(2));
    else if (is("preempted"))
        infermeter_request_preempted(m, r, u64(1));
    else if (is("resumed"))
        infermeter_request_resumed(m, r, u64(1));
    else if (is("send"))
        infermeter_request_send(m, r, u64(1));
    else if (is("receive"))
        infermeter_request_receive(m, r, u64(1));
    else if (is("refuse"))
        infermeter_request_refuse(m, r, u64(1));
    else if (is("nan_outputs"))
        infermeter_nan_outputs(m, u32(0));
    else if (is("finished"))
        infermeter_request_finished(
            m, &(infermeter_request_timings){u64(1), u64(2), u64(3), u64(4), u64(5), u32(6), u32(7), {0}}, u32(0));
    else if (is("prefix_lookup"))
        infermeter_prefix_lookup(m, u32(0), u32(1));
    else
        return false;
    return true;
}

static bool call_for_engine(void) {
    if (is("open_labelled"))
        m = infermeter_open_labelled(args[0], &args[1]);
    else if (is("batch"))
        infermeter_step_batch(m, &steps[u64(0) % SLOTS],
                              &(infermeter_batch){u32(1), u32(2), u32(3), u32(4), u64(5), u64(6), {0}});
    else if (is("phase_begin"))
        infermeter_phase_begin(m, ID(phase, 0), u64(1));
    else if (is("pause_begin"))
        infermeter_pause_begin(m, ID(pause, 0), u64(1));
    else if (is("pause_end"))
        infermeter_pause_end(m, ID(pause, 0), u64(1));
    else if (is("pause_span"))
        infermeter_pause_span(m, ID(pause, 0), u64(1), u64(2));
    else if (is("sample_cpu_wait"))
        infermeter_sample_cpu_wait(m);
    else if (is("cpu_wait"))
        cpu_wait();
    else if (is("skip_health"))
        infermeter_skip_health(m, args[0]);
    else if (is("use_gpu"))
        infermeter_use_gpu(m, args[0]);
    else if (is("join"))
        infermeter_join_stage(m, args[0], u32(1), u32(2), u32(3));
    else if (is("join_front_end"))
        infermeter_join_front_end(m, args[0]);
    else if (is("join_scheduler"))
        infermeter_join_scheduler(m, args[0]);
    else if (is("arrive"))
        infermeter_arrive(m, u64(0), u64(1));
    else
        return false;
    return true;
}

static bool call_for_effect(void) {
    if (is("open"))
        m = infermeter_open(args[0]);
    else if (is("close"))
        infermeter_close(m);
    else if (is("add"))
        infermeter_add(m, ID(counter, 0), real(1));
    else if (is("set"))
        infermeter_set(m, ID(gauge, 0), real(1));
    else if (is("adjust"))
        infermeter_adjust(m, ID(gauge, 0), real(1));
    else if (is("observe"))
        infermeter_observe(m, ID(histogram, 0), real(1));
    else if (is("observe_all"))
        observe_all();
    else if (is("observe_weighted"))
        infermeter_observe_weighted(m, ID(histogram, 0), real(1), u32(2));
    else if (is("add_with_exemplar"))
        infermeter_add_with_exemplar(m, ID(counter, 0), real(1), &args[2]);
    else if (is("observe_with_exemplar"))
        infermeter_observe_with_exemplar(m, ID(histogram, 0), real(1), &args[2]);
    else if (is("phase_span"))
        infermeter_phase_span(m, ID(phase, 0), u64(1), u64(2));
    else if (is("lane_span"))
        infermeter_lane_span(m, ID(lane, 0), u64(1), u64(2));
    else if (is("tokens"))
        infermeter_tokens(m, u32(0));
    else if (is("verify"))
        infermeter_spec_verify(m, u32(0), u32(1));
    else if (is("confidence"))
        confidence();
    else if (is("publish"))
        infermeter_publish(m, &(infermeter_scheduler_state){
                                  u32(0), u32(1), u32(2), u32(3), u32(4), u32(5), u32(6), u32(7), u32(8), {0}});
    else if (is("step_begin"))
        infermeter_step_begin(m, &steps[u64(0) % SLOTS], u32(1), u64(2));
    else if (is("step_end"))
        infermeter_step_end(m, &steps[u64(0) % SLOTS], u64(1));
    else if (is("remove"))
        infermeter_remove_counter(m, ID(counter, 0)); /* the same for every type */
    else if (is("log_once"))
        INFERMETER_LOG_ONCE(m, INFERMETER_LOG_INFO, args[0]);
    else if (is("dump"))
        infermeter_dump(m);
    else if (is("many"))
        many();
    else if (is("terse"))
        terse();
    else if (is("ladders"))
        ladders();
    else if (is("spans"))
        spans(u64(0), u64(1));
    else if (is("replicas"))
        replicas();
    else
        return false;
    return true;
}

static int serve(void);

/* One thread runs at a time. */
static sem_t turns[THREADS];
static bool has_started[THREADS] = {true};
static size_t running;

static void *serve_and_exit(void *unused) {
    (void)unused;
    exit(serve());
}

/* thread NUMBER: that thread makes the calls from now on, and so they go to its ring. The first is 0. */
static void hand_over(size_t next) {
    size_t own = running;
    pthread_t thread;
    running = next;
    if (has_started[next]) {
        sem_post(&turns[next]);
    } else {
        has_started[next] = true;
        if (pthread_create(&thread, NULL, serve_and_exit, NULL) != 0)
            exit(EXIT_FAILURE);
    }
    while (sem_wait(&turns[own]) != 0)
        continue;
}

static int serve(void) {
    static char line[1 << 17];
    while (fgets(line, sizeof line, stdin)) {
        char *rest = line;
        uint64_t result = 0;
        line[strcspn(line, "\n")] = '\0';
        unsigned long times = strtoul(strsep(&rest, "\t"), NULL, 10);
        name = strsep(&rest, "\t");
        memset(args, 0, sizeof args);
        for (arg_count = 0; rest && arg_count < MAX_WORDS - 2;)
            args[arg_count++] = decode(strsep(&rest, "\t"));
        while (times-- && !is("thread")) {
            if (call_for_effect() || call_for_engine() || call_for_request() || call_for_result(&result))
                continue;
            fprintf(stderr, "driver: no call is named %s\n", name);
            return EXIT_FAILURE;
        }
        printf("%lu\n", result);
        fflush(stdout);
        if (is("thread"))
            hand_over(u64(0) % THREADS);
    }
    return EXIT_SUCCESS;
}

int main(void) {
    for (size_t i = 0; i < THREADS; i++)
        sem_init(&turns[i], 0, 0);
    return serve();
}
