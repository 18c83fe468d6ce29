#include "format/filter.h"

struct filter filter_copy(const struct filter *filter) {
    struct filter copy = {0};
    buffer_add(&copy.patterns, filter->patterns.bytes, filter->patterns.size);
    return copy;
}

void filter_free(struct filter *filter) {
    buffer_free(&filter->patterns);
}

/* Matches the first `length` bytes of `stem`, followed by `suffix`. */
static bool matches(const struct filter *filter, const char *stem, size_t length, const char *suffix) {
    for (size_t at = 0, size; at < filter->patterns.size; at += size + 1) {
        const char *pattern = filter->patterns.bytes + at;
        size = strlen(pattern);
        bool open_ended = size && pattern[size - 1] == '*';
        size_t fixed = size - open_ended;
        if (!open_ended && fixed != length + strlen(suffix))
            continue;
        if (strncmp(pattern, stem, fixed < length ? fixed : length) != 0)
            continue;
        if (fixed <= length || strncmp(pattern + length, suffix, fixed - length) == 0)
            return true;
    }
    return false;
}

bool filter_matches(const struct filter *filter, const char *name) {
    return !filter->patterns.size || (name && matches(filter, name, strlen(name), ""));
}

/* A family also goes by the names of its samples, and by the name that OpenMetrics gives it. */
static bool matches_family(const struct filter *filter, const struct family_spec *spec) {
    static const char *const SUFFIXES[][4] = {[TYPE_COUNTER] = {""},
                                              [TYPE_GAUGE] = {NULL},
                                              [TYPE_HISTOGRAM] = {"_bucket", "_sum", "_count"},
                                              [TYPE_SUMMARY] = {"_sum", "_count"}};
    if (filter_matches(filter, spec->name))
        return true;
    for (const char *const *suffix = SUFFIXES[spec->type]; *suffix; suffix++)
        if (matches(filter, spec->name, family_stem_length(spec), *suffix))
            return true;
    return false;
}

bool filter_next_family(const struct filter *filter, struct store_cursor *cursor) {
    const struct family *family = cursor_next_family(cursor);
    if (family && !matches_family(filter, &family->spec))
        cursor_leave_family(cursor);
    return family != NULL;
}
