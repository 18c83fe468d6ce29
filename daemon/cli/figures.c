#include "cli/figures.h"

#include "base/alloc.h"
#include "cli/styled.h"

#include <time.h>

json_t *json_at(const json_t *value, const char *path) {
    for (;;) {
        size_t length = strcspn(path, ".");
        char key[64];
        snprintf(key, sizeof key, "%.*s", (int)length, path);
        json_t *found = json_object_get(value, key);
        if (!path[length])
            return json_is_null(found) ? NULL : found;
        value = found;
        path += length + 1;
    }
}

double number_at(const json_t *value, const char *path) {
    const json_t *found = json_at(value, path);
    return json_is_number(found) ? json_number_value(found) : NAN;
}

const char *text_at(const json_t *value, const char *path) {
    return json_string_value(json_at(value, path));
}

bool text_is(const json_t *value, const char *path, const char *text) {
    const char *found = text_at(value, path);
    return found && strcmp(found, text) == 0;
}

const char *figure_count(double value) {
    if (!(fabs(value) < 1e15))
        return isnan(value) ? "-" : textf("%.3g", value);
    const char *digits = textf("%.0f", fabs(value));
    struct buffer out = {0};
    if (value <= -0.5)
        buffer_add_char(&out, '-');
    for (size_t left = strlen(digits); left; left--)
        buffer_printf(&out, "%c%s", *digits++, left > 1 && left % 3 == 1 ? "," : "");
    return scratch_take(&out);
}

static const char *three_digits(double value) {
    double size = fabs(value);
    if (size >= 999.5)
        return figure_count(value);
    if (size >= 99.95)
        return textf("%.0f", value);
    if (size >= 9.995)
        return textf("%.1f", value);
    if (size >= 0.9995)
        return textf("%.2f", value);
    return textf("%.3g", value);
}

const char *figure_number(double value) {
    double size = fabs(value);
    if (size >= 999500 && size < 1e15) {
        int scale = (size >= 999.5e6) + (size >= 999.5e9);
        return textf("%s%c", three_digits(value / pow(1000, scale + 2)), "MGT"[scale]);
    }
    return isnan(value) || value == trunc(value) ? figure_count(value) : three_digits(value);
}

const char *figure_with_unit(double value, const char *unit) {
    if (isnan(value) || !*unit)
        return figure_number(value);
    return textf("%s %s", figure_number(value), unit);
}

const char *figure_seconds(double seconds) {
    const char *units[] = {"s", "ms", glyph("µs", "us"), "ns"};
    if (isnan(seconds))
        return "-";
    if (seconds == 0)
        return "0";
    size_t unit = 0;
    for (; unit + 1 < COUNT_OF(units) && fabs(seconds) < 0.9995; unit++)
        seconds *= 1000;
    return textf("%s %s", three_digits(seconds), units[unit]);
}

const char *figure_age(double seconds) {
    if (!(seconds >= 0 && seconds < 1e12))
        return "-";
    long whole = (long)seconds;
    if (whole < 60)
        return textf("%lds", whole);
    if (whole < 3600)
        return textf("%ldm%02lds", whole / 60, whole % 60);
    if (whole < 86400)
        return textf("%ldh%02ldm", whole / 3600, whole / 60 % 60);
    return textf("%ldd%02ldh", whole / 86400, whole / 3600 % 24);
}

const char *figure_duration(double seconds) {
    return seconds < 60 ? figure_seconds(seconds) : figure_age(seconds);
}

const char *figure_time(double unix_seconds) {
    if (!(unix_seconds >= 0 && unix_seconds < 1e11))
        return "-";
    struct tm then;
    struct tm today;
    localtime_r(&(time_t){(time_t)unix_seconds}, &then);
    localtime_r(&(time_t){time(NULL)}, &today);
    const char *clock = textf("%02d:%02d:%02d", then.tm_hour, then.tm_min, then.tm_sec);
    if (then.tm_yday == today.tm_yday && then.tm_year == today.tm_year)
        return clock;
    return textf("%s on %d-%02d-%02d", clock, then.tm_year + 1900, then.tm_mon + 1, then.tm_mday);
}

const char *figure_bytes(double bytes) {
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; unit + 1 < COUNT_OF(UNITS) && bytes >= 1024; unit++)
        bytes /= 1024;
    return figure_with_unit(bytes, UNITS[unit]);
}

const char *figure_percent(double fraction) {
    if (isnan(fraction))
        return "-";
    int decimals = fraction != 0 && fabs(fraction) < 0.0995 ? 1 : 0;
    return textf("%.*f%%", decimals, fraction * 100);
}

const char *figure_plural(double count, const char *noun) {
    return textf("%s %s%s", figure_count(count), noun, count == 1 ? "" : "s");
}

const char *figure_quantile(const json_t *summary, const char *figure) {
    bool is_approximate = json_at(summary, "quantile_error_ratio") && strcmp(figure, "-") != 0;
    return is_approximate ? textf("~%s", figure) : figure;
}
