/* Label sets. Names and values here are already legal: whoever reads outside text repairs it. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* A series' own 64, plus as many from its producer and from the daemon, plus a few built in. */
enum { LABELS_MAX_GIVEN = 64, LABELS_MAX = 3 * LABELS_MAX_GIVEN + 8 };

struct label {
    const char *name, *value;
};

/* A set being put together, sorted by name. It borrows its strings. */
struct labels {
    size_t count;
    struct label items[LABELS_MAX];
};

/* Adds a label, unless the set has that name already. So the first source of a name wins. */
bool labels_add(struct labels *labels, const char *name, const char *value);
void labels_add_packed(struct labels *labels, const char *packed);

/* Adds the packed labels of a producer or a model to a series' own. Leaving out one whose name is taken
 * could merge series that differ only in it, so it goes in as producer_NAME. Not so if both have the
 * same value and `equal_is_enough`, nor if it is among `constant`, which every series has alike.
 * Returns the old name of one that it renamed, or NULL. The new names are kept in `names`, which must
 * be empty, and which the caller frees. */
const char *labels_add_outer(struct labels *labels, const char *packed, const char *constant, bool equal_is_enough,
                             struct buffer *names);

void labels_drop_empty(struct labels *labels);

/* The value of a label, or NULL. */
const char *labels_get(const struct labels *labels, const char *name);

/* Appends the packed form: (name NUL value NUL)* NUL. It leaves out empty values, which mean "no
 * such label" to Prometheus. Equal sets give equal bytes. */
void labels_pack(const struct labels *labels, struct buffer *out);

/* for (struct label l; labels_next(&packed, &l);) */
bool labels_next(const char **packed, struct label *label);

/* The value of a label in a packed set, or NULL. */
const char *labels_find(const char *packed, const char *name);

/* Whether a packed set has this name with this value. */
bool labels_contain(const char *packed, struct label label);

/* The bytes of a packed set, its last NUL included. */
size_t labels_size(const char *packed);

/* Appends a="b",c="d", escaped for the text formats. */
void labels_render(const char *packed, struct buffer *out);

/* Empties a set. Unlike an initialiser, this does not write all of it. */
static inline void labels_clear(struct labels *labels) {
    labels->count = 0;
}

static inline void labels_copy(struct labels *to, const struct labels *from) {
    to->count = from->count;
    memcpy(to->items, from->items, from->count * sizeof *to->items);
}

/* Whether Prometheus keeps a label name for itself. */
bool label_name_is_internal(const char *name);

/* Appends the pairs of "k=v,k=v" to a packed set that may be empty or hold earlier ones, repairing
 * UTF-8. Returns NULL, or what is wrong with the last pair that it had to leave out. */
const char *labels_parse(const char *text, struct buffer *packed);
