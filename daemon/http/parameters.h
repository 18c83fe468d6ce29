/* Reading a route's parameters, and saying what is wrong with one. */
#pragma once

#include "base/options.h"

struct parameters {
    const char *query;
    struct buffer problem; /* a line, once one is refused */
};

void parameters_refuse(struct parameters *parameters, const char *key, const char *takes, const char *value);

/* A parameter is read as a setting is. With no fallback, one that is absent leaves the field alone. */
bool parameters_read(struct parameters *parameters, const char *key, const char *fallback, option_parser *parse,
                     void *field);

/* A copy for the caller to free, or NULL if it is absent. */
char *parameters_text(const struct parameters *parameters, const char *key);

/* Sets a bit for each of `words` that is given, by its place there. A place may hold NULL. */
bool parameters_read_words(struct parameters *parameters, const char *key, const char *const *words, size_t count,
                           unsigned *bits);

/* Reads `from` and `to`, which are Unix times. Those that are absent are 0 and infinity. */
bool parameters_read_span(struct parameters *parameters, double *from_seconds, double *to_seconds);
