/* What a producer says that a series is, checked and repaired so that it is safe to serve. */
#pragma once

#include "base/labels.h"
#include "catalog/catalog.h"

enum { DEFINITION_MAX_BOUNDS = 256 };

/* What may be recorded into it. A summary takes what a histogram does. */
enum entry_kind { ENTRY_NONE, ENTRY_COUNTER, ENTRY_GAUGE, ENTRY_HISTOGRAM, ENTRY_PHASE, ENTRY_LANE, ENTRY_PAUSE };

/* Whether it takes spans. */
static inline bool entry_is_timer(enum entry_kind kind) {
    return kind >= ENTRY_PHASE;
}

struct definition {
    enum entry_kind kind;
    struct family_spec spec;
    struct bounds bounds;
    struct labels labels; /* its own, without its producer's */
    /* Where those point. */
    double bound_values[DEFINITION_MAX_BOUNDS];
    struct buffer text;
};

static inline void definition_free(struct definition *definition) {
    buffer_free(&definition->text);
}
