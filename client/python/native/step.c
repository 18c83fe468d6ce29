/* A step of the scheduler: a Span that has a batch. */
#include "span.h"

/* Returns NULL, with an exception in strict mode, if the step is not open. */
static struct entry **find_open(struct span *self) {
    struct entry **link = span_find_entry(self);
    if (*link)
        return link;
    struct imshm_header *header = imcore_active(self->timer->m);
    if (check_value(false, "The step is not open.") && header)
        IMCORE_TALLY(header, IMSHM_INVALID_ORDER, 1);
    return NULL;
}

static PyObject *begin(struct span *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    uint64_t ns;
    return read_only_time("begin", self->timer->m, args, count, keywords, &ns) ? span_enter(self, ns) : NULL;
}

static PyObject *end(struct span *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    uint64_t ns;
    if (!read_only_time("end", self->timer->m, args, count, keywords, &ns))
        return NULL;
    struct entry **link = find_open(self);
    if (!link)
        return strict ? NULL : hand_over(Py_None);
    return check_order((*link)->stretch.start_ns, ns) ? span_leave(self, link, ns) : NULL;
}

static PyObject *batch(struct span *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"batch",
                                               0,
                                               {"prefill_tokens", "prefill_requests", "decode_requests", "draft_tokens",
                                                "context_tokens", "prefill_context_tokens"}};
    PyObject *given[6] = {0};
    infermeter_batch b = {0};
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_count(given[0], &b.prefill_tokens) ||
        !read_count(given[1], &b.prefill_requests) || !read_count(given[2], &b.decode_requests) ||
        !read_count(given[3], &b.draft_tokens) || !read_long_count(given[4], &b.context_tokens) ||
        !read_long_count(given[5], &b.prefill_context_tokens))
        return NULL;
    struct entry **link = find_open(self);
    if (!link)
        return strict ? NULL : hand_over(Py_None);
    infermeter_step_batch(self->timer->m, &(*link)->stretch.step, &b);
    Py_RETURN_NONE;
}

static PyMethodDef METHODS[] = {
    METHOD("begin", begin, FAST_KEYWORDS, "begin($self, /, at=None)\n--\n\nOpens the step, and returns it."),
    METHOD("end", end, FAST_KEYWORDS, "end($self, /, at=None)\n--\n\nEnds the step that begin() opened."),
    METHOD("batch", batch, FAST_KEYWORDS,
           "batch($self, /, prefill_tokens=0, prefill_requests=0, decode_requests=0, draft_tokens=0, context_tokens=0, "
           "prefill_context_tokens=0)\n--\n\nWhat the step works on. Call it once, while the step is open."),
    {0},
};

static PyType_Slot SLOTS[] = {
    SLOT(tp_doc, "One step of the scheduler."),
    SLOT(tp_dealloc, span_deallocate),
    SLOT(tp_methods, METHODS),
    {0},
};

PyType_Spec STEP_SPEC = {
    .name = TYPE_NAME("Step"),
    .flags = MADE_BY_METER,
    .slots = SLOTS,
};
