/* One request's life, as a context manager. */
#include "native.h"

#include <infermeter/request.h>

/* The client's own state cannot say this for a request that began at level off. */
enum stage { STAGE_OPEN, STAGE_SENT, STAGE_ENDED };

struct request {
    PyObject ob_base;
    infermeter *m;
    enum stage stage;
    infermeter_request state;
};

/* Each is bytes, or NULL if it was not given. */
struct names {
    PyObject *id;
    PyObject *traceparent;
};

static bool read_name(PyObject *object, PyObject **name) {
    if (!object || object == Py_None)
        return true;
    *name = read_text(object);
    return *name != NULL;
}

/* `given` is the id, then the traceparent. If this succeeds, call give_names. */
static bool read_names(PyObject *const *given, struct names *names) {
    *names = (struct names){0};
    bool good = read_name(given[0], &names->id) && read_name(given[1], &names->traceparent);
    if (!good)
        Py_XDECREF(names->id);
    return good;
}

/* Releases the names, even with no request to give them to. */
static void give_names(struct request *self, struct names *names) {
    if (self && (names->id || names->traceparent))
        infermeter_request_identify(self->m, &self->state, names->id ? PyBytes_AsString(names->id) : NULL,
                                    names->traceparent ? PyBytes_AsString(names->traceparent) : NULL);
    Py_XDECREF(names->id);
    Py_XDECREF(names->traceparent);
}

static struct request *request_new(infermeter *m) {
    struct request *self = PyObject_New(struct request, request_type);
    if (!self)
        return NULL;
    self->m = m;
    self->stage = STAGE_OPEN;
    return self;
}

PyObject *meter_request(struct meter *meter, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"request", 0, {"prompt_tokens", "at", "id", "traceparent"}};
    PyObject *given[4] = {0};
    uint32_t prompt_tokens = 0;
    uint64_t ns;
    struct names names;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_count(given[0], &prompt_tokens) ||
        !read_time(meter->m, given[1], &ns) || !read_names(&given[2], &names))
        return NULL;
    struct request *self = request_new(meter->m);
    if (self)
        infermeter_request_begin(self->m, &self->state, prompt_tokens, ns);
    give_names(self, &names);
    return (PyObject *)self;
}

/* A wrong length always raises: it is a fault of the program's transport, and not of one value. */
static bool read_sent(PyObject *object, infermeter_request *sent) {
    /* The view comes first because bytes() would take a list of numbers too. */
    PyObject *view = PyMemoryView_FromObject(object);
    PyObject *bytes = view ? PyBytes_FromObject(view) : NULL;
    Py_XDECREF(view);
    if (!bytes)
        return false;
    bool fits = PyBytes_Size(bytes) == sizeof *sent;
    if (fits)
        memcpy(sent, PyBytes_AsString(bytes), sizeof *sent);
    else
        PyErr_Format(PyExc_ValueError, "receive() takes the %zu bytes that Request.send() returns, not %zd",
                     sizeof *sent, PyBytes_Size(bytes));
    Py_DECREF(bytes);
    return fits && check_value(sent->state == IMCORE_SENT || sent->state == IMCORE_UNTRACKED,
                               "The bytes are not those of a request that was sent.");
}

PyObject *meter_receive(struct meter *meter, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"receive", 1, {"sent", "at", "id", "traceparent"}};
    PyObject *given[4] = {0};
    infermeter_request sent;
    uint64_t ns;
    struct names names;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_sent(given[0], &sent) ||
        !read_time(meter->m, given[1], &ns) || !read_names(&given[2], &names))
        return NULL;
    struct request *self = request_new(meter->m);
    if (self) {
        self->state = sent;
        infermeter_request_receive(self->m, &self->state, ns);
        /* Wrong bytes are one mistake, and not one more at each later call. */
        if (sent.state != IMCORE_SENT)
            self->state.state = IMCORE_UNTRACKED;
    }
    give_names(self, &names);
    return (PyObject *)self;
}

/* An unknown name is passed on as an unknown number, which the client counts as an error. */
bool read_outcome(PyObject *object, infermeter_outcome *outcome) {
    static const char *const NAMES[] = {"completed", "length", "cancelled", "timeout", "error"};
    unsigned found = INFERMETER_COMPLETED;
    if (object && !PyUnicode_Check(object)) {
        raise_wrong_type("an outcome must be a str", object);
        return false;
    }
    while (object && found <= INFERMETER_ERROR && PyUnicode_CompareWithASCIIString(object, NAMES[found]))
        found++;
    *outcome = (infermeter_outcome)found;
    return check_value(found <= INFERMETER_ERROR, "An outcome must be completed, length, cancelled, timeout or error.");
}

static bool check_open(struct request *self) {
    return check_value(self->stage == STAGE_OPEN,
                       self->stage == STAGE_SENT ? "The request was sent." : "The request has ended.");
}

static PyObject *identify(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"identify", 0, {"id", "traceparent"}};
    PyObject *given[2] = {0};
    struct names names;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !check_open(self) || !read_names(given, &names))
        return NULL;
    give_names(self, &names);
    Py_RETURN_NONE;
}

static PyObject *prompt(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"prompt", 1, {"tokens", "cached"}};
    PyObject *given[2] = {0};
    uint32_t tokens = 0;
    uint32_t cached = 0;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_count(given[0], &tokens) ||
        !read_count(given[1], &cached) || !check_open(self) ||
        !check_value(cached <= tokens, "More tokens were cached than the prompt has."))
        return NULL;
    infermeter_request_prompt(self->m, &self->state, tokens, cached);
    Py_RETURN_NONE;
}

static PyObject *scheduled(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    uint64_t ns;
    if (!read_only_time("scheduled", self->m, args, count, keywords, &ns) || !check_open(self))
        return NULL;
    infermeter_request_scheduled(self->m, &self->state, ns);
    Py_RETURN_NONE;
}

/* Otherwise the client keeps too little of its past to tell a mistake. */
static bool is_tracked(struct request *self) {
    return infermeter_enabled(self->m) && self->state.state == self->m->process.id;
}

static PyObject *preempted(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    const struct imcore_request_notes *notes = IMCORE_NOTES(&self->state);
    uint64_t ns;
    if (!read_only_time("preempted", self->m, args, count, keywords, &ns) || !check_open(self))
        return NULL;
    bool is_waiting = is_tracked(self) && notes->is_preempted && self->state.last_ns <= notes->since_ns;
    if (!check_value(!is_waiting, "The request is already preempted."))
        return NULL;
    infermeter_request_preempted(self->m, &self->state, ns);
    Py_RETURN_NONE;
}

static PyObject *resumed(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    uint64_t ns;
    if (!read_only_time("resumed", self->m, args, count, keywords, &ns) || !check_open(self) ||
        !check_value(!is_tracked(self) || IMCORE_NOTES(&self->state)->is_preempted, "The request is not preempted."))
        return NULL;
    infermeter_request_resumed(self->m, &self->state, ns);
    Py_RETURN_NONE;
}

static __attribute__((noinline)) PyObject *any_output(struct request *self, PyObject *const *args, Py_ssize_t count,
                                                      PyObject *keywords) {
    static const struct signature SIGNATURE = {"output", 0, {"tokens", "at"}};
    PyObject *given[2] = {0};
    uint32_t tokens = 1;
    uint64_t ns;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_count(given[0], &tokens) ||
        !read_time(self->m, given[1], &ns) || !check_open(self))
        return NULL;
    infermeter_request_output(self->m, &self->state, tokens, ns);
    Py_RETURN_NONE;
}

/* An engine calls output(tokens, at) for each request in each step, so two good ints go the short way. */
static PyObject *output(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    if (!LIKELY(count == 2 && !keywords && PyLong_CheckExact(args[0]) && PyLong_CheckExact(args[1])))
        return any_output(self, args, count, keywords);
    Py_ssize_t tokens = PyLong_AsSsize_t(args[0]);
    Py_ssize_t ns = PyLong_AsSsize_t(args[1]);
    if (!LIKELY((size_t)tokens <= IMSHM_MAX_COUNT && ns >= 0 && self->stage == STAGE_OPEN)) {
        PyErr_Clear(); /* an overflow, which the long way reports in its own words */
        return any_output(self, args, 2, NULL);
    }
    infermeter_request_output(self->m, &self->state, (uint32_t)tokens, (uint64_t)ns);
    Py_RETURN_NONE;
}

infermeter_request *request_open_state(PyObject *object, infermeter **m) {
    if (!LIKELY(Py_TYPE(object) == request_type)) {
        raise_wrong_type("expected a Request", object);
        return NULL;
    }
    struct request *self = (struct request *)object;
    *m = self->m;
    return LIKELY(self->stage == STAGE_OPEN) || check_open(self) ? &self->state : NULL;
}

static PyObject *send_on(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    uint64_t ns;
    if (!read_only_time("send", self->m, args, count, keywords, &ns) || !check_open(self))
        return NULL;
    if (self->stage == STAGE_OPEN)
        self->stage = STAGE_SENT;
    infermeter_request_send(self->m, &self->state, ns);
    return PyBytes_FromStringAndSize((const char *)&self->state, sizeof self->state);
}

static PyObject *take_back(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    uint64_t ns;
    if (!read_only_time("take_back", self->m, args, count, keywords, &ns) ||
        !check_value(self->stage == STAGE_SENT, "The request was not sent."))
        return NULL;
    if (self->stage == STAGE_SENT)
        self->stage = STAGE_OPEN;
    infermeter_request_receive(self->m, &self->state, ns);
    Py_RETURN_NONE;
}

/* One that was sent stays so, as it does in the client: it may yet be taken back. */
static void note_end(struct request *self) {
    if (self->stage == STAGE_OPEN)
        self->stage = STAGE_ENDED;
}

static PyObject *refuse(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    uint64_t ns;
    if (!read_only_time("refuse", self->m, args, count, keywords, &ns) || !check_open(self))
        return NULL;
    note_end(self);
    infermeter_request_refuse(self->m, &self->state, ns);
    Py_RETURN_NONE;
}

static PyObject *finish(struct request *self, infermeter_outcome outcome, uint64_t ns) {
    note_end(self);
    infermeter_request_end(self->m, &self->state, outcome, ns);
    Py_RETURN_NONE;
}

static PyObject *end(struct request *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"end", 0, {"outcome", "at"}};
    PyObject *given[2] = {0};
    infermeter_outcome outcome;
    uint64_t ns;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_outcome(given[0], &outcome) ||
        !read_time(self->m, given[1], &ns) || !check_open(self))
        return NULL;
    return finish(self, outcome, ns);
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(none)) {
    return Py_NewRef(self);
}

static PyObject *leave(struct request *self, PyObject *const *args, Py_ssize_t count) {
    infermeter_outcome outcome = INFERMETER_COMPLETED;
    if (self->stage != STAGE_OPEN)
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

/* Nothing can end it now. But a copy that came through a fork is the parent's to end, and one that goes
 * down with its process was abandoned. */
static void deallocate(struct request *self) {
    bool is_open_here = self->stage == STAGE_OPEN && self->m && self->state.state == self->m->process.id;
    if (is_open_here && !process_is_ending())
        infermeter_request_end(self->m, &self->state, INFERMETER_CANCELLED, infermeter_now(self->m));
    free_instance(self, PyObject_Free);
}

static PyMethodDef METHODS[] = {
    METHOD("identify", identify, FAST_KEYWORDS,
           "identify($self, /, id=None, traceparent=None)\n--\n\nNames the request. None leaves a name as it was."),
    METHOD("prompt", prompt, FAST_KEYWORDS,
           "prompt($self, /, tokens, cached=0)\n--\n\nThe prompt's size, and how much of it a cache held."),
    METHOD("scheduled", scheduled, FAST_KEYWORDS,
           "scheduled($self, /, at=None)\n--\n\nThe request has left the queue. Only the first call counts."),
    METHOD("output", output, FAST_KEYWORDS,
           "output($self, /, tokens=1, at=None)\n--\n\nThe request has produced these tokens at once."),
    METHOD("preempted", preempted, FAST_KEYWORDS, "preempted($self, /, at=None)\n--\n\nThe request is set aside."),
    METHOD("resumed", resumed, FAST_KEYWORDS, "resumed($self, /, at=None)\n--\n\nIts preemption is over."),
    METHOD("send", send_on, FAST_KEYWORDS,
           "send($self, /, at=None)\n--\n\nThe request leaves this process. Returns the bytes for Meter.receive()."),
    METHOD("take_back", take_back, FAST_KEYWORDS,
           "take_back($self, /, at=None)\n--\n\nGoes on with a request whose send failed. Identify it again."),
    METHOD("refuse", refuse, FAST_KEYWORDS,
           "refuse($self, /, at=None)\n--\n\nEnds the request as its client's mistake."),
    METHOD("end", end, FAST_KEYWORDS, "end($self, /, outcome='completed', at=None)\n--\n\nEnds the request."),
    METHOD("__enter__", enter, METH_NOARGS, NULL),
    METHOD("__exit__", leave, METH_FASTCALL, NULL),
    NO_PICKLING,
    {0},
};

static PyType_Slot SLOTS[] = {
    SLOT(tp_doc, "A request in progress. Leaving its with block ends it, with the outcome that an exception implies."),
    SLOT(tp_dealloc, deallocate),
    SLOT(tp_methods, METHODS),
    {0},
};

PyType_Spec REQUEST_SPEC = {
    .name = TYPE_NAME("Request"),
    .basicsize = sizeof(struct request),
    .flags = MADE_BY_METER,
    .slots = SLOTS,
};
