/* Our words for the parts of a request's time, and their shares of it. */
#pragma once

#include "catalog/parts.h"
#include "cli/figures.h"

/* A part is worth a sentence from this share on. The daemon asks as much of a cause. */
#define NOTABLE_SHARE 0.1
/* And a row from this one on. Slivers would only lengthen a table. */
#define LEAST_SHARE_SHOWN 0.005

struct part_words {
    const char *key;     /* the daemon's */
    const char *label;   /* for a table */
    const char *meaning; /* beside the label, which leaves it 26 of 60 columns */
    const char *delay;   /* follows "it lost 2 s"; NULL for a part that is never a cause */
};

extern const struct part_words PARTS[PART_COUNT];

/* A proxy's parts are what its server states, and some need other words. `subject` is a request or a model. */
const struct part_words *part_words(const json_t *subject, enum part part);

/* "its own work". A proxy cannot tell that from sharing a batch. */
const char *part_own_text(const json_t *subject, const char *whose);

/* PART_NONE for NULL, for a part that is never a cause, and for a key that only a newer daemon knows. */
enum part cause_named(const char *key);

/* A sentence on why the queue did not move, by the daemon's word for what was short. Or NULL. */
const char *shortage_text(const char *short_of);

/* A `split` has time_seconds and duration_seconds. It is a request, or a sum of requests. */
double part_seconds(const json_t *split, enum part part);
double part_share(const json_t *split, enum part part); /* 0 if the split has no length */
double part_own_share(const json_t *split);             /* of its own prefill and decode */
/* The largest notable part that can be a cause, other than `except`. Either may be PART_NONE. */
enum part part_main_delay(const json_t *split, enum part except);

/* Fills `order` with every part, the largest first. */
void parts_by_size(const json_t *split, enum part order[PART_COUNT]);
