#include "base/quantity.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

/* A list of these ends with one that has no name. */
struct unit {
    const char *name;
    double scale;
};

static const struct unit SIZE_UNITS[] = {
    {"B", 1},        {"K", 0x1p10},  {"Ki", 0x1p10},  {"KB", 0x1p10}, {"KiB", 0x1p10}, {"M", 0x1p20},
    {"Mi", 0x1p20},  {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30},  {"Gi", 0x1p30},  {"GB", 0x1p30},
    {"GiB", 0x1p30}, {"T", 0x1p40},  {"Ti", 0x1p40},  {"TB", 0x1p40}, {"TiB", 0x1p40}, {0},
};

/* Go writes the micro sign, and reads the Greek letter too. */
static const struct unit TIME_UNITS[] = {
    {"ns", 1},
    {"us", 1e3},
    {"\u00b5s", 1e3},
    {"\u03bcs", 1e3},
    {"ms", 1e6},
    {"s", 1e9},
    {"sec", 1e9},
    {"m", 60e9},
    {"min", 60e9},
    {"h", 3600e9},
    {"d", 86400e9},
    {"w", 7 * 86400e9},
    {"y", 365 * 86400e9},
    {0},
};

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " ");
}

/* In a URL's query a plus stands for a space, so ?seconds=1e+06 arrives as "1e 06". */
static bool is_exponent_from_query(const char *text) {
    return tolower((unsigned char)text[0]) == 'e' && text[1] == ' ' && isdigit((unsigned char)text[2]);
}

const char *quantity_read_number(const char *text, double *number) {
    char *end;
    *number = strtod(text, &end);
    size_t length = (size_t)(end - text);
    size_t mantissa = strspn(text, DIGITS ".");
    /* strtod also takes signs, spaces, hexadecimal, "inf" and "nan". */
    if (!length || !mantissa || length < mantissa || length > strspn(text, DIGITS ".eE+-"))
        return NULL;
    if (length == mantissa && is_exponent_from_query(end))
        *number *= pow(10, (double)strtol(end + 2, &end, 10));
    return isfinite(*number) ? end : NULL;
}

/* Reads the unit at the start of `text`, which runs up to a space or the next number. Returns what
 * follows it, or NULL if it is not one of `units`. */
static const char *read_unit(const char *text, const struct unit *units, double *scale) {
    size_t length = strcspn(text, DIGITS ". ");
    for (const struct unit *unit = units; unit->name; unit++) {
        if (strlen(unit->name) == length && strncasecmp(unit->name, text, length) == 0) {
            *scale = unit->scale;
            return text + length;
        }
    }
    return NULL;
}

static bool round_to_whole(double number, uint64_t *whole) {
    if (number >= 0x1p62)
        return false;
    *whole = (uint64_t)(number + 0.5);
    return true;
}

static bool is_bare_number(const char *text, double *number) {
    const char *rest = quantity_read_number(text, number);
    return rest && !*skip_spaces(rest);
}

/* Reads a number and its unit. Returns what follows them, or NULL. */
static const char *read_term(const char *text, const struct unit *units, double *number, double *scale) {
    const char *rest = quantity_read_number(text, number);
    return rest ? read_unit(skip_spaces(rest), units, scale) : NULL;
}

bool quantity_parse_count(const char *text, uint64_t *count) {
    double number;
    return is_bare_number(text, &number) && number == trunc(number) && round_to_whole(number, count);
}

bool quantity_parse_bytes(const char *text, uint64_t *bytes) {
    double number;
    double scale;
    if (is_bare_number(text, &number))
        return round_to_whole(number, bytes);
    const char *rest = read_term(text, SIZE_UNITS, &number, &scale);
    return rest && !*rest && round_to_whole(number * scale, bytes);
}

bool quantity_parse_duration(const char *text, uint64_t *ns) {
    double number;
    if (is_bare_number(text, &number))
        return round_to_whole(number * 1e9, ns);
    double total = 0;
    double previous_scale = INFINITY;
    do {
        double scale;
        text = read_term(text, TIME_UNITS, &number, &scale);
        if (!text || scale >= previous_scale)
            return false;
        total += number * scale;
        previous_scale = scale;
        text = skip_spaces(text);
    } while (*text);
    return round_to_whole(total, ns);
}
