#include "cli/typed_time.h"

#include "base/alloc.h"
#include "cli/styled.h"

#include <ctype.h>
#include <math.h>
#include <time.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, WEEK = 7 * DAY };

static const char DIGITS[] = "0123456789";
static const char UNCLEAR[] = "is not a clear time";

/* A reading of a clock. Its day is counted as if the clock showed UTC. */
struct wall_time {
    time_t midnight;
    int seconds;
    double fraction;
    bool has_offset;
    int offset; /* seconds east of UTC */
};

static void skip_spaces(const char **at) {
    *at += strspn(*at, " \t");
}

static bool take(const char **at, const char *word) {
    if (strncasecmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

static bool take_digits(const char **at, int least, int most, int *value) {
    int count = 0;
    for (*value = 0; count < most && isdigit((unsigned char)**at); count++) {
        *value = *value * 10 + (**at - '0');
        ++*at;
    }
    return count >= least;
}

/* A point and its digits, or 0 if there are none. */
static double take_fraction(const char **at) {
    double fraction = 0;
    double unit = 1;
    if (**at != '.' || !isdigit((unsigned char)(*at)[1]))
        return 0;
    for (++*at; isdigit((unsigned char)**at); ++*at) {
        unit /= 10;
        fraction += (**at - '0') * unit;
    }
    return fraction;
}

/* In seconds, or 0 if it is no unit. */
static int take_unit(const char **at) {
    static const struct {
        const char *words[5];
        int seconds;
    } UNITS[] = {{{"s", "sec", "secs", "second", "seconds"}, 1},
                 {{"m", "min", "mins", "minute", "minutes"}, MINUTE},
                 {{"h", "hr", "hrs", "hour", "hours"}, HOUR},
                 {{"d", "day", "days"}, DAY},
                 {{"w", "week", "weeks"}, WEEK}};
    size_t length = 0;
    while (isalpha((unsigned char)(*at)[length]))
        length++;
    for (size_t i = 0; i < COUNT_OF(UNITS); i++)
        for (size_t j = 0; j < COUNT_OF(UNITS[i].words) && UNITS[i].words[j]; j++)
            if (strlen(UNITS[i].words[j]) == length && take(at, UNITS[i].words[j]))
                return UNITS[i].seconds;
    return 0;
}

/* "1h30m ago" in seconds, or NaN. Units must get smaller, so that a slip such as "1m30m" is not added up. */
static double parse_age(const char *at) {
    double age = 0;
    for (int last_unit = WEEK + 1;;) {
        int whole = 1;
        if (!take(&at, "an ") && !take(&at, "a ") && !take_digits(&at, 1, 9, &whole))
            return NAN;
        double amount = whole + take_fraction(&at);
        skip_spaces(&at);
        int unit = take_unit(&at);
        if (!unit || unit >= last_unit)
            return NAN;
        last_unit = unit;
        age += amount * unit;
        skip_spaces(&at);
        if (strcasecmp(at, "ago") == 0)
            return age;
    }
}

static bool is_number(const char *at) {
    size_t digits = strspn(at, DIGITS);
    at += digits;
    take_fraction(&at);
    return digits && !*at;
}

/* A shorter number is more likely an hour, a port or a date than a time before 2001. */
static const char *parse_unix_seconds(const char *text, double *unix_seconds) {
    size_t digits = strspn(text, DIGITS);
    if (digits >= 13)
        return "is too large for Unix seconds, and may be milliseconds";
    if (digits != 10)
        return UNCLEAR;
    *unix_seconds = strtod(text, NULL);
    return NULL;
}

static const char *take_zone(const char **at, struct wall_time *wall) {
    skip_spaces(at);
    int sign = **at == '-' ? -1 : 1;
    wall->has_offset = **at;
    if (!**at || take(at, "Z") || take(at, "UTC") || take(at, "GMT"))
        return NULL;
    int hours;
    int minutes = 0;
    if ((!take(at, "+") && !take(at, "-")) || !take_digits(at, 2, 2, &hours))
        return UNCLEAR;
    if ((take(at, ":") || **at) && !take_digits(at, 2, 2, &minutes))
        return UNCLEAR;
    wall->offset = sign * (hours * HOUR + minutes * MINUTE);
    return hours > 14 || minutes > 59 ? "has an offset that no zone has" : NULL;
}

/* A time of day, any zone, and then nothing more. */
static const char *parse_clock(const char *at, struct wall_time *wall) {
    int hour;
    int minute;
    int second = 0;
    if (!take_digits(&at, 1, 2, &hour) || !take(&at, ":") || !take_digits(&at, 2, 2, &minute))
        return UNCLEAR;
    if (take(&at, ":")) {
        if (!take_digits(&at, 2, 2, &second))
            return UNCLEAR;
        wall->fraction = take_fraction(&at);
    }
    const char *problem = take_zone(&at, wall);
    if (problem || *at)
        return problem ? problem : UNCLEAR;
    wall->seconds = hour * HOUR + minute * MINUTE + second;
    return hour > 23 || minute > 59 || second > 59 ? "is not a time of day" : NULL;
}

static const char *take_date(const char **at, time_t *midnight) {
    int year;
    int month;
    int day;
    if (!take_digits(at, 4, 4, &year) || !take(at, "-") || !take_digits(at, 2, 2, &month) || !take(at, "-") ||
        !take_digits(at, 2, 2, &day))
        return UNCLEAR;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *midnight = timegm(&date);
    return date.tm_mon == month - 1 && date.tm_mday == day ? NULL : "is not a day of the calendar";
}

static struct tm local_time(double unix_seconds) {
    struct tm local = {0};
    localtime_r(&(time_t){(time_t)fmin(fmax(floor(unix_seconds), -1e12), 1e12)}, &local);
    return local;
}

static long offset_at(double unix_seconds) {
    return local_time(unix_seconds).tm_gmtoff;
}

static time_t local_midnight(double unix_seconds) {
    return (time_t)floor((unix_seconds + (double)offset_at(unix_seconds)) / DAY) * DAY;
}

/* When the clock showed this, the earlier first: never in a daylight-saving gap, and twice in a repeat. */
static int find_moments(const struct wall_time *wall, double moments[2]) {
    double shown = (double)(wall->midnight + wall->seconds) + wall->fraction;
    if (wall->has_offset) {
        moments[0] = shown - wall->offset;
        return 1;
    }
    long offsets[] = {offset_at(shown - DAY), offset_at(shown + DAY)};
    int count = 0;
    for (int i = 0; i < (offsets[0] == offsets[1] ? 1 : 2); i++)
        if (offset_at(shown - (double)offsets[i]) == offsets[i])
            moments[count++] = shown - (double)offsets[i];
    return count;
}

static const char *offset_text(double unix_seconds) {
    long offset = offset_at(unix_seconds);
    return textf("%c%02ld:%02ld", offset < 0 ? '-' : '+', labs(offset) / HOUR, labs(offset) / MINUTE % 60);
}

static const char *resolve_dated(const struct wall_time *wall, double *unix_seconds) {
    double moments[2];
    int count = find_moments(wall, moments);
    if (count == 0)
        return "never came, as the clocks went forward";
    if (count == 2)
        return textf("came twice, as the clocks went back: add %s for the first, or %s for the second",
                     offset_text(moments[0]), offset_text(moments[1]));
    *unix_seconds = moments[0];
    return NULL;
}

/* Where the clocks skip midnight, the day starts as they do so. */
static double start_of_day(time_t midnight) {
    double moments[2];
    if (find_moments(&(struct wall_time){.midnight = midnight}, moments))
        return moments[0];
    return (double)(midnight - offset_at((double)(midnight - DAY)));
}

static double resolve_undated(struct wall_time wall, double now, double after) {
    time_t near = local_midnight(isnan(after) ? now : after);
    double best = NAN;
    for (time_t days = -3; days <= 3; days++) {
        double moments[2];
        wall.midnight = near + days * DAY;
        int count = find_moments(&wall, moments);
        for (int i = 0; i < count; i++) {
            if (isnan(after) && moments[i] <= now)
                best = fmax(best, moments[i]);
            else if (moments[i] > after)
                best = fmin(best, moments[i]);
        }
    }
    return best;
}

static const char *parse_dated(const char *at, double now, double *unix_seconds) {
    struct wall_time wall = {.midnight = local_midnight(now)};
    const char *problem = NULL;
    if (take(&at, "yesterday"))
        wall.midnight -= DAY;
    else if (!take(&at, "today"))
        problem = take_date(&at, &wall.midnight);
    if (problem)
        return problem;
    if (!*at) {
        *unix_seconds = start_of_day(wall.midnight);
        return NULL;
    }
    if (!take(&at, "T") && !take(&at, " "))
        return UNCLEAR;
    skip_spaces(&at);
    take(&at, "at ");
    problem = parse_clock(at, &wall);
    return problem ? problem : resolve_dated(&wall, unix_seconds);
}

const char *typed_time_parse(const char *text, double now, double after, double *unix_seconds) {
    tzset();
    double age = strcasecmp(text, "now") == 0 ? 0 : parse_age(text);
    if (!isnan(age)) {
        *unix_seconds = now - age;
        return NULL;
    }
    if (is_number(text))
        return parse_unix_seconds(text, unix_seconds);
    if (text[strspn(text, DIGITS)] != ':')
        return parse_dated(text, now, unix_seconds);
    struct wall_time wall = {0};
    const char *problem = parse_clock(text, &wall);
    if (!problem)
        *unix_seconds = resolve_undated(wall, now, after);
    return problem;
}

bool typed_time_read_flag(const char *flag, const char *text, double now, double after, double *unix_seconds) {
    const char *problem = typed_time_parse(text, now, after, unix_seconds);
    if (!problem && *unix_seconds < 0)
        problem = "is before 1970";
    if (!problem)
        return true;
    print_error("--%s: \"%s\" %s", flag, printable(text), problem);
    print_error("the accepted forms are 03:12, 03:12:30, now, \"2h ago\", \"90 minutes ago\", \"yesterday 03:12\", "
                "2026-03-01, ISO 8601 such as \"2026-03-01 03:12\" or 2026-03-01T03:12:30+01:00, and Unix seconds");
    return false;
}

static const char *formatted_day(const struct tm *local) {
    return textf("%d-%02d-%02d", local->tm_year + 1900, local->tm_mon + 1, local->tm_mday);
}

static const char *formatted_clock(const struct tm *local) {
    return textf("%02d:%02d:%02d", local->tm_hour, local->tm_min, local->tm_sec);
}

const char *time_text(double unix_seconds) {
    struct tm local = local_time(unix_seconds);
    return textf("%s %s %s", formatted_day(&local), formatted_clock(&local), printable(local.tm_zone));
}

const char *time_span_text(double from, double to) {
    struct tm first = local_time(from);
    struct tm last = local_time(to);
    if (first.tm_gmtoff != last.tm_gmtoff)
        return textf("%s to %s", time_text(from), time_text(to));
    const char *start = textf("%s %s", formatted_day(&first), formatted_clock(&first));
    if (local_midnight(from) != local_midnight(to))
        return textf("%s to %s", start, time_text(to));
    return textf("%s to %s %s", start, formatted_clock(&last), printable(last.tm_zone));
}
