#include "explain/pauses.h"

#include "base/array.h"
#include "explain/vote.h"

enum { MOST_PAUSES = 2048 };

struct pause {
    struct interval when;
    double total_ns; /* through its end */
    uint16_t name;
};

static struct pause *items_of(const struct pauses *pauses) {
    return ARRAY_ITEMS(struct pause, pauses->list);
}

static size_t count_of(const struct pauses *pauses) {
    return ARRAY_COUNT(struct pause, pauses->list);
}

/* The count, if none does. */
static size_t first_ending_after(const struct pauses *pauses, uint64_t time_ns) {
    const struct pause *items = items_of(pauses);
    size_t low = 0;
    size_t high = count_of(pauses);
    if (high && !time_is_before(time_ns, items[high - 1].when.to_ns))
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (time_is_before(time_ns, items[middle].when.to_ns))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

double pauses_total_at(const struct pauses *pauses, uint64_t time_ns) {
    size_t index = first_ending_after(pauses, time_ns);
    if (index == count_of(pauses))
        return index ? items_of(pauses)[index - 1].total_ns : 0;
    const struct pause *next = &items_of(pauses)[index];
    return next->total_ns - time_between(time_later(time_ns, next->when.from_ns), next->when.to_ns);
}

/* Puts one in the place of those from `first` up to `end`. */
static void replace(struct pauses *pauses, size_t first, size_t end, struct pause pause) {
    size_t later_count = count_of(pauses) - end;
    double total_ns = pauses_total_at(pauses, pause.when.from_ns);
    buffer_reserve(&pauses->list, sizeof pause);
    struct pause *items = items_of(pauses);
    memmove(&items[first + 1], &items[end], later_count * sizeof pause);
    pauses->list.size = (first + 1 + later_count) * sizeof pause;
    items[first] = pause;
    for (size_t i = first; i < count_of(pauses); i++) {
        total_ns += interval_length(items[i].when);
        items[i].total_ns = total_ns;
    }
}

/* Those that overlap become one, with the name of the longest. */
bool pauses_add(struct pauses *pauses, struct interval when, uint64_t name_id, const char *name) {
    struct pause whole = {.when = when, .name = names_number(&pauses->names, name_id, name)};
    double longest_ns = interval_length(when);
    if (longest_ns <= 0 || pauses_within(pauses, when) >= longest_ns)
        return false;
    size_t first = first_ending_after(pauses, when.from_ns);
    size_t end = first;
    for (; end < count_of(pauses) && time_is_before(items_of(pauses)[end].when.from_ns, when.to_ns); end++) {
        const struct pause *other = &items_of(pauses)[end];
        whole.when.from_ns = time_earlier(whole.when.from_ns, other->when.from_ns);
        whole.when.to_ns = time_later(whole.when.to_ns, other->when.to_ns);
        if (interval_length(other->when) > longest_ns)
            whole.name = other->name;
        longest_ns = greater(longest_ns, interval_length(other->when));
    }
    replace(pauses, first, end, whole);
    if (count_of(pauses) == MOST_PAUSES)
        ARRAY_DROP_FIRST(struct pause, pauses->list, MOST_PAUSES / 4);
    return true;
}

const char *pauses_culprit(const struct pauses *pauses, struct interval when) {
    if (pauses_within(pauses, when) <= 0)
        return NULL;
    const struct pause *items = items_of(pauses);
    struct ballot ballot = {&items->total_ns, &items->name, sizeof *items, count_of(pauses)};
    return names_text(&pauses->names,
                      vote(ballot, pauses_total_at(pauses, when.from_ns), pauses_total_at(pauses, when.to_ns)));
}

void pauses_free(struct pauses *pauses) {
    buffer_free(&pauses->list);
    names_free(&pauses->names);
}
