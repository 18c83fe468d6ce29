#include "busy.h"

#include <stdlib.h>
#include <string.h>

/* A record may come this many spans late and still be merged exactly. */
enum { KEPT_SPANS = 1 << 17 };

bool busy_add(struct busy *busy, uint64_t start_ns, uint64_t end_ns) {
    if (start_ns < busy->forgotten_ns && end_ns <= busy->forgotten_ns)
        return false;
    if (busy->count == busy->capacity) {
        size_t capacity = busy->capacity * 2 + 256;
        struct busy_span *spans = realloc(busy->spans, capacity * sizeof *spans);
        if (!spans)
            return false;
        busy->spans = spans;
        busy->capacity = capacity;
    }
    bool whole = start_ns >= busy->forgotten_ns;
    busy->spans[busy->count++] = (struct busy_span){whole ? start_ns : busy->forgotten_ns, end_ns};
    return whole;
}

static int by_start(const void *a, const void *b) {
    const struct busy_span *first = a;
    const struct busy_span *second = b;
    return first->start_ns < second->start_ns ? -1 : first->start_ns > second->start_ns;
}

static uint64_t length_from(const struct busy *busy, size_t first) {
    uint64_t length_ns = 0;
    for (size_t i = first; i < busy->merged; i++)
        length_ns += busy->spans[i].end_ns - busy->spans[i].start_ns;
    return length_ns;
}

/* The first merged span that a new one can touch. New ones are mostly the latest, so it is near the end. */
static size_t first_affected(const struct busy *busy) {
    uint64_t earliest_ns = UINT64_MAX;
    size_t first = busy->merged;
    for (size_t i = busy->merged; i < busy->count; i++)
        if (busy->spans[i].start_ns < earliest_ns)
            earliest_ns = busy->spans[i].start_ns;
    while (first && busy->spans[first - 1].end_ns >= earliest_ns)
        first--;
    return first;
}

static void forget_oldest(struct busy *busy) {
    size_t surplus = busy->count - KEPT_SPANS;
    busy->forgotten_ns = busy->spans[surplus - 1].end_ns;
    memmove(busy->spans, busy->spans + surplus, KEPT_SPANS * sizeof *busy->spans);
    busy->count = KEPT_SPANS;
    busy->merged = KEPT_SPANS;
}

uint64_t busy_take(struct busy *busy) {
    if (busy->count == busy->merged)
        return 0;
    size_t first = first_affected(busy);
    size_t last = first;
    uint64_t before_ns = length_from(busy, first);
    struct busy_span *spans = busy->spans;
    qsort(spans + first, busy->count - first, sizeof *spans, by_start);
    for (size_t i = first + 1; i < busy->count; i++) {
        if (spans[i].start_ns > spans[last].end_ns)
            spans[++last] = spans[i];
        if (spans[i].end_ns > spans[last].end_ns)
            spans[last].end_ns = spans[i].end_ns;
    }
    busy->count = last + 1;
    busy->merged = busy->count;
    uint64_t growth_ns = length_from(busy, first) - before_ns;
    if (busy->count > 2 * KEPT_SPANS)
        forget_oldest(busy);
    return growth_ns;
}

void busy_clear(struct busy *busy) {
    free(busy->spans);
    *busy = (struct busy){0};
}
