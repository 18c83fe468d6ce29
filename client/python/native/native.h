/* What the parts of infermeter._native share. The extension holds only the calls that a serving loop
 * makes; whatever happens once, such as validating names, is in Python. The GIL guards all state. */
#pragma once

/* One binary serves every CPython from 3.10. A free-threaded build has no stable ABI. */
#include <pyconfig.h>
#if !defined(Py_GIL_DISABLED) && !defined(Py_LIMITED_API)
#define Py_LIMITED_API 0x030A0000
#endif

#include <Python.h>

/* For handing the interpreter an object that it may take for immortal, and so never release. Only it knows
 * whether to count: 3.14's count would rise until it wrapped, and 3.10 must count even None. */
static inline PyObject *hand_over(PyObject *object) {
    Py_IncRef(object);
    return object;
}

#undef Py_RETURN_NONE
#define Py_RETURN_NONE return hand_over(Py_None)

#include <infermeter.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define METHOD(name, function, flags, doc) \
    { name, (PyCFunction)(void (*)(void))(function), flags, doc }
#define FAST_KEYWORDS (METH_FASTCALL | METH_KEYWORDS)

/* types.c */

#define SLOT(name, value) \
    { Py_##name, __extension__(void *)(value) }
#define TYPE_NAME(name) "infermeter._native." name
#define TYPE_FLAGS (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)

/* For the types that only a Meter makes. */
#define MADE_BY_METER (TYPE_FLAGS | Py_TPFLAGS_DISALLOW_INSTANTIATION)
#define NO_PICKLING METHOD("__reduce__", refuse_pickling, METH_NOARGS, NULL)

bool add_types(PyObject *module);
PyObject *own_methods(PyObject *module, PyObject *class);
PyObject *refuse_pickling(PyObject *self, PyObject *none);

/* The last act of a deallocator. An instance holds a reference to its type. */
static inline void free_instance(void *self, freefunc free_memory) {
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)self);
    free_memory(self);
    Py_DECREF(type);
}

/* The same for an instance that may be of a Python subclass. */
void free_subclass_instance(void *self);

/* Takes over the reference to `value`. The old one goes last, as that can run finalisers. */
static inline void replace_reference(PyObject **place, PyObject *value) {
    PyObject *old = *place;
    *place = value;
    Py_XDECREF(old);
}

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

static inline bool check_observation(double value) {
    return !strict || check_value(isfinite(value), "Only finite values can be observed.");
}

static inline bool check_verify(uint32_t drafted, uint32_t accepted) {
    return check_value(IMSHM_VERIFY_IS_VALID(drafted, accepted),
                       "A verify checks 1 to 4,096 drafts, and accepts no more.");
}

/* Raises TypeError, with the rule and the object's type. */
PyObject *raise_wrong_type(const char *rule, PyObject *object);

bool read_any_number(PyObject *object, double *number);

static inline bool read_number(PyObject *object, double *number) {
    if (!LIKELY(PyFloat_CheckExact(object)))
        return read_any_number(object, number);
    *number = PyFloat_AsDouble(object);
    return true;
}

/* An absent count leaves *count alone. One out of range becomes a value that the daemon refuses. */
bool read_count(PyObject *object, uint32_t *count);

/* The same in 64 bits. One out of range becomes UINT64_MAX. */
bool read_long_count(PyObject *object, uint64_t *count);

/* CLOCK_MONOTONIC nanoseconds. A time that is absent or None is now. */
bool read_time(infermeter *m, PyObject *object, uint64_t *ns);

/* For the methods whose only argument is `at`. */
bool read_only_time(const char *function, infermeter *m, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                    uint64_t *ns);

/* A str or bytes, as new bytes with no NUL in them. The daemon repairs what is not UTF-8. */
PyObject *read_text(PyObject *object);

/* There is room for one label too many, so that the client refuses them and says why. */
enum { LABEL_TEXTS = 2 * (IMSHM_MAX_LABELS + 1) };

/* Borrows keys and values from a list of bytes. `labels` starts as NULLs. */
bool read_labels(PyObject *texts, const char *labels[LABEL_TEXTS + 1]);

/* Counts a call that had nothing fit to send. */
void count_bad_value(infermeter *m);

/* clocks.c */

extern PyMethodDef CLOCK_FUNCTIONS[];

/* context.c */

bool prepare_context_probe(void);

/* What tells asyncio's tasks apart, only to be compared; NULL if unknown. It can run finalisers. */
const void *current_context(void);

/* describe.c */

/* (errno, its sentence or None, the level or -1 with no segment, channel, whether a daemon serves it,
 * the records dropped for a full, a busy and no ring, and each verdict's count of series and a name). */
PyObject *describe_handle(infermeter *m);

/* handles.c */

infermeter *handle_open(const char *model, const char *const *labels);

/* (whether the program has failed, whether the status 1 would mean so). A failure closes no handle. */
PyObject *judge_exit(PyObject *module, PyObject *args);

/* Whether what is being freed goes because the process is ending, and not because the program let go of it. */
bool process_is_ending(void);

/* series.c: the handle that counters, gauges and histograms share. */

extern infermeter *shared_handle;
extern PyObject *before_next_record; /* a callable, or NULL */
extern PyMethodDef SERIES_FUNCTIONS[];

/* NULL for a handle that has no segment. A forked child makes its own here. */
static inline struct imshm_header *segment_of(infermeter *m) {
    struct imshm_header *header = imcore_header(m);
    return header && header != &m->inherited.off ? header : NULL;
}

/* labels.c and metric.c */

struct child_slot {
    Py_uhash_t hash;
    PyObject **values; /* one for each label, as the caller gave them; NULL in an empty slot */
    struct metric *child;
};

struct metric {
    PyObject ob_base;
    unsigned long long ref;
    unsigned long long sets; /* how often a gauge has been set, as opposed to moved */
    char observable;
    char adjustable;
    char removed;
    Py_ssize_t label_count;
    PyObject **labelnames;    /* NULL unless it is a parent */
    struct child_slot *slots; /* a cache in front of the parent's dictionary of children */
    size_t slot_count;
    size_t slots_used;
};

extern PyType_Spec METRIC_SPEC;
extern PyType_Spec COUNTER_SPEC;
extern PyType_Spec GAUGE_SPEC;
extern PyType_Spec SUMMARY_SPEC;
extern PyType_Spec HISTOGRAM_SPEC;
extern PyTypeObject *metric_type;

/* exemplar.c */

enum { EXEMPLAR_CHARACTERS = 128, EXEMPLAR_TEXTS = 2 * EXEMPLAR_CHARACTERS };

/* Returns a new reference to what `labels` borrow from, which holds until Python code next runs. For a wrong
 * exemplar it raises, and leaves no labels. */
PyObject *read_exemplar(struct metric *metric, PyObject *given, const char *labels[EXEMPLAR_TEXTS + 1]);

/* Meter, and what it makes. A handle is never unmapped, so those keep no reference to their Meter. */

enum span_kind { SPAN_PHASE, SPAN_LANE, SPAN_PAUSE, SPAN_STEP };
enum { KNOWN_OUTCOMES = SPAN_PAUSE + 1 };

struct meter {
    PyObject ob_base;
    infermeter *m;
    PyObject *known[KNOWN_OUTCOMES + 1]; /* by name: timers of each kind, and the references of verify outcomes */
    PyObject *steps;                     /* their timer */
    bool is_rank;
};

extern PyType_Spec METER_SPEC;
extern PyType_Spec TIMER_SPEC;
extern PyType_Spec SPAN_SPEC;
extern PyType_Spec STEP_SPEC;
extern PyType_Spec PAUSE_SPEC;
extern PyType_Spec REQUEST_SPEC;
extern PyTypeObject *timer_type;
extern PyTypeObject *span_types[SPAN_STEP + 1];
extern PyTypeObject *request_type;

PyObject *timer_new(infermeter *m, enum span_kind kind, uint64_t ref);

/* `length` is a step's sequence length. */
PyObject *span_new(PyObject *timer, uint32_t length);

/* gpu.c */

extern PyMethodDef GPU_FUNCTIONS[];
extern PyType_Spec GPU_TIMER_SPEC;
extern PyTypeObject *gpu_timer_type;
PyObject *meter_use_gpu(struct meter *self, PyObject *args);
PyObject *meter_times_lanes(struct meter *self, void *closure);
PyObject *meter_count_untimed(struct meter *self, PyObject *none);
PyObject *meter_open_gpu_timer(struct meter *self, PyObject *none);

/* Has the kernel tracer hand in what it has, if it records into this handle. */
void gpu_before_closing(infermeter *m);

/* names.c */

/* A new reference to what `known` holds for a name, or for the tuple (mode, outcome). */
PyObject *look_up(struct meter *self, int kind, PyObject *key);

/* request.c */

PyObject *meter_request(struct meter *meter, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
PyObject *meter_receive(struct meter *meter, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
bool read_outcome(PyObject *object, infermeter_outcome *outcome);

/* The state and the handle of a Request. It raises for anything else, and in strict mode for one that is not open. */
infermeter_request *request_open_state(PyObject *object, infermeter **m);

/* bulk.c */

PyObject *meter_output_all(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
PyObject *meter_spec_verify_all(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
bool observe_all_in(infermeter_histogram_id histogram, PyObject *values);

/* rank.c */

PyObject *meter_join(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
PyObject *meter_join_front_end(struct meter *self, PyObject *name);
PyObject *meter_join_scheduler(struct meter *self, PyObject *name);
PyObject *meter_arrive(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords);

/* vllm.c */

extern PyMethodDef VLLM_FUNCTIONS[];
PyObject *meter_note_vllm_forwarder(struct meter *self, PyObject *none);
