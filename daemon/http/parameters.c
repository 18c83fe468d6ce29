#include "http/parameters.h"

#include "base/alloc.h"
#include "base/quantity.h"
#include "base/text.h"
#include "http/query.h"

#include <math.h>

void parameters_refuse(struct parameters *parameters, const char *key, const char *takes, const char *value) {
    buffer_printf(&parameters->problem, "%s takes %s, not ", key, takes);
    text_add_quoted(&parameters->problem, value);
    buffer_add_char(&parameters->problem, '\n');
}

bool parameters_read(struct parameters *parameters, const char *key, const char *fallback, option_parser *parse,
                     void *field) {
    struct buffer storage = {0};
    const char *value = query_value(parameters->query, key, fallback, &storage);
    const char *takes = value ? parse(NULL, value, field) : NULL;
    if (takes)
        parameters_refuse(parameters, key, takes, value);
    buffer_free(&storage);
    return !takes;
}

char *parameters_text(const struct parameters *parameters, const char *key) {
    struct buffer storage = {0};
    const char *value = query_value(parameters->query, key, NULL, &storage);
    char *copy = copy_text_if_any(value);
    buffer_free(&storage);
    return copy;
}

static void refuse_word(struct parameters *parameters, const char *key, const char *const *words, size_t count,
                        const char *value) {
    struct buffer takes = {0};
    for (size_t i = 0; i < count; i++)
        if (words[i])
            buffer_printf(&takes, "%s%s", !takes.size ? "" : i + 1 < count ? ", " : " or ", words[i]);
    parameters_refuse(parameters, key, buffer_text(&takes), value);
    buffer_free(&takes);
}

bool parameters_read_words(struct parameters *parameters, const char *key, const char *const *words, size_t count,
                           unsigned *bits) {
    struct buffer values = {0};
    query_values(parameters->query, key, &values);
    for (size_t at = 0; at < values.size && !parameters->problem.size; at += strlen(values.bytes + at) + 1) {
        size_t i = 0;
        while (i < count && !(words[i] && strcmp(words[i], values.bytes + at) == 0))
            i++;
        if (i == count)
            refuse_word(parameters, key, words, count, values.bytes + at);
        *bits |= 1U << i;
    }
    buffer_free(&values);
    return !parameters->problem.size;
}

/* Beyond this, a time is far more likely to be in milliseconds than in the year 5138. */
#define LATEST_UNIX_SECONDS 1e11

static const char *parse_unix_seconds(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    double *seconds = field;
    const char *rest = quantity_read_number(text, seconds);
    return rest && !*rest && *seconds < LATEST_UNIX_SECONDS ? NULL : "a Unix time in seconds, such as 1798190100.5";
}

bool parameters_read_span(struct parameters *parameters, double *from_seconds, double *to_seconds) {
    *to_seconds = INFINITY;
    if (!parameters_read(parameters, "from", "0", parse_unix_seconds, from_seconds) ||
        !parameters_read(parameters, "to", NULL, parse_unix_seconds, to_seconds))
        return false;
    if (*to_seconds < *from_seconds)
        buffer_add_text(&parameters->problem, "to takes a time that is not before from\n");
    return *to_seconds >= *from_seconds;
}
