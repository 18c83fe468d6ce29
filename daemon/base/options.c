#include "base/options.h"

#include "base/alloc.h"
#include "base/array.h"
#include "base/quantity.h"
#include "base/text.h"
#include "shm_protocol/locks.h"

#include <ctype.h>

const char *option_text(const struct option_spec *spec, const char *text, void *field) {
    *(const char **)field = text;
    return *text ? NULL : spec->argument;
}

const char *option_text_without_variable(const struct option_spec *spec, const char *text, void *field) {
    return option_text(spec, text, field);
}

const char *option_channel(const struct option_spec *spec, const char *text, void *field) {
    option_text(spec, text, field);
    return imshm_channel_is_valid(text) ? NULL : "1 to 64 letters, digits, dots, dashes or underscores";
}

/* Which of the words between '|' is `text`, or -1. */
static int word_index(const char *words, const char *text) {
    for (int index = 0;; index++) {
        size_t length = strcspn(words, "|");
        if (length == strlen(text) && strncasecmp(words, text, length) == 0)
            return index;
        if (!words[length])
            return -1;
        words += length + 1;
    }
}

/* The Python package has the same words. */
const char *option_switch(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    bool on = word_index("true|t|yes|on|1", text) >= 0;
    bool off = word_index("false|f|no|off|0", text) >= 0;
    *(bool *)field = on;
    return on || off ? NULL : "true or false";
}

const char *option_choice(const struct option_spec *spec, const char *text, void *field) {
    int *index = field;
    *index = word_index(spec->argument, text);
    return *index >= 0 ? NULL : spec->argument;
}

const char *option_count(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    uint64_t *count = field;
    bool valid = quantity_parse_count(text, count) && *count >= 1 && *count <= INT32_MAX;
    return valid ? NULL : "a whole number from 1 to 2147483647";
}

const char *option_bytes(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    uint64_t *bytes = field;
    bool valid = quantity_parse_bytes(text, bytes) && *bytes > 0;
    return valid ? NULL : "a size above 0, such as 512K or 64M";
}

const char *option_duration(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    uint64_t *ns = field;
    bool valid = quantity_parse_duration(text, ns) && *ns > 0;
    return valid ? NULL : "a duration above 0, such as 250ms, 30s or 5m";
}

const char *option_duration_or_zero(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    return quantity_parse_duration(text, field) ? NULL : "a duration, such as 0, 250ms, 30s or 5m";
}

bool option_has_variable(const struct option_spec *spec) {
    return (spec->argument || spec->fallback) && spec->parse != option_text_without_variable;
}

struct option_variable option_variable(const char *flag) {
    struct option_variable variable;
    snprintf(variable.name, sizeof variable.name, "INFERMETER_%s", flag);
    for (char *c = variable.name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return variable;
}

/* A copy of `text` without what files and shells leave around a value. It lasts until options_free. */
static const char *trimmed_copy(struct options *options, const char *text) {
    char *copy = copy_text(text);
    *ARRAY_APPEND(char *, options->texts) = copy;
    return text_trim(copy);
}

/* `source` is the flag or the variable that gave the text. */
static bool apply(const struct option_spec *spec, const char *source, const char *text, void *settings,
                  struct buffer *error) {
    const char *takes = spec->parse(spec, text, (char *)settings + spec->offset);
    if (!takes)
        return true;
    buffer_printf(error, "%s takes %s, not ", source, takes);
    text_add_quoted(error, text);
    return false;
}

/* `word` is --name or --name=value. */
static const struct option_spec *find_flag(const struct options *options, const char *word) {
    if (strcmp(word, "-h") == 0)
        word = "--help";
    if (!text_starts_with(word, "--"))
        return NULL;
    const char *name = word + 2;
    size_t length = strcspn(name, "=");
    for (const struct option_spec *spec = options->specs; spec < options->specs + options->count; spec++)
        if (strlen(spec->name) == length && strncmp(spec->name, name, length) == 0)
            return spec;
    return NULL;
}

/* The value of the flag at argv[*at], or NULL if it lacks one. Where that is the next word, *at moves to it. */
static const char *take_value(const struct option_spec *spec, int argc, char **argv, int *at) {
    const char *equals = strchr(argv[*at], '=');
    if (equals)
        return equals + 1;
    if (!spec->argument)
        return "true";
    ++*at;
    return *at < argc ? argv[*at] : NULL;
}

static bool read_flags(struct options *options, int *argc, char **argv, void *settings, bool *given,
                       struct buffer *error) {
    int words = 1;
    for (int i = 1; i < *argc; i++) {
        bool is_word = argv[i][0] != '-' || !argv[i][1];
        if (options->wraps_command && (is_word || strcmp(argv[i], "--") == 0)) {
            for (int rest = is_word ? i : i + 1; rest < *argc; rest++)
                argv[words++] = argv[rest];
            break;
        }
        if (is_word) {
            argv[words++] = argv[i];
            continue;
        }
        const struct option_spec *spec = find_flag(options, argv[i]);
        if (!spec) {
            buffer_add_text(error, "unknown flag ");
            text_add_quoted(error, argv[i]);
            buffer_add_text(error, "; see --help");
            return false;
        }
        char flag[64];
        snprintf(flag, sizeof flag, "--%s", spec->name);
        const char *value = take_value(spec, *argc, argv, &i);
        if (!value) {
            buffer_printf(error, "%s needs a value: %s", flag, spec->argument);
            return false;
        }
        if (!apply(spec, flag, trimmed_copy(options, value), settings, error))
            return false;
        given[spec - options->specs] = true;
    }
    *argc = words;
    return true;
}

const char *options_find_variable(struct options *options, const char *name) {
    const char *value = getenv(name);
    const char *text = value ? trimmed_copy(options, value) : "";
    return *text ? text : NULL;
}

static bool read_variable(struct options *options, const struct option_spec *spec, void *settings,
                          struct buffer *error) {
    if (!option_has_variable(spec))
        return true;
    struct option_variable variable = option_variable(spec->name);
    const char *text = options_find_variable(options, variable.name);
    if (!text)
        text = spec->fallback;
    return !text || apply(spec, variable.name, text, settings, error);
}

bool options_read(struct options *options, int *argc, char **argv, void *settings, struct buffer *error) {
    bool *given = alloc_zeroed(options->count * sizeof *given);
    bool valid = read_flags(options, argc, argv, settings, given, error);
    for (size_t i = 0; valid && i < options->count; i++)
        if (!given[i])
            valid = read_variable(options, &options->specs[i], settings, error);
    free(given);
    return valid;
}

void options_free(struct options *options) {
    ARRAY_EACH(char *, text, options->texts)
        free(*text);
    buffer_free(&options->texts);
}
