/* A model's handle: the base of infermeter.Meter. */
#include "native.h"

#include <infermeter/host.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>

static PyObject *create(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    struct meter *self = (struct meter *)PyType_GenericAlloc(type, 0);
    for (int i = 0; self && i <= KNOWN_OUTCOMES; i++) {
        self->known[i] = PyDict_New();
        if (!self->known[i])
            Py_CLEAR(self);
    }
    if (self)
        self->steps = timer_new(NULL, SPAN_STEP, 0);
    if (self && !self->steps)
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* The handle stays open: spans and requests may outlive this object. */
static void deallocate(struct meter *self) {
    for (int i = 0; i <= KNOWN_OUTCOMES; i++)
        Py_XDECREF(self->known[i]);
    Py_XDECREF(self->steps);
    free_subclass_instance(self);
}

static PyObject *open_handle(struct meter *self, PyObject *args) {
    const char *model;
    const char *labels[LABEL_TEXTS + 1] = {0};
    PyObject *texts;
    if (!PyArg_ParseTuple(args, "yO!", &model, &PyList_Type, &texts) || !read_labels(texts, labels))
        return NULL;
    gpu_before_closing(self->m);
    infermeter_close(self->m);
    self->m = handle_open(model, labels);
    self->is_rank = false;
    for (int i = 0; i <= KNOWN_OUTCOMES; i++)
        PyDict_Clear(self->known[i]);
    PyObject *steps = timer_new(self->m, SPAN_STEP, 0);
    if (!steps)
        return NULL;
    replace_reference(&self->steps, steps);
    Py_RETURN_NONE;
}

static PyObject *close_handle(struct meter *self, PyObject *Py_UNUSED(none)) {
    gpu_before_closing(self->m);
    infermeter_close(self->m);
    Py_RETURN_NONE;
}

static PyObject *describe(struct meter *self, PyObject *Py_UNUSED(none)) {
    return describe_handle(self->m);
}

static PyObject *now(struct meter *self, PyObject *Py_UNUSED(none)) {
    return PyLong_FromUnsignedLongLong(infermeter_now(self->m));
}

static PyObject *enabled(struct meter *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(infermeter_enabled(self->m));
}

static PyObject *named_span(struct meter *self, enum span_kind kind, PyObject *name) {
    if (!LIKELY(PyUnicode_CheckExact(name)) && !PyUnicode_Check(name))
        return raise_wrong_type("a name must be a str", name);
    PyObject *timer = look_up(self, kind, name);
    PyObject *span = timer ? span_new(timer, 0) : NULL;
    Py_XDECREF(timer);
    return span;
}

static PyObject *phase(struct meter *self, PyObject *name) {
    return named_span(self, SPAN_PHASE, name);
}

static PyObject *lane(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"lane", 1, {"name", "stream"}};
    PyObject *given[2] = {0};
    if (!unpack(&SIGNATURE, args, count, keywords, given))
        return NULL;
    if (given[1] && given[1] != Py_None)
        return PyObject_CallMethod((PyObject *)self, "_gpu_lane", "OO", given[0], given[1]);
    return named_span(self, SPAN_LANE, given[0]);
}

static PyObject *named_pause(struct meter *self, PyObject *name) {
    return named_span(self, SPAN_PAUSE, name);
}

static PyObject *sample_cpu_wait(struct meter *self, PyObject *Py_UNUSED(none)) {
    infermeter_sample_cpu_wait(self->m);
    Py_RETURN_NONE;
}

static PyObject *skip_health(struct meter *self, PyObject *reason) {
    PyObject *text = read_text(reason);
    if (!text)
        return NULL;
    infermeter_skip_health(self->m, PyBytes_AsString(text));
    Py_DECREF(text);
    Py_RETURN_NONE;
}

/* For the methods whose arguments are all counts. */
static bool read_counts(const struct signature *signature, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                        uint32_t *counts) {
    PyObject *given[sizeof signature->names / sizeof *signature->names] = {0};
    bool good = unpack(signature, args, count, keywords, given);
    for (size_t i = 0; good && signature->names[i]; i++)
        good = read_count(given[i], &counts[i]);
    return good;
}

static PyObject *step(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"step", 0, {"sequence_length"}};
    uint32_t length = 0;
    return read_counts(&SIGNATURE, args, count, keywords, &length) ? span_new(self->steps, length) : NULL;
}

static PyObject *tokens(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"tokens", 1, {"count"}};
    uint32_t generated = 0;
    if (!read_counts(&SIGNATURE, args, count, keywords, &generated))
        return NULL;
    infermeter_tokens(self->m, generated);
    Py_RETURN_NONE;
}

static PyObject *nan_outputs(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"nan_outputs", 1, {"count"}};
    uint32_t outputs = 0;
    if (!read_counts(&SIGNATURE, args, count, keywords, &outputs))
        return NULL;
    infermeter_nan_outputs(self->m, outputs);
    Py_RETURN_NONE;
}

static PyObject *prefix_lookup(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"prefix_lookup", 2, {"queried", "hit"}};
    uint32_t n[2] = {0};
    if (!read_counts(&SIGNATURE, args, count, keywords, n) ||
        !check_value(n[1] <= n[0], "More tokens hit than were queried."))
        return NULL;
    infermeter_prefix_lookup(self->m, n[0], n[1]);
    Py_RETURN_NONE;
}

static PyObject *spec_verify(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"spec_verify", 2, {"drafted", "accepted"}};
    uint32_t n[2] = {0};
    if (!read_counts(&SIGNATURE, args, count, keywords, n) || !check_verify(n[0], n[1]))
        return NULL;
    infermeter_spec_verify(self->m, n[0], n[1]);
    Py_RETURN_NONE;
}

static PyObject *spec_outcome(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"spec_outcome", 2, {"mode", "outcome"}};
    PyObject *given[2] = {0};
    PyObject *key = unpack(&SIGNATURE, args, count, keywords, given) ? PyTuple_Pack(2, given[0], given[1]) : NULL;
    PyObject *ref = key ? look_up(self, KNOWN_OUTCOMES, key) : NULL;
    Py_XDECREF(key);
    if (!ref)
        return NULL;
    infermeter_add(self->m, (infermeter_counter_id){PyLong_AsUnsignedLongLongMask(ref)}, 1);
    Py_DECREF(ref);
    Py_RETURN_NONE;
}

static PyObject *spec_confidence(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"spec_confidence", 2, {"logprobs", "accepted"}};
    PyObject *given[2] = {0};
    uint32_t accepted = 0;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_count(given[1], &accepted))
        return NULL;
    PyObject *numbers = PySequence_Tuple(given[0]);
    if (!numbers)
        return NULL;
    uint32_t drafted = (uint32_t)Py_MIN(Py_SIZE(numbers), IMSHM_MAX_DRAFTS + 1);
    float *logprobs = PyMem_Malloc(drafted * sizeof *logprobs);
    if (!logprobs)
        PyErr_NoMemory();
    bool good = logprobs && check_verify(drafted, accepted);
    for (uint32_t i = 0; good && i < drafted; i++) {
        double logprob = 0;
        good = read_number(PyTuple_GetItem(numbers, i), &logprob) &&
               check_value(logprob <= 0, "A log-probability must be 0 or less.");
        logprobs[i] = (float)logprob;
    }
    Py_DECREF(numbers);
    if (good)
        infermeter_spec_confidence(self->m, logprobs, drafted, accepted);
    PyMem_Free(logprobs);
    return good ? hand_over(Py_None) : NULL;
}

static PyObject *publish(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"publish",
                                               0,
                                               {"waiting", "running", "prefilling", "swapped", "kv_blocks_free",
                                                "kv_blocks_total", "ssm_slots_used", "ssm_slots_total",
                                                "kv_block_tokens"}};
    uint32_t n[9] = {0};
    uint32_t all = 0;
    if (!read_counts(&SIGNATURE, args, count, keywords, n))
        return NULL;
    for (int i = 0; i < 9; i++)
        all |= n[i];
    infermeter_scheduler_state s = {n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8], {0}};
    if (!check_value((!s.kv_blocks_total || s.kv_blocks_free <= s.kv_blocks_total) &&
                         (!s.ssm_slots_total || s.ssm_slots_used <= s.ssm_slots_total),
                     "Free blocks or used slots are above their total."))
        return NULL;
    /* The client would take a negative total for a very large one. */
    if (all > IMSHM_MAX_COUNT)
        s.waiting = UINT32_MAX;
    infermeter_publish(self->m, &s);
    Py_RETURN_NONE;
}

/* A milestone that is absent or None was not reached. */
static bool read_milestone(PyObject *object, uint64_t *ns) {
    return read_time(NULL, object, ns);
}

static PyObject *request_finished(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {
        "request_finished",
        3,
        {"prompt_tokens", "output_tokens", "begin", "scheduled", "first_output", "last_output", "end", "outcome"}};
    PyObject *given[8] = {0};
    infermeter_request_timings t = {0};
    infermeter_outcome outcome;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_count(given[0], &t.prompt_tokens) ||
        !read_count(given[1], &t.output_tokens) || !read_milestone(given[2], &t.begin_ns) ||
        !read_milestone(given[3], &t.scheduled_ns) || !read_milestone(given[4], &t.first_output_ns) ||
        !read_milestone(given[5], &t.last_output_ns) || !read_time(self->m, given[6], &t.end_ns) ||
        !read_outcome(given[7], &outcome))
        return NULL;
    infermeter_request_finished(self->m, &t, outcome);
    Py_RETURN_NONE;
}

static PyMethodDef METHODS[] = {
    METHOD("_open", open_handle, METH_VARARGS, NULL),
    METHOD("_describe", describe, METH_NOARGS, NULL),
    METHOD("_note_vllm_forwarder", meter_note_vllm_forwarder, METH_NOARGS, NULL),
    METHOD("_open_gpu_timer", meter_open_gpu_timer, METH_NOARGS, NULL),
    METHOD("_count_untimed", meter_count_untimed, METH_NOARGS, NULL),
    METHOD("_close", close_handle, METH_NOARGS, NULL),
    METHOD("now", now, METH_NOARGS, "now($self, /)\n--\n\ntime.monotonic_ns(), or 0 at level off."),
    METHOD("phase", phase, METH_O, "phase($self, name, /)\n--\n\nA named stretch of host time."),
    METHOD(
        "lane", lane, FAST_KEYWORDS,
        "lane($self, /, name, stream=None)\n--\n\nA named kind of work on the GPU. With a stream, the GPU times it."),
    METHOD("pause", named_pause, METH_O, "pause($self, name, /)\n--\n\nA named hold-up of the whole engine."),
    METHOD("sample_cpu_wait", sample_cpu_wait, METH_NOARGS,
           "sample_cpu_wait($self, /)\n--\n\nThis thread's wait for a CPU since its last call. It makes system calls."),
    METHOD("skip_health", skip_health, METH_O,
           "skip_health($self, reason, /)\n--\n\nThe engine is never to be judged stalled or starved."),
    METHOD("join", meter_join, FAST_KEYWORDS,
           "join($self, /, group, rank, ranks, stage=0)\n--\n\nJoins processes that step together, as a rank."),
    METHOD("join_front_end", meter_join_front_end, METH_O,
           "join_front_end($self, group, /)\n--\n\nJoins a group as a process that is no rank."),
    METHOD("join_scheduler", meter_join_scheduler, METH_O,
           "join_scheduler($self, group, /)\n--\n\nJoins a group as a front end whose steps are the engine's."),
    METHOD("arrive", meter_arrive, FAST_KEYWORDS,
           "arrive($self, /, round, at=None)\n--\n\nThis rank has done its part of the round, and waits for the rest."),
    METHOD(
        "use_gpu", meter_use_gpu, METH_VARARGS,
        "use_gpu($self, uuid=None, /)\n--\n\nNames a GPU whose energy the requests share: by default, this thread's."),
    METHOD("step", step, FAST_KEYWORDS, "step($self, /, sequence_length=0)\n--\n\nOne step of the scheduler."),
    METHOD("tokens", tokens, FAST_KEYWORDS,
           "tokens($self, /, count)\n--\n\nCounts generated tokens that no Request.output() has counted."),
    METHOD("nan_outputs", nan_outputs, FAST_KEYWORDS,
           "nan_outputs($self, /, count)\n--\n\nCounts outputs whose logits held a NaN."),
    METHOD("prefix_lookup", prefix_lookup, FAST_KEYWORDS,
           "prefix_lookup($self, /, queried, hit)\n--\n\nOne look into the prefix cache, in tokens."),
    METHOD("spec_verify", spec_verify, FAST_KEYWORDS,
           "spec_verify($self, /, drafted, accepted)\n--\n\nOne verify step, not counting its bonus token."),
    METHOD(
        "spec_verify_all", meter_spec_verify_all, FAST_KEYWORDS,
        "spec_verify_all($self, /, drafted, accepted)\n--\n\nA step's verifies. `drafted` may be one count for all."),
    METHOD("output_all", meter_output_all, FAST_KEYWORDS,
           "output_all($self, /, requests, tokens=1, at=None)\n--\n\n"
           "Request.output() for each, with a count of tokens for each or one for all."),
    METHOD("spec_outcome", spec_outcome, FAST_KEYWORDS,
           "spec_outcome($self, /, mode, outcome)\n--\n\nCounts a verify under the engine's own names."),
    METHOD("spec_confidence", spec_confidence, FAST_KEYWORDS,
           "spec_confidence($self, /, logprobs, accepted)\n--\n\nThe drafter's top log-probability for each draft."),
    METHOD("publish", publish, FAST_KEYWORDS,
           "publish($self, /, waiting=0, running=0, prefilling=0, swapped=0, kv_blocks_free=0, kv_blocks_total=0, "
           "ssm_slots_used=0, ssm_slots_total=0, kv_block_tokens=0)\n--\n\nThe scheduler's state, once a tick."),
    METHOD("request", meter_request, FAST_KEYWORDS,
           "request($self, /, prompt_tokens=0, at=None, id=None, traceparent=None)\n--\n\nBegins a request."),
    METHOD("receive", meter_receive, FAST_KEYWORDS,
           "receive($self, /, sent, at=None, id=None, traceparent=None)\n--\n\nGoes on with a request that was sent."),
    METHOD("request_finished", request_finished, FAST_KEYWORDS,
           "request_finished($self, /, prompt_tokens, output_tokens, begin, scheduled=None, first_output=None, "
           "last_output=None, end=None, outcome='completed')\n--\n\nA whole request, reported when it is over."),
    {0},
};

static PyGetSetDef PROPERTIES[] = {
    {"enabled", (getter)enabled, NULL, "Whether anything is recorded: for skipping work that only feeds metrics.",
     NULL},
    {"_times_lanes", (getter)meter_times_lanes, NULL, NULL, NULL},
    {0},
};

static PyType_Slot SLOTS[] = {
    SLOT(tp_new, create), SLOT(tp_dealloc, deallocate), SLOT(tp_methods, METHODS), SLOT(tp_getset, PROPERTIES), {0},
};

PyType_Spec METER_SPEC = {
    .name = TYPE_NAME("Meter"),
    .basicsize = sizeof(struct meter),
    .flags = TYPE_FLAGS | Py_TPFLAGS_BASETYPE,
    .slots = SLOTS,
};
