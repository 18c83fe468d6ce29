/* What the parts of infermeter._native share. The extension holds only the calls that a serving loop
 * makes; whatever happens once, such as validating names, is in Python. The GIL guards all state. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <infermeter.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define METHOD(name, function, flags, doc) \
    { name, (PyCFunction)(void (*)(void))(function), flags, doc }
#define FAST_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)
#define STATIC_TYPE(name) .ob_base = {PyObject_HEAD_INIT(NULL) 0}, .tp_name = "infermeter._native." name

/* Whether a bad value raises ValueError. Otherwise it is passed on, for the daemon to count. */
extern bool strict;

/* arguments.c. Those that return false or NULL have set an exception. */

struct signature {
    const char *function;
    Py_ssize_t required;
    const char *names[10]; /* ends with NULL */
};

/* Sorts a vectorcall's arguments into `out`, which starts as NULLs. The references are borrowed. */
bool unpack(const struct signature *signature, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
            PyObject **out);

/* In strict mode, raises ValueError unless `valid`. Returns whether to go on. */
bool check_value(bool valid, const char *rule);

bool read_any_number(PyObject *object, double *number);

static inline bool read_number(PyObject *object, double *number) {
    if (!LIKELY(PyFloat_CheckExact(object)))
        return read_any_number(object, number);
    *number = PyFloat_AS_DOUBLE(object);
    return true;
}

/* An absent count leaves *count alone. One out of range becomes a value that the daemon refuses. */
bool read_count(PyObject *object, uint32_t *count);

/* CLOCK_MONOTONIC nanoseconds. A time that is absent or None is now. */
bool read_time(infermeter *m, PyObject *object, uint64_t *ns);

/* Counts a call that had nothing fit to send. */
void count_bad_value(infermeter *m);

/* describe.c */

/* (errno, its sentence or None, the level or -1 with no segment, channel, whether a daemon serves it). */
PyObject *describe_handle(infermeter *m);

/* series.c: the handle that counters, gauges and histograms share. */

extern infermeter *shared_handle;
extern PyObject *before_next_record; /* a callable, or NULL */
extern PyMethodDef SERIES_FUNCTIONS[];

/* labels.c and metric.c */

struct child_slot {
    Py_uhash_t hash;
    PyObject *values; /* a tuple, as the caller gave them; NULL in an empty slot */
    struct metric *child;
};

struct metric {
    PyObject ob_base;
    unsigned long long ref;
    char observable;
    char adjustable;
    char removed;
    PyObject *labelnames;
    struct child_slot *slots; /* a cache in front of the parent's dictionary of children */
    size_t slot_count;
    size_t slots_used;
};

extern PyTypeObject MetricType;
extern PyTypeObject CounterType;
extern PyTypeObject GaugeType;
extern PyTypeObject SummaryType;
extern PyTypeObject HistogramType;

/* meter.c, span.c and request.c. A handle is never unmapped, so these keep no reference to its Meter. */

extern PyTypeObject MeterType;
extern PyTypeObject SpanType;
extern PyTypeObject RequestType;

enum span_kind { SPAN_PHASE, SPAN_LANE, SPAN_STEP };

/* `subject` is the reference of the phase or lane, or the sequence length of the step. */
PyObject *span_new(infermeter *m, enum span_kind kind, uint64_t subject);
PyObject *request_new(infermeter *m, uint32_t prompt_tokens, uint64_t begin_ns);
bool read_outcome(PyObject *object, infermeter_outcome *outcome);
