#include "http/parameters.h"

#include "base/alloc.h"
#include "base/text.h"
#include "http/query.h"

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
    char *copy = value ? copy_text(value) : NULL;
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
