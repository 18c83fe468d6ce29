/* What spans, steps and pauses share. */
#pragma once

#include "native.h"

#include <infermeter/step.h>

/* timer.c */

/* One stretch of a timer, from its begin to its end. */
struct stretch {
    uint64_t start_ns;
    uint64_t segment; /* the id of the one that it began in, or 0 if it began at level off */
    infermeter_step step;
    struct stretch *older;
    struct stretch *newer;
};

/* A meter's phase, lane or pause of one name, or its steps. */
struct timer {
    PyObject ob_base;
    infermeter *m;
    enum span_kind kind;
    uint64_t ref;
    struct stretch *newest; /* of those that are open */
    struct stretch begun;   /* by Pause.begin(), which any Pause of the name may end */
};

/* `length` is a step's sequence length. */
void timer_begin(struct timer *timer, struct stretch *stretch, uint32_t length, uint64_t start_ns);
void timer_end(struct timer *timer, struct stretch *stretch, uint64_t end_ns);
void timer_record(struct timer *timer, uint32_t length, uint64_t start_ns, uint64_t end_ns);

/* Closes a stretch without recording it. */
void timer_drop(struct timer *timer, struct stretch *stretch);

/* False for one that began at level off, or before a fork. */
bool timer_shows(const struct timer *timer, const struct stretch *stretch);

/* In strict mode, raises ValueError if the end is before the start. Returns whether to go on. */
bool check_order(uint64_t start_ns, uint64_t end_ns);

/* span.c */

struct entry {
    struct stretch stretch;
    unsigned long thread;
    const void *context; /* see current_context; NULL in one that began alone */
    struct entry *earlier;
};

/* A caller may keep one and enter it from several threads or tasks, or again before it has left. */
struct span {
    PyObject ob_base;
    struct timer *timer;
    uint32_t length;
    struct entry *latest;
    struct entry first; /* saves an allocation */
};

void span_deallocate(struct span *self);

PyObject *span_enter(struct span *self, uint64_t start_ns);

/* The link to the caller's entry, which holds NULL if the span is not open. */
struct entry **span_find_entry(struct span *self);

PyObject *span_leave(struct span *self, struct entry **link, uint64_t end_ns);
