#include "explain/prompts.h"

#include "base/array.h"

enum { MOST_PROMPTS = 4096 };

/* A search looks at this many prompts that end after its time, and at this many in all. */
enum { LATER_LOOKS = 8, MOST_LOOKS = 96 };

static struct prompt *items_of(const struct prompts *prompts) {
    return ARRAY_ITEMS(struct prompt, prompts->list);
}

static size_t count_of(const struct prompts *prompts) {
    return ARRAY_COUNT(struct prompt, prompts->list);
}

static void drop_oldest(struct prompts *prompts, size_t count) {
    for (size_t i = 0; i < count; i++)
        identity_drop(items_of(prompts)[i].owner);
    ARRAY_DROP_FIRST(struct prompt, prompts->list, count);
    prompts->sorted_count -= count < prompts->sorted_count ? count : prompts->sorted_count;
}

void prompts_add(struct prompts *prompts, struct prompt prompt) {
    if (count_of(prompts) == MOST_PROMPTS)
        drop_oldest(prompts, MOST_PROMPTS / 4);
    identity_keep(prompt.owner);
    *ARRAY_APPEND(struct prompt, prompts->list) = prompt;
}

struct prompt *prompts_new_ones(const struct prompts *prompts, size_t *count) {
    *count = count_of(prompts) - prompts->sorted_count;
    return *count ? items_of(prompts) + prompts->sorted_count : NULL;
}

static int by_end(const void *a, const void *b) {
    uint64_t first_ns = ((const struct prompt *)a)->when.to_ns;
    uint64_t second_ns = ((const struct prompt *)b)->when.to_ns;
    return time_is_before(second_ns, first_ns) - time_is_before(first_ns, second_ns);
}

static size_t count_ended_by(const struct prompts *prompts, uint64_t time_ns) {
    size_t low = 0;
    size_t high = prompts->sorted_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (time_is_before(time_ns, items_of(prompts)[middle].when.to_ns))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void link_to_larger(struct prompt *items, size_t index) {
    size_t back = 1;
    while (back <= index && items[index - back].tokens <= items[index].tokens)
        back += items[index - back].back_to_more;
    items[index].back_to_more = (uint32_t)(back <= index ? back : index + 1);
}

bool prompts_settle(struct prompts *prompts, uint64_t *earliest_ns) {
    struct prompt *items = items_of(prompts);
    size_t count = count_of(prompts);
    if (prompts->sorted_count == count)
        return false;
    struct interval earliest = items[count - 1].when;
    bool is_in_order = true;
    for (size_t i = prompts->sorted_count; i < count; i++) {
        earliest.from_ns = time_earlier(earliest.from_ns, items[i].when.from_ns);
        earliest.to_ns = time_earlier(earliest.to_ns, items[i].when.to_ns);
        is_in_order &= !i || by_end(&items[i - 1], &items[i]) <= 0;
    }
    size_t first = is_in_order ? prompts->sorted_count : count_ended_by(prompts, earliest.to_ns);
    if (!is_in_order)
        qsort(items + first, count - first, sizeof *items, by_end);
    for (size_t i = first; i < count; i++)
        link_to_larger(items, i);
    prompts->sorted_count = count;
    *earliest_ns = earliest.from_ns;
    return true;
}

static double share_within(const struct prompt *prompt, struct interval when) {
    double length_ns = interval_length(prompt->when);
    if (length_ns > 0)
        return interval_overlap(prompt->when, when) / length_ns;
    return !time_is_before(when.to_ns, prompt->when.to_ns);
}

/* It goes from the latest back. Past a prompt that lies wholly within the time, only a larger one can win. */
const struct prompt *prompts_largest(const struct prompts *prompts, struct interval when, const struct identity *except,
                                     double least_tokens) {
    const struct prompt *largest = NULL;
    size_t end = count_ended_by(prompts, when.to_ns) + LATER_LOOKS;
    end = end < prompts->sorted_count ? end : prompts->sorted_count;
    for (int look = 0; end && look < MOST_LOOKS; look++) {
        const struct prompt *prompt = &items_of(prompts)[end - 1];
        if (!time_is_before(when.from_ns, prompt->when.to_ns))
            break;
        double tokens = prompt->owner == except ? 0 : prompt->tokens * share_within(prompt, when);
        if (tokens > least_tokens) {
            largest = prompt;
            least_tokens = tokens;
        }
        size_t back = prompt->tokens <= least_tokens ? prompt->back_to_more : 1;
        end -= back < end ? back : end;
    }
    return largest;
}

void prompts_free(struct prompts *prompts) {
    drop_oldest(prompts, count_of(prompts));
    buffer_free(&prompts->list);
}
