/* One request's life, as a context manager. */
#include "native.h"

struct request {
    PyObject ob_base;
    infermeter *m;
    bool ended;
    infermeter_request state;
};

PyObject *request_new(infermeter *m, uint32_t prompt_tokens, uint64_t begin_ns) {
    struct request *self = PyObject_New(struct request, &RequestType);
    if (!self)
        return NULL;
    self->m = m;
    self->ended = false;
    infermeter_request_begin(m, &self->state, prompt_tokens, begin_ns);
    return (PyObject *)self;
}

/* An unknown name is passed on as an unknown number, which the client counts as an error. */
bool read_outcome(PyObject *object, infermeter_outcome *outcome) {
    static const char *const NAMES[] = {"completed", "length", "cancelled", "timeout", "error"};
    unsigned found = INFERMETER_COMPLETED;
    if (object && !PyUnicode_Check(object)) {
        PyErr_Format(PyExc_TypeError, "an outcome must be a str, not %s", Py_TYPE(object)->tp_name);
        return false;
    }
    while (object && found <= INFERMETER_ERROR && PyUnicode_CompareWithASCIIString(object, NAMES[found]))
        found++;
    *outcome = (infermeter_outcome)found;
    return check_value(found <= INFERMETER_ERROR, "An outcome must be completed, length, cancelled, timeout or error.");
}

static bool check_not_ended(struct request *self) {
    return check_value(!self->ended, "The request has ended.");
}

static PyObject *scheduled(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"scheduled", 0, {"at"}};
    PyObject *at = NULL;
    uint64_t ns;
    if (!unpack(&SIGNATURE, args, count, keywords, &at) || !read_time(self->m, at, &ns) || !check_not_ended(self))
        return NULL;
    infermeter_request_scheduled(self->m, &self->state, ns);
    Py_RETURN_NONE;
}

static PyObject *output(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"output", 0, {"tokens", "at"}};
    PyObject *given[2] = {0};
    uint32_t tokens = 1;
    uint64_t ns;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_count(given[0], &tokens) ||
        !read_time(self->m, given[1], &ns) || !check_not_ended(self))
        return NULL;
    infermeter_request_output(self->m, &self->state, tokens, ns);
    Py_RETURN_NONE;
}

static PyObject *finish(struct request *self, infermeter_outcome outcome, uint64_t ns) {
    self->ended = true;
    infermeter_request_end(self->m, &self->state, outcome, ns);
    Py_RETURN_NONE;
}

static PyObject *end(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"end", 0, {"outcome", "at"}};
    PyObject *given[2] = {0};
    infermeter_outcome outcome;
    uint64_t ns;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_outcome(given[0], &outcome) ||
        !read_time(self->m, given[1], &ns) || !check_not_ended(self))
        return NULL;
    return finish(self, outcome, ns);
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(none)) {
    return Py_NewRef(self);
}

static PyObject *leave(struct request *self, PyObject *const *args, Py_ssize_t count) {
    infermeter_outcome outcome = INFERMETER_COMPLETED;
    if (self->ended)
        Py_RETURN_NONE;
    if (count && args[0] != Py_None) {
        PyObject *scopes = PyImport_ImportModule("infermeter._scopes");
        PyObject *name = scopes ? PyObject_CallMethod(scopes, "outcome_of", "(O)", args[0]) : NULL;
        /* This can fail while the interpreter shuts down. The caller's own exception matters more. */
        if (!name || !read_outcome(name, &outcome)) {
            PyErr_Clear();
            outcome = INFERMETER_ERROR;
        }
        Py_XDECREF(name);
        Py_XDECREF(scopes);
    }
    return finish(self, outcome, infermeter_now(self->m));
}

static PyMethodDef METHODS[] = {
    METHOD("scheduled", scheduled, FAST_KEYWORDS,
           "scheduled($self, /, at=None)\n--\n\nThe request has left the queue. Only the first call counts."),
    METHOD("output", output, FAST_KEYWORDS,
           "output($self, /, tokens=1, at=None)\n--\n\nThe request has produced these tokens at once."),
    METHOD("end", end, FAST_KEYWORDS, "end($self, /, outcome='completed', at=None)\n--\n\nEnds the request."),
    METHOD("__enter__", enter, METH_NOARGS, NULL),
    METHOD("__exit__", leave, METH_FASTCALL, NULL),
    {0},
};

PyTypeObject RequestType = {
    STATIC_TYPE("Request"),
    .tp_doc = "A request in progress. Leaving its with block ends it, with the outcome that an exception implies.",
    .tp_basicsize = sizeof(struct request),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = METHODS,
};
