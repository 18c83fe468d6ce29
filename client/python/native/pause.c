/* Something that holds up the whole engine: a Span that may begin in one place and end in another. */
#include "span.h"

static PyObject *begin(struct span *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    struct timer *timer = self->timer;
    uint64_t ns;
    if (!read_only_time("begin", timer->m, args, count, keywords, &ns))
        return NULL;
    /* They do not nest: one end too few would excuse every later stall. */
    timer_drop(timer, &timer->begun);
    timer_begin(timer, &timer->begun, 0, ns);
    Py_RETURN_NONE;
}

static PyObject *end(struct span *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    struct timer *timer = self->timer;
    uint64_t ns;
    if (!read_only_time("end", timer->m, args, count, keywords, &ns))
        return NULL;
    if (!timer_shows(timer, &timer->begun))
        Py_RETURN_NONE;
    if (!check_order(timer->begun.start_ns, ns))
        return NULL;
    timer_end(timer, &timer->begun, ns);
    Py_RETURN_NONE;
}

static PyMethodDef METHODS[] = {
    METHOD("begin", begin, FAST_KEYWORDS, "begin($self, /, at=None)\n--\n\nOpens the pause of this name."),
    METHOD("end", end, FAST_KEYWORDS, "end($self, /, at=None)\n--\n\nEnds what begin() opened, if anything."),
    {0},
};

static PyType_Slot SLOTS[] = {
    SLOT(tp_doc, "Something that holds up the whole engine, which is healthy for as long as it lasts."),
    SLOT(tp_dealloc, span_deallocate),
    SLOT(tp_methods, METHODS),
    {0},
};

PyType_Spec PAUSE_SPEC = {
    .name = TYPE_NAME("Pause"),
    .flags = MADE_BY_METER,
    .slots = SLOTS,
};
