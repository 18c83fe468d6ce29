/* Writes days of a made-up engine's work to a history, through the daemon's own archive, on a simulated clock that
 * ends at the present. It prints what it did as JSON.
 *
 *   week_replay HISTORY_DIR CHANNEL LEDGER_DIR SEED DAYS MIB REQUESTS_PER_SECOND SLICE_SECONDS
 */
#include "history/archive.h"
#include "ledger.h"
#include "tally.h"
#include "tests/harness/programs/require.h"
#include "traffic.h"

#include <inttypes.h>
#include <math.h>

enum { HOUR = 3600, DAY = 24 * HOUR };

/* For speed, slices share a transaction, except in two stretches whose cost is measured. The early one starts once
 * the shortest slices have begun to expire. */
enum { SHARED_SLICES = 120, EARLY_START = 2 * HOUR, MEASURED_SECONDS = 3 * HOUR };

/* These two are by the seconds that are left, so that a run of any length has them in its last week. */
enum { DEPLOY_AT = 5 * DAY + 7 * HOUR + 1020 };
static const struct {
    int64_t at, seconds;
} INCIDENTS[] = {{6 * DAY + 20 * HOUR, 300}, {5 * DAY + 5 * HOUR, 600}, {4 * DAY + 11 * HOUR, 180}, {9 * HOUR, 420}};

static const char LABELS_BEFORE[] = "model_name\0replayed-8b\0version\0before\0";
static const char LABELS_AFTER[] = "model_name\0replayed-8b\0version\0after\0";

struct cost {
    int64_t written_bytes, cpu_ns;
};

struct replay {
    struct database database;
    struct archive archive;
    struct traffic traffic;
    struct parcel *waiting;
    int64_t start, end, slice_seconds; /* the first two are Unix times */
    int64_t most_bytes;
    struct cost early, late;
};

static int64_t written_bytes(void) {
    char text[512] = {0};
    FILE *file = fopen("/proc/self/io", "r");
    REQUIRE(file && fread(text, 1, sizeof text - 1, file) && fclose(file) == 0);
    const char *line = strstr(text, "\nwrite_bytes:");
    REQUIRE(line);
    return strtoll(strchr(line, ':') + 1, NULL, 10);
}

static void note_size(struct replay *replay) {
    static const char *const ENDINGS[] = {"", "-wal", "-shm", ".lock"};
    int64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++) {
        struct buffer path = {0};
        buffer_printf(&path, "%s%s", replay->database.path, ENDINGS[i]);
        bytes += database_file_bytes(buffer_text(&path));
        buffer_free(&path);
    }
    replay->most_bytes = bytes > replay->most_bytes ? bytes : replay->most_bytes;
}

static void write_waiting(struct replay *replay, int64_t now) {
    do {
        size_t count;
        struct fault fault = archive_write(&replay->archive, replay->waiting, now * 1000, &count);
        if (fault.loss)
            fprintf(stderr, "%s: %s\n", fault_reason(&fault), fault.detail);
        REQUIRE(!fault.loss);
        for (; count && replay->waiting; count--) {
            struct parcel *parcel = replay->waiting;
            DL_DELETE(replay->waiting, parcel);
            parcel_free(parcel);
        }
        note_size(replay);
    } while (replay->waiting || archive_has_work(&replay->archive));
}

static void write_measured(struct replay *replay, int64_t now, struct cost *cost) {
    cost->written_bytes -= written_bytes();
    cost->cpu_ns -= (int64_t)clock_ns(CLOCK_THREAD_CPUTIME_ID);
    write_waiting(replay, now);
    cost->cpu_ns += (int64_t)clock_ns(CLOCK_THREAD_CPUTIME_ID);
    cost->written_bytes += written_bytes();
}

static void report(const struct replay *replay, struct parcel *news, int64_t now, const char *kind, const char *text) {
    parcel_add_incident(news, &(struct incident){.kind = kind, .labels = replay->traffic.labels, .text = text},
                        now * 1000);
}

static void follow_script(struct replay *replay, int64_t now, struct parcel *news) {
    struct traffic *traffic = &replay->traffic;
    int64_t left = replay->end - now;
    const char *labels = left > DEPLOY_AT ? LABELS_BEFORE : LABELS_AFTER;
    if (labels != traffic->labels) {
        traffic->labels = labels;
        report(replay, news, now, "started", "An engine started.");
    }
    bool is_slow = false;
    for (size_t i = 0; i < COUNT_OF(INCIDENTS); i++)
        is_slow |= left <= INCIDENTS[i].at && left > INCIDENTS[i].at - INCIDENTS[i].seconds;
    if (is_slow != traffic->is_in_incident)
        report(replay, news, now, is_slow ? "slowdown" : "slowdown_ended", "Steps changed their pace.");
    traffic->is_in_incident = is_slow;
}

static void make_slice(struct replay *replay, int64_t start) {
    struct parcel *news = parcel_new();
    struct parcel *slice = parcel_new();
    follow_script(replay, start, news);
    for (int64_t second = 0; second < replay->slice_seconds; second++)
        traffic_make_second(&replay->traffic, start + second, news);
    slice->start_ms = start * 1000;
    slice->end_ms = (start + replay->slice_seconds) * 1000;
    parcel_add_model(slice, replay->traffic.labels, false);
    tally_take(slice);
    DL_APPEND(replay->waiting, slice);
    DL_APPEND(replay->waiting, news);
}

static void run(struct replay *replay) {
    write_waiting(replay, replay->start);
    for (int64_t now = replay->start; now < replay->end;) {
        make_slice(replay, now);
        now += replay->slice_seconds;
        int64_t passed = now - replay->start;
        if (passed > EARLY_START && passed <= EARLY_START + MEASURED_SECONDS)
            write_measured(replay, now, &replay->early);
        else if (replay->end - now < MEASURED_SECONDS)
            write_measured(replay, now, &replay->late);
        else if (passed % (SHARED_SLICES * replay->slice_seconds) == 0 || passed % HOUR == 0)
            write_waiting(replay, now);
    }
}

static void print_cost(const char *name, const struct cost *cost) {
    printf("\"%s\": {\"bytes_a_day\": %" PRId64 ", \"core_share\": %g}, ", name,
           cost->written_bytes * DAY / MEASURED_SECONDS, (double)cost->cpu_ns / 1e9 / MEASURED_SECONDS);
}

static void print_facts(const struct replay *replay) {
    printf("{\"start\": %" PRId64 ", \"end\": %" PRId64 ", \"deploy\": %" PRId64 ", ", replay->start, replay->end,
           replay->end - DEPLOY_AT);
    print_cost("early", &replay->early);
    print_cost("late", &replay->late);
    printf("\"most_bytes\": %" PRId64 "}\n", replay->most_bytes);
}

static int64_t positive(const char *text) {
    int64_t number = strtoll(text, NULL, 10);
    REQUIRE(number > 0);
    return number;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 9);
    struct replay replay = {
        .traffic = {.chance = (uint64_t)positive(argv[4]), .requests_per_second = positive(argv[7])},
        .slice_seconds = positive(argv[8])};
    REQUIRE(60 % replay.slice_seconds == 0);
    replay.end = unix_ms() / 60000 * 60;
    replay.start = replay.end - positive(argv[5]) * DAY;
    replay.archive = (struct archive){&replay.database, positive(argv[6]) << 20, .facts.extent = {NAN, NAN, NAN, 0}};
    database_init(&replay.database, argv[1], argv[2], true);
    ledger_open(argv[3]);
    run(&replay);
    ledger_close();
    database_close(&replay.database);
    database_free(&replay.database);
    print_facts(&replay);
    return EXIT_SUCCESS;
}
