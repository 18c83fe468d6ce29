/* A phase, lane or step, as a context manager and a decorator. */
#include "native.h"

#include <infermeter/step.h>

struct entry {
    unsigned long thread;
    uint64_t start_ns;
};

/* A caller may keep one and enter it from several threads, or again before it has left. */
struct span {
    PyObject ob_base;
    infermeter *m;
    enum span_kind kind;
    uint64_t subject;
    struct entry *entries; /* points to `only` until there are two at once */
    struct entry only;
    size_t entry_count;
    size_t entry_room;
};

PyObject *span_new(infermeter *m, enum span_kind kind, uint64_t subject) {
    struct span *self = PyObject_New(struct span, &SpanType);
    if (self)
        *self = (struct span){self->ob_base, m, kind, subject, &self->only, {0, 0}, 0, 1};
    return (PyObject *)self;
}

static void free_entries(struct span *self) {
    if (self->entries != &self->only)
        PyMem_Free(self->entries);
}

static void deallocate(struct span *self) {
    free_entries(self);
    PyObject_Free(self);
}

static void record_times(struct span *self, uint64_t start_ns, uint64_t end_ns) {
    infermeter_step step;
    switch (self->kind) {
    case SPAN_PHASE:
        infermeter_phase_span(self->m, (infermeter_phase_id){self->subject}, start_ns, end_ns);
        break;
    case SPAN_LANE:
        infermeter_lane_span(self->m, (infermeter_lane_id){self->subject}, start_ns, end_ns);
        break;
    case SPAN_STEP:
        infermeter_step_begin(self->m, &step, (uint32_t)self->subject, start_ns);
        infermeter_step_end(self->m, &step, end_ns);
    }
}

static PyObject *enter(struct span *self, PyObject *Py_UNUSED(none)) {
    if (self->entry_count == self->entry_room) {
        struct entry *more = PyMem_Calloc(self->entry_room * 2, sizeof *more);
        if (!more)
            return PyErr_NoMemory();
        memcpy(more, self->entries, self->entry_count * sizeof *more);
        free_entries(self);
        self->entries = more;
        self->entry_room *= 2;
    }
    self->entries[self->entry_count++] = (struct entry){PyThread_get_thread_ident(), infermeter_now(self->m)};
    return Py_NewRef(self);
}

/* Takes this thread's latest entry, or else anyone's: a generator may be resumed on another thread. */
static uint64_t take_start(struct span *self) {
    unsigned long thread = PyThread_get_thread_ident();
    size_t at = --self->entry_count;
    while (at && self->entries[at].thread != thread)
        at--;
    uint64_t start_ns = self->entries[at].start_ns;
    for (; at < self->entry_count; at++)
        self->entries[at] = self->entries[at + 1];
    return start_ns;
}

static PyObject *leave(struct span *self, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(count)) {
    uint64_t end_ns = infermeter_now(self->m);
    uint64_t start_ns = self->entry_count ? take_start(self) : 0;
    /* One that began at level off is no mistake. A step must still be told of the level, for its gaps. */
    if (start_ns || !end_ns)
        record_times(self, start_ns, end_ns);
    Py_RETURN_NONE;
}

static PyObject *record(struct span *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"record", 1, {"start", "end"}};
    PyObject *given[2] = {0};
    uint64_t start_ns;
    uint64_t end_ns;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_time(self->m, given[0], &start_ns) ||
        !read_time(self->m, given[1], &end_ns) ||
        !check_value(!end_ns || start_ns <= end_ns, "The end is before the start."))
        return NULL;
    record_times(self, start_ns, end_ns);
    return PyLong_FromUnsignedLongLong(end_ns);
}

static PyObject *fresh(struct span *self, PyObject *Py_UNUSED(none)) {
    return span_new(self->m, self->kind, self->subject);
}

static PyObject *decorate(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O", (char *[]){"", NULL}, &function))
        return NULL;
    PyObject *scopes = PyImport_ImportModule("infermeter._scopes");
    PyObject *wrapper =
        scopes ? PyObject_CallMethod(scopes, "wrap", "ON", function, PyObject_GetAttrString(self, "_fresh")) : NULL;
    Py_XDECREF(scopes);
    return wrapper;
}

static PyMethodDef METHODS[] = {
    METHOD("__enter__", enter, METH_NOARGS, NULL),
    METHOD("__exit__", leave, METH_FASTCALL, NULL),
    METHOD("_fresh", fresh, METH_NOARGS, NULL),
    METHOD("record", record, FAST_KEYWORDS,
           "record($self, /, start, end=None)\n--\n\nRecords a span that the caller has timed, and returns its end."),
    {0},
};

PyTypeObject SpanType = {
    STATIC_TYPE("Span"),
    .tp_doc = "A phase, lane or step. It times a with block, or each call of a function that it decorates.",
    .tp_basicsize = sizeof(struct span),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)deallocate,
    .tp_call = decorate,
    .tp_methods = METHODS,
};
