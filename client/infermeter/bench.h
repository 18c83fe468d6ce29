/* Timing functions, with results that `infermeter compare` reads.
 *
 *     infermeter_bench suite;
 *     infermeter_bench_init(&suite);
 *     infermeter_bench_run(&suite, "softmax", softmax, &logits);
 *     infermeter_bench_run(&suite, "argmax", argmax, &logits);
 *     infermeter_bench_print(&suite, INFERMETER_BENCH_TEXT, stdout);
 *     infermeter_bench_free(&suite);
 *
 * It stands alone: no handle, no daemon, no other header, and no library but libc. */
#ifndef INFERMETER_BENCH_H
#define INFERMETER_BENCH_H

#include <assert.h>
#include <errno.h>
#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef CLOCK_MONOTONIC
#error "infermeter/bench.h needs POSIX clocks: compile with -D_DEFAULT_SOURCE, or with -std=gnu11"
#endif

/* Times are in seconds, for one call. With one run, the deviation and the interval are NaN. */
typedef struct infermeter_bench_result {
    const char *name;
    uint64_t warmups;
    uint64_t runs;
    uint64_t calls_per_run;
    double mean;
    double stddev;
    double min;
    double p50;
    double p90;
    double p99;
    double max;
    double ci95_low; /* this and ci95_high are of the mean */
    double ci95_high;
    struct infermeter_bench_result *next;
    uint64_t reserved[8];
} infermeter_bench_result;

typedef struct {
    /* Settings, which may change between benchmarks. A calls_per_run of 0 has it chosen. */
    uint64_t warmups;
    uint64_t runs;
    uint64_t calls_per_run;
    infermeter_bench_result *results; /* in the order of running */
    int error;                        /* as an errno value, if a benchmark could not be added */
    uint32_t reserved[15];
} infermeter_bench;

static_assert(sizeof(infermeter_bench_result) == 176 && sizeof(infermeter_bench) == 96, "ABI");

typedef enum { INFERMETER_BENCH_TEXT, INFERMETER_BENCH_MARKDOWN, INFERMETER_BENCH_JSON } infermeter_bench_format;

/* Stops the compiler from dropping the work that computed `value`, or that wrote to memory. */
#define INFERMETER_BENCH_KEEP(value) __asm__ __volatile__("" : : "g"(value) : "memory")

static inline void infermeter_bench_init(infermeter_bench *suite) {
    memset(suite, 0, sizeof *suite);
    suite->warmups = 100;
    suite->runs = 1000;
}

static inline void infermeter_bench_free(infermeter_bench *suite) {
    while (suite->results) {
        infermeter_bench_result *first = suite->results;
        suite->results = first->next;
        free(first);
    }
}

/* Newton's method, since sqrt would need -lm. From above, it only falls until it is there. */
static inline double imcore_bench_root(double square) {
    if (!(square > 0))
        return 0;
    for (double root = square > 1 ? square : 1;;) {
        double next = (root + square / root) / 2;
        if (!(next < root))
            return root;
        root = next;
    }
}

/* The 97.5th percentile of Student's t, to five digits: a table, then its series in 1 / freedom. */
static inline double imcore_bench_t(uint64_t freedom) {
    static const double few[] = {12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004};
    double x = 1 / (double)freedom;
    return freedom <= 8 ? few[freedom - 1] : 1.959964 + x * (2.372271 + x * (2.822499 + x * (2.555850 + x * 1.589534)));
}

static inline int imcore_bench_order(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* By nearest rank, so that it is a time that was seen. */
static inline double imcore_bench_percentile(const double *sorted, uint64_t count, unsigned percent) {
    return sorted[(count * percent + 99) / 100 - 1];
}

static inline void imcore_bench_summarise(infermeter_bench_result *result, double *seconds, uint64_t count) {
    double sum = 0;
    double squares = 0;
    qsort(seconds, count, sizeof *seconds, imcore_bench_order);
    for (uint64_t i = 0; i < count; i++)
        sum += seconds[i];
    result->runs = count;
    result->mean = sum / (double)count;
    for (uint64_t i = 0; i < count; i++)
        squares += (seconds[i] - result->mean) * (seconds[i] - result->mean);
    result->stddev = count > 1 ? imcore_bench_root(squares / (double)(count - 1)) : __builtin_nan("");
    double margin = result->stddev / imcore_bench_root((double)count) * (count > 1 ? imcore_bench_t(count - 1) : 1);
    result->ci95_low = result->mean - margin;
    result->ci95_high = result->mean + margin;
    result->min = seconds[0];
    result->p50 = imcore_bench_percentile(seconds, count, 50);
    result->p90 = imcore_bench_percentile(seconds, count, 90);
    result->p99 = imcore_bench_percentile(seconds, count, 99);
    result->max = seconds[count - 1];
}

/* Appends an empty result, and returns it with room for `count` times. Both are NULL on failure. */
static inline infermeter_bench_result *imcore_bench_append(infermeter_bench *suite, const char *name, bool valid,
                                                           uint64_t count, double **seconds) {
    valid = valid && name && count && count <= PTRDIFF_MAX / sizeof **seconds;
    *seconds = valid ? (double *)calloc(count, sizeof **seconds) : NULL;
    infermeter_bench_result *result = NULL;
    if (*seconds)
        result = (infermeter_bench_result *)calloc(1, sizeof *result + strlen(name) + 1);
    if (!result) {
        free(*seconds);
        *seconds = NULL;
        suite->error = valid ? ENOMEM : EINVAL;
        errno = suite->error;
        return NULL;
    }
    result->name = (const char *)memcpy(result + 1, name, strlen(name) + 1);
    result->calls_per_run = 1;
    infermeter_bench_result **end = &suite->results;
    while (*end)
        end = &(*end)->next;
    *end = result;
    return result;
}

/* Adds times that the caller took, with CUDA events for example. Returns as infermeter_bench_run does. */
static inline const infermeter_bench_result *infermeter_bench_add(infermeter_bench *suite, const char *name,
                                                                  const double *seconds, size_t count) {
    bool valid = seconds != NULL;
    for (size_t i = 0; valid && i < count; i++)
        valid = seconds[i] >= 0 && seconds[i] <= FLT_MAX;
    double *copy;
    infermeter_bench_result *result = imcore_bench_append(suite, name, valid, count, &copy);
    if (result) {
        memcpy(copy, seconds, count * sizeof *copy);
        imcore_bench_summarise(result, copy, count);
    }
    free(copy);
    return result;
}

static inline uint64_t imcore_bench_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* A run must last 500 of the clock's smallest steps, so that reading it adds 0.2% at most. The cap
 * keeps a clock that ticks in milliseconds from making a benchmark take an hour. */
static inline uint64_t imcore_bench_shortest_run_ns(void) {
    uint64_t step = 40000;
    for (int i = 0; i < 16; i++) {
        uint64_t start = imcore_bench_clock_ns();
        uint64_t end = start;
        while (end == start)
            end = imcore_bench_clock_ns();
        if (end - start < step)
            step = end - start;
    }
    return 500 * step;
}

/* Times function(context). The result lasts until infermeter_bench_free. Returns NULL and sets errno
 * if memory is short, the name or function is NULL, or suite->runs is 0. */
static inline const infermeter_bench_result *infermeter_bench_run(infermeter_bench *suite, const char *name,
                                                                  void (*function)(void *), void *context) {
    /* Through a volatile pointer, no compiler can merge the calls of a batch or move work out of it. */
    void (*volatile call)(void *) = function;
    double *seconds;
    uint64_t warmups = suite->warmups;
    uint64_t runs = suite->runs;
    uint64_t calls = suite->calls_per_run ? suite->calls_per_run : 1;
    uint64_t shortest_ns = suite->calls_per_run ? 0 : imcore_bench_shortest_run_ns();
    infermeter_bench_result *result = imcore_bench_append(suite, name, function != NULL, runs, &seconds);
    if (!result)
        return NULL;
    for (uint64_t done = 0; done < warmups || done - warmups < runs;) {
        uint64_t start_ns = imcore_bench_clock_ns();
        for (uint64_t i = 0; i < calls; i++)
            call(context);
        uint64_t ns = imcore_bench_clock_ns() - start_ns;
        /* The warm-ups find the size of a batch, so a slow function gets no extra calls. */
        if (ns < shortest_ns && (done < warmups || !done)) {
            calls *= 2;
            continue;
        }
        if (done >= warmups)
            seconds[done - warmups] = (double)ns / 1e9 / (double)calls;
        done++;
    }
    result->warmups = warmups;
    result->calls_per_run = calls;
    imcore_bench_summarise(result, seconds, runs);
    free(seconds);
    return result;
}

/* Reads one UTF-8 character and returns its length. A stray byte reads as U+FFFD. */
static inline size_t imcore_bench_decode(const char *text, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t first = (unsigned char)*text;
    size_t length = first < 0xc0 || first > 0xf4 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    size_t got = 1;
    uint32_t value = first & (0x7fU >> length);
    while (got < length && (text[got] & 0xc0) == 0x80)
        value = value << 6 | (uint32_t)(text[got++] & 0x3f);
    bool whole = length > 1 && got == length && value >= least[length] && value <= 0x10ffff && value >> 11 != 0x1b;
    *code = whole ? value : first < 0x80 ? first : 0xfffd;
    return whole ? length : 1;
}

/* Writes a name so that it stays text, unless `out` is NULL. Returns how many characters that takes. */
static inline int imcore_bench_name(FILE *out, const char *name, infermeter_bench_format format) {
    static const char *const escaped[] = {"", "\\`*_[]<>|~&$#@!:", "\\\""};
    int width = 0;
    for (size_t length; *name; name += length) {
        uint32_t code;
        length = imcore_bench_decode(name, &code);
        /* What a terminal acts on, and the marks that reorder text. */
        bool spelled = code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
                       (code >= 0x2066 && code <= 0x2069) || code == 0xfffd;
        width += spelled ? 6 : 1;
        if (!out)
            continue;
        if (spelled)
            fprintf(out, "\\u%04x", (unsigned)code);
        else
            fprintf(out, "%s%.*s", strchr(escaped[format], *name) ? "\\" : "", (int)length, name);
    }
    return width;
}

struct imcore_bench_figure {
    char text[64];
};

/* With a decimal point, whatever the host's locale puts in its place. */
static inline struct imcore_bench_figure imcore_bench_number(double value, int digits, const char *unit) {
    struct imcore_bench_figure figure;
    char local[32];
    snprintf(local, sizeof local, "%#.*g", digits, value);
    int whole = (int)strspn(local, "-0123456789");
    const char *fraction = local + whole + strcspn(local + whole, "0123456789e");
    snprintf(figure.text, sizeof figure.text, "%.*s%s%s%s", whole, local, *fraction ? "." : "", fraction, unit);
    return figure;
}

static inline struct imcore_bench_figure imcore_bench_time(double seconds) {
    static const char *const units[] = {" s", " ms", " us", " ns"};
    size_t unit = 0;
    for (; unit < 3 && seconds < 1 && seconds > -1; unit++)
        seconds *= 1000;
    return imcore_bench_number(seconds, 4, units[unit]);
}

static inline void imcore_bench_json(FILE *out, const infermeter_bench_result *result) {
    const char *keys[] = {"mean", "stddev", "ci95_low", "ci95_high", "min", "p50", "p90", "p99", "max"};
    double values[] = {result->mean, result->stddev, result->ci95_low, result->ci95_high, result->min,
                       result->p50,  result->p90,    result->p99,      result->max};
    fputs("\n    {\"name\": \"", out);
    imcore_bench_name(out, result->name, INFERMETER_BENCH_JSON);
    fprintf(out, "\", \"warmups\": %ju, \"runs\": %ju, \"calls_per_run\": %ju", (uintmax_t)result->warmups,
            (uintmax_t)result->runs, (uintmax_t)result->calls_per_run);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        struct imcore_bench_figure figure = imcore_bench_number(values[i], 12, "");
        fprintf(out, ", \"%s_seconds\": %s", keys[i], result->runs < 2 && i >= 1 && i <= 3 ? "null" : figure.text);
    }
    fputs(result->next ? "}," : "}\n  ", out);
}

/* One line of the table: a result, or with NULL the heading. */
static inline void imcore_bench_row(FILE *out, const infermeter_bench_result *result, infermeter_bench_format format,
                                    int name_width) {
    const char *cells[] = {"mean", "95% CI +/-", "stddev", "min", "p50", "p90", "p99", "max", "runs x calls"};
    struct imcore_bench_figure figures[9];
    bool markdown = format == INFERMETER_BENCH_MARKDOWN;
    if (result) {
        double times[] = {result->mean,   result->ci95_high - result->mean,
                          result->stddev, result->min,
                          result->p50,    result->p90,
                          result->p99,    result->max};
        for (int i = 0; i < 8; i++)
            figures[i] = imcore_bench_time(times[i]);
        snprintf(figures[8].text, sizeof figures[8].text, "%ju x %ju", (uintmax_t)result->runs,
                 (uintmax_t)result->calls_per_run);
        for (int i = 0; i < 9; i++)
            cells[i] = result->runs < 2 && (i == 1 || i == 2) ? "-" : figures[i].text;
    }
    fputs(markdown ? "| " : "", out);
    int padding = name_width - imcore_bench_name(out, result ? result->name : "benchmark", format);
    fprintf(out, "%*s", markdown ? 0 : padding, "");
    for (int i = 0; i < 9; i++)
        fprintf(out, markdown ? " | %*s" : "  %*s", markdown ? 0 : i == 8 ? 12 : i == 1 ? 10 : 8, cells[i]);
    fputs(markdown ? " |\n" : "\n", out);
    if (markdown && !result)
        fputs("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n", out);
}

/* Prints every result. Returns false if that fails, or if a benchmark could not be added, so one
 * check at the end is enough. */
static inline bool infermeter_bench_print(const infermeter_bench *suite, infermeter_bench_format format, FILE *out) {
    const infermeter_bench_result *result;
    if (format == INFERMETER_BENCH_TEXT || format == INFERMETER_BENCH_MARKDOWN) {
        int widest = (int)strlen("benchmark");
        for (result = suite->results; result; result = result->next) {
            int width = imcore_bench_name(NULL, result->name, format);
            if (width > widest)
                widest = width;
        }
        imcore_bench_row(out, NULL, format, widest);
        for (result = suite->results; result; result = result->next)
            imcore_bench_row(out, result, format, widest);
    } else {
        fputs("{\n  \"schema_version\": 1,\n  \"benchmarks\": [", out);
        for (result = suite->results; result; result = result->next)
            imcore_bench_json(out, result);
        fputs("]\n}\n", out);
    }
    bool written = fflush(out) == 0 && !ferror(out);
    if (written && suite->error)
        errno = suite->error;
    return written && !suite->error;
}

#endif
