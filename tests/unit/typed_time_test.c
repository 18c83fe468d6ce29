#include "cli/styled.h"
#include "cli/typed_time.h"
#include "suites.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

/* Rules in POSIX's form need no zone files. In 2026 Berlin's clocks change on March 29 and October 25. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1"

static double utc(const char *text) {
    struct tm parts = {0};
    ck_assert(strptime(text, "%Y-%m-%d %H:%M:%S", &parts));
    return (double)timegm(&parts);
}

struct example {
    const char *typed, *expected; /* in UTC, or words of the refusal */
};

/* `now` and `after` are in UTC. The list ends with an empty example. */
static void expect(const char *zone, const char *now, const char *after, const struct example *examples) {
    setenv("TZ", zone, 1);
    for (const struct example *each = examples; each->typed; each++) {
        double seconds = NAN;
        const char *problem = typed_time_parse(each->typed, utc(now), after ? utc(after) : NAN, &seconds);
        if (*each->expected == '2')
            ck_assert_msg(!problem && seconds == utc(each->expected), "%s gave %s", each->typed,
                          problem ? problem : time_text(seconds));
        else
            ck_assert_msg(problem && strstr(problem, each->expected), "%s gave %s", each->typed,
                          problem ? problem : time_text(seconds));
    }
    scratch_clear();
}
#define EXPECT(zone, now, after, ...) expect(zone, now, after, (const struct example[]){__VA_ARGS__, {NULL, NULL}})

START_TEST(every_form_is_read) {
    EXPECT(BERLIN, "2026-01-10 09:00:00", NULL, {"03:12", "2026-01-10 02:12:00"}, {"3:12:30", "2026-01-10 02:12:30"},
           {"10:00", "2026-01-10 09:00:00"}, {"10:00:01", "2026-01-09 09:00:01"}, {"09:30Z", "2026-01-09 09:30:00"},
           {"NOW", "2026-01-10 09:00:00"}, {"2h ago", "2026-01-10 07:00:00"}, {"90 minutes ago", "2026-01-10 07:30:00"},
           {"1h30m ago", "2026-01-10 07:30:00"}, {"1.5 hours ago", "2026-01-10 07:30:00"},
           {"an hour ago", "2026-01-10 08:00:00"}, {"1 week 2 days ago", "2026-01-01 09:00:00"},
           {"yesterday 03:12", "2026-01-09 02:12:00"}, {"Yesterday at 23:00", "2026-01-09 22:00:00"},
           {"yesterday", "2026-01-08 23:00:00"}, {"today", "2026-01-09 23:00:00"},
           {"2025-07-01", "2025-06-30 22:00:00"}, {"2024-02-29 03:12", "2024-02-29 02:12:00"},
           {"2025-07-01T03:12:30", "2025-07-01 01:12:30"}, {"2025-07-01t03:12z", "2025-07-01 03:12:00"},
           {"2025-07-01 03:12:30.000 UTC", "2025-07-01 03:12:30"}, {"2025-07-01T03:12+05:30", "2025-06-30 21:42:00"},
           {"2025-07-01 03:12:30 -0800", "2025-07-01 11:12:30"}, {"2025-07-01T03:12-03", "2025-07-01 06:12:00"},
           {"1767225600", "2026-01-01 00:00:00"});
}

START_TEST(fractions_of_a_second_are_kept) {
    double seconds;
    ck_assert(!typed_time_parse("2026-01-01T00:00:00.25Z", 0, NAN, &seconds) && seconds == 1767225600.25);
    ck_assert(!typed_time_parse("1767225600.5", 0, NAN, &seconds) && seconds == 1767225600.5);
}

START_TEST(the_day_is_the_local_one) {
    EXPECT("NZST-12", "2026-06-10 13:00:00", NULL, {"00:30", "2026-06-10 12:30:00"},
           {"yesterday 00:30", "2026-06-09 12:30:00"});
    EXPECT("HST10", "2026-06-10 05:00:00", NULL, {"18:00", "2026-06-10 04:00:00"}, {"today", "2026-06-09 10:00:00"});
}

START_TEST(an_end_is_the_first_after_its_start) {
    EXPECT("UTC0", "2026-01-10 09:00:00", "2026-01-05 23:50:00", {"00:10", "2026-01-06 00:10:00"},
           {"23:55", "2026-01-05 23:55:00"}, {"23:50", "2026-01-06 23:50:00"}, {"1h ago", "2026-01-10 08:00:00"});
}

START_TEST(a_time_that_the_clocks_skip) {
    EXPECT(BERLIN, "2026-03-29 10:00:00", NULL, {"2026-03-29 02:30", "never came"}, {"today 02:00", "never came"},
           {"02:30", "2026-03-28 01:30:00"}, {"03:00", "2026-03-29 01:00:00"}, {"01:59", "2026-03-29 00:59:00"},
           {"yesterday 12:00", "2026-03-28 11:00:00"}, {"1d ago", "2026-03-28 10:00:00"});
    EXPECT(HAVANA, "2026-06-01 00:00:00", NULL, {"2026-03-08", "2026-03-08 05:00:00"});
}

START_TEST(a_time_that_the_clocks_repeat) {
    EXPECT(BERLIN, "2026-10-25 10:00:00", NULL, {"2026-10-25 02:30", "add +02:00 for the first, or +01:00 for the"},
           {"2026-10-25 02:30+02:00", "2026-10-25 00:30:00"}, {"02:30", "2026-10-25 01:30:00"});
    EXPECT(BERLIN, "2026-10-25 01:10:00", NULL, {"02:30", "2026-10-25 00:30:00"});
    EXPECT(BERLIN, "2026-10-25 10:00:00", "2026-10-25 00:50:00", {"02:10", "2026-10-25 01:10:00"});
    EXPECT(HAVANA, "2026-12-01 00:00:00", NULL, {"2026-11-01", "2026-11-01 04:00:00"});
}

START_TEST(what_is_unclear_or_impossible_is_refused) {
    EXPECT("UTC0", "2026-01-10 09:00:00", NULL, {"25:00", "time of day"}, {"03:60", "time of day"},
           {"2026-02-30", "calendar"}, {"2025-02-29 03:12", "calendar"}, {"2026-13-01", "calendar"},
           {"1767225600000", "milliseconds"}, {"03:12+25:00", "offset"}, {"3", "clear"}, {"20260110", "clear"},
           {"02/03", "clear"}, {"Feb 30", "clear"}, {"", "clear"}, {"2h", "clear"}, {"2 ago", "clear"},
           {"ago", "clear"}, {"-2h ago", "clear"}, {"1m30m ago", "clear"}, {"2 months ago", "clear"},
           {"2h ago!", "clear"}, {"3:1", "clear"}, {"03:12pm", "clear"}, {"03:12 EST", "clear"}, {"03:123", "clear"},
           {"03:12 UTC+2", "clear"}, {"2026-01-10T", "clear"}, {"2026-01-1003:12", "clear"}, {"1e9", "clear"},
           {"tomorrow", "clear"});
}

START_TEST(a_span_names_each_day_and_zone_once) {
    setenv("TZ", BERLIN, 1);
    tzset();
    double start = utc("2026-03-28 22:00:00");
    ck_assert_str_eq(time_span_text(start, start + 90), "2026-03-28 23:00:00 to 23:01:30 CET");
    ck_assert_str_eq(time_span_text(start, start + 3600), "2026-03-28 23:00:00 to 2026-03-29 00:00:00 CET");
    ck_assert_str_eq(time_span_text(start, start + 10800), "2026-03-28 23:00:00 CET to 2026-03-29 03:00:00 CEST");
    scratch_clear();
}

SUITE(typed_time, every_form_is_read, fractions_of_a_second_are_kept, the_day_is_the_local_one,
      an_end_is_the_first_after_its_start, a_time_that_the_clocks_skip, a_time_that_the_clocks_repeat,
      what_is_unclear_or_impossible_is_refused, a_span_names_each_day_and_zone_once)
