/* A phase, lane, pause or step, as a context manager and a decorator. */
#include "span.h"

PyObject *span_new(PyObject *timer, uint32_t length) {
    struct span *self = PyObject_New(struct span, span_types[((struct timer *)timer)->kind]);
    if (!self)
        return NULL;
    self->timer = (struct timer *)Py_NewRef(timer);
    self->length = length;
    self->latest = NULL;
    return (PyObject *)self;
}

static void remove_entry(struct span *self, struct entry **link) {
    struct entry *entry = *link;
    *link = entry->earlier;
    if (entry != &self->first)
        PyMem_Free(entry);
}

/* Nothing can end it now, and it must not seem open for ever. */
void span_deallocate(struct span *self) {
    while (self->latest) {
        timer_drop(self->timer, &self->latest->stretch);
        remove_entry(self, &self->latest);
    }
    Py_DECREF((PyObject *)self->timer);
    free_instance(self, PyObject_Free);
}

PyObject *span_enter(struct span *self, uint64_t start_ns) {
    /* Finding the context is slow. An entry that begins alone needs none: it belongs to whoever owns no other. */
    const void *context = self->latest ? current_context() : NULL;
    struct entry *entry = self->latest ? PyMem_Malloc(sizeof *entry) : &self->first;
    if (!entry)
        return PyErr_NoMemory();
    entry->thread = PyThread_get_thread_ident();
    entry->context = context;
    entry->earlier = self->latest;
    self->latest = entry;
    timer_begin(self->timer, &entry->stretch, self->length, start_ns);
    return Py_NewRef((PyObject *)self);
}

/* This task's latest entry, or else this thread's, or else the oldest: a generator may be resumed anywhere. */
struct entry **span_find_entry(struct span *self) {
    struct entry **oldest = &self->latest;
    if (LIKELY(!self->latest || !self->latest->earlier))
        return oldest;
    unsigned long thread = PyThread_get_thread_ident();
    const void *context = current_context();
    struct entry **of_thread = NULL;
    for (struct entry **link = &self->latest; *link; link = &(*link)->earlier) {
        if ((*link)->thread == thread && ((*link)->context == context || !(*link)->context))
            return link;
        if ((*link)->thread == thread && !of_thread)
            of_thread = link;
        oldest = link;
    }
    return of_thread ? of_thread : oldest;
}

PyObject *span_leave(struct span *self, struct entry **link, uint64_t end_ns) {
    timer_end(self->timer, &(*link)->stretch, end_ns);
    remove_entry(self, link);
    Py_RETURN_NONE;
}

static PyObject *enter(struct span *self, PyObject *Py_UNUSED(none)) {
    return span_enter(self, infermeter_now(self->timer->m));
}

static PyObject *leave(struct span *self, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(count)) {
    struct entry **link = span_find_entry(self);
    if (!*link)
        Py_RETURN_NONE;
    return span_leave(self, link, infermeter_now(self->timer->m));
}

static PyObject *record(struct span *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"record", 1, {"start", "end"}};
    PyObject *given[2] = {0};
    uint64_t start_ns;
    uint64_t end_ns;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_time(self->timer->m, given[0], &start_ns) ||
        !read_time(self->timer->m, given[1], &end_ns) || !check_order(start_ns, end_ns))
        return NULL;
    timer_record(self->timer, self->length, start_ns, end_ns);
    return PyLong_FromUnsignedLongLong(end_ns);
}

static PyObject *fresh(struct span *self, PyObject *Py_UNUSED(none)) {
    return span_new((PyObject *)self->timer, self->length);
}

static PyObject *decorate(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O", (char *[]){"", NULL}, &function))
        return NULL;
    PyObject *decorators = PyImport_ImportModule("infermeter._decorators");
    PyObject *wrapper =
        decorators ? PyObject_CallMethod(decorators, "wrap", "ON", function, PyObject_GetAttrString(self, "_fresh"))
                   : NULL;
    Py_XDECREF(decorators);
    return wrapper;
}

static PyMethodDef METHODS[] = {
    METHOD("__enter__", enter, METH_NOARGS, NULL),
    METHOD("__exit__", leave, METH_FASTCALL, NULL),
    METHOD("_fresh", fresh, METH_NOARGS, NULL),
    METHOD("record", record, FAST_KEYWORDS,
           "record($self, /, start, end=None)\n--\n\nRecords a span that the caller has timed, and returns its end."),
    NO_PICKLING,
    {0},
};

static PyType_Slot SLOTS[] = {
    SLOT(tp_doc, "A stretch of time. It times a with block, or each call of a function that it decorates."),
    SLOT(tp_dealloc, span_deallocate),
    SLOT(tp_call, decorate),
    SLOT(tp_methods, METHODS),
    {0},
};

PyType_Spec SPAN_SPEC = {
    .name = TYPE_NAME("Span"),
    .basicsize = sizeof(struct span),
    .flags = MADE_BY_METER | Py_TPFLAGS_BASETYPE,
    .slots = SLOTS,
};
