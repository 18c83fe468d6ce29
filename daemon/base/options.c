#include "base/options.h"

#include "base/alloc.h"
#include "base/text.h"

#include <ctype.h>

struct unit {
    const char *name;
    double scale;
};

/* Reads a number and one of the units, the last of which has no name. */
static bool read_scaled(const char *text, const struct unit *units, uint64_t *result) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || strspn(text, "0123456789.") != (size_t)(end - text))
        return false;
    end += strspn(end, " ");
    while (*units->name && strcasecmp(units->name, end) != 0)
        units++;
    value = value * units->scale + 0.5;
    if (strcasecmp(units->name, end) != 0 || value >= 0x1p62)
        return false;
    *result = (uint64_t)value;
    return true;
}

/* The same where 0 is no more use than nonsense, and stands for both. */
static uint64_t scaled(const char *text, const struct unit *units) {
    uint64_t result;
    return read_scaled(text, units, &result) ? result : 0;
}

const char *option_text(const struct option_spec *spec, const char *text, void *field) {
    *(const char **)field = text;
    return *text ? NULL : spec->argument;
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

const char *option_switch(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    int index = word_index("false|true|no|yes|off|on|0|1", text);
    *(bool *)field = index % 2 == 1;
    return index < 0 ? "true or false" : NULL;
}

const char *option_choice(const struct option_spec *spec, const char *text, void *field) {
    *(int *)field = word_index(spec->argument, text);
    return *(int *)field < 0 ? spec->argument : NULL;
}

const char *option_count(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    uint64_t count = *(uint64_t *)field = strchr(text, '.') ? 0 : scaled(text, (struct unit[]){{"", 1}});
    return count && count <= INT32_MAX ? NULL : "a whole number from 1 to 2147483647";
}

const char *option_bytes(const struct option_spec *spec, const char *text, void *field) {
    static const struct unit UNITS[] = {{"K", 0x1p10},   {"KB", 0x1p10},  {"KiB", 0x1p10}, {"M", 0x1p20},
                                        {"MB", 0x1p20},  {"MiB", 0x1p20}, {"G", 0x1p30},   {"GB", 0x1p30},
                                        {"GiB", 0x1p30}, {"", 1}};
    (void)spec;
    return (*(uint64_t *)field = scaled(text, UNITS)) ? NULL : "a size above 0, such as 512K or 64M";
}

static const struct unit TIME_UNITS[] = {{"us", 1e3}, {"ms", 1e6},   {"s", 1e9},    {"sec", 1e9},
                                         {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"", 1e9}};

const char *option_duration(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    return (*(uint64_t *)field = scaled(text, TIME_UNITS)) ? NULL : "a duration above 0, such as 250ms, 30s or 5m";
}

const char *option_duration_or_zero(const struct option_spec *spec, const char *text, void *field) {
    (void)spec;
    return read_scaled(text, TIME_UNITS, field) ? NULL : "a duration, such as 0, 250ms, 30s or 5m";
}

/* A copy of `text` without what files and shells leave around a value, kept until options_free. */
static const char *keep_trimmed(struct options *options, const char *text) {
    char *copy = copy_text(text);
    buffer_add(&options->kept, &copy, sizeof copy);
    return text_trim(copy);
}

static bool apply(const struct option_spec *spec, const char *source, const char *text, void *settings,
                  struct buffer *error) {
    const char *takes = spec->parse(spec, text, (char *)settings + spec->offset);
    if (!takes)
        return true;
    buffer_printf(error, "%s takes %s, not ", source, takes);
    text_add_quoted(error, text);
    return false;
}

static const struct option_spec *find(const struct options *options, const char *word) {
    if (strcmp(word, "-h") == 0)
        word = "--help";
    for (const struct option_spec *spec = options->specs; spec < options->specs + options->count; spec++) {
        size_t length = strlen(spec->name);
        if (strncmp(word, "--", 2) == 0 && strncmp(word + 2, spec->name, length) == 0 && strchr("=", word[2 + length]))
            return spec;
    }
    return NULL;
}

static bool read_flags(struct options *options, int *argc, char **argv, void *settings, bool *given,
                       struct buffer *error) {
    int words = 1;
    for (int i = 1; i < *argc; i++) {
        if (argv[i][0] != '-' || !argv[i][1]) {
            argv[words++] = argv[i];
            continue;
        }
        const struct option_spec *spec = find(options, argv[i]);
        if (!spec) {
            buffer_add_text(error, "unknown flag ");
            text_add_quoted(error, argv[i]);
            buffer_add_text(error, "; see --help");
            return false;
        }
        char flag[64];
        snprintf(flag, sizeof flag, "--%s", spec->name);
        const char *equals = strchr(argv[i], '='), *value = equals            ? equals + 1
                                                            : !spec->argument ? "true"
                                                            : ++i < *argc     ? argv[i]
                                                                              : NULL;
        if (!value)
            buffer_printf(error, "%s needs a value: %s", flag, spec->argument);
        if (!value || !apply(spec, flag, keep_trimmed(options, value), settings, error))
            return false;
        given[spec - options->specs] = true;
    }
    *argc = words;
    return true;
}

/* Switches that only print something have no variable: INFERMETER_VERSION may well mean something else. */
static bool read_variable(struct options *options, const struct option_spec *spec, void *settings,
                          struct buffer *error) {
    char name[64];
    snprintf(name, sizeof name, "INFERMETER_%s", spec->name);
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    const char *set = spec->argument || spec->fallback ? getenv(name) : NULL,
               *text = set ? keep_trimmed(options, set) : "";
    if (!*text)
        text = spec->fallback;
    return !text || apply(spec, name, text, settings, error);
}

bool options_read(struct options *options, int *argc, char **argv, void *settings, struct buffer *error) {
    bool *given = alloc_zeroed(options->count * sizeof *given),
         good = read_flags(options, argc, argv, settings, given, error);
    for (size_t i = 0; good && i < options->count; i++)
        good = given[i] || read_variable(options, &options->specs[i], settings, error);
    free(given);
    return good;
}

void options_print(const struct options *options, FILE *out) {
    for (const struct option_spec *spec = options->specs; spec < options->specs + options->count; spec++) {
        fprintf(out, "  --%s%s%s\n        %s", spec->name, spec->argument ? " " : "",
                spec->argument ? spec->argument : "", spec->help);
        if (spec->fallback && spec->argument)
            fprintf(out, " Default: %s.", spec->fallback);
        fputc('\n', out);
    }
}

void options_free(struct options *options) {
    for (size_t i = 0; i < options->kept.size / sizeof(char *); i++)
        free(((char **)(void *)options->kept.bytes)[i]);
    buffer_free(&options->kept);
}
