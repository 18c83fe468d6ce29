/* Reading figures from JSON that may hold anything. The first fault is kept, and ends the reading. */
#pragma once

#include "cli/results.h"

struct reader {
    struct results *results;
    struct buffer error;
    const char *span;  /* the key under which a distribution has its figures, or NULL where it is flat */
    size_t name_bytes; /* of all the measurements */
};

/* NaN for a null, and for a missing key that is not `needed`. Anything else must be a number from `least` up. */
double reader_figure(struct reader *reader, const char *name, const json_t *object, const char *key, double least,
                     bool needed);

/* The part of an object that is about the reader's span. */
const json_t *reader_spanned(const struct reader *reader, const json_t *object);

/* Starts a subject, with nothing measured. It stays where it is until the next is added. */
struct subject *reader_add_subject(struct reader *reader, struct subject subject);

/* Adds `measurement` to the subject, with its figures from `figures`. `suffix` follows "mean" and the like in the keys.
 * Returns NULL once the file has been refused. */
struct measurement *reader_add(struct reader *reader, struct subject *subject, struct measurement measurement,
                               const json_t *figures, const char *count_key, const char *suffix);

/* The same for a distribution of a snapshot or of history, unless that lacks it. */
void reader_add_distribution(struct reader *reader, struct subject *subject, struct measurement measurement,
                             const json_t *distribution, const char *suffix);
