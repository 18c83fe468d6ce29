/* inc, dec, set and observe. */
#include "native.h"

#include <infermeter/exemplar.h>

#include <float.h>

static __attribute__((noinline, cold)) bool prepare_slowly(struct metric *self, bool allowed, const char *method) {
    PyObject *result;
    if (allowed) {
        /* It stays until it withdraws itself, so that other threads wait for it too. */
        PyObject *callback = Py_NewRef(before_next_record);
        result = PyObject_CallNoArgs(callback);
        Py_DECREF(callback);
    } else {
        result = PyObject_CallMethod((PyObject *)self, "_require_observable", "s", method);
    }
    Py_XDECREF(result);
    return result != NULL;
}

/* Raises for a misuse, such as updating a parent, and runs what a forked child has left to do. */
static inline bool prepare(struct metric *self, bool allowed, const char *method) {
    return LIKELY(allowed && !before_next_record) || prepare_slowly(self, allowed, method);
}

struct update {
    double amount;
    PyObject *extra;
};

static __attribute__((noinline)) bool read_any_update(const struct signature *signature, PyObject *const *args,
                                                      Py_ssize_t count, PyObject *keywords, struct update *update) {
    PyObject *given[2] = {0};
    if (!unpack(signature, args, count, keywords, given))
        return false;
    update->extra = given[1];
    return !given[0] || read_number(given[0], &update->amount);
}

/* An amount that is left out is 1. */
static inline bool read_update(const struct signature *signature, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords, struct update *update) {
    *update = (struct update){1, NULL};
    if (LIKELY(!keywords && count == 1 && signature->required <= 1))
        return read_number(args[0], &update->amount);
    return (!keywords && !count && !signature->required) || read_any_update(signature, args, count, keywords, update);
}

static inline bool has_exemplar(const struct update *update) {
    return !LIKELY(!update->extra || update->extra == Py_None);
}

/* As in prometheus_client, a wrong exemplar raises, and its sample counts all the same. */
static __attribute__((noinline)) PyObject *record_with_exemplar(struct metric *self, struct update update,
                                                                bool is_counter) {
    const char *labels[EXEMPLAR_TEXTS + 1];
    PyObject *owner = read_exemplar(self, update.extra, labels);
    if (is_counter)
        infermeter_add_with_exemplar(shared_handle, (infermeter_counter_id){self->ref}, update.amount, labels);
    else
        infermeter_observe_with_exemplar(shared_handle, (infermeter_histogram_id){self->ref}, update.amount, labels);
    if (!owner)
        return NULL;
    Py_DECREF(owner);
    Py_RETURN_NONE;
}

static PyObject *counter_inc(struct metric *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"inc", 0, {"amount", "exemplar"}};
    struct update update;
    if (!prepare(self, self->observable, "inc") || !read_update(&SIGNATURE, args, count, keywords, &update))
        return NULL;
    if (strict && !check_value(update.amount >= 0 && update.amount <= DBL_MAX,
                               "Counters can only be incremented by finite, non-negative amounts."))
        return NULL;
    if (has_exemplar(&update))
        return record_with_exemplar(self, update, true);
    infermeter_add(shared_handle, (infermeter_counter_id){self->ref}, update.amount);
    Py_RETURN_NONE;
}

static inline PyObject *adjust(struct metric *self, const struct signature *signature, double sign,
                               PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    struct update update;
    if (!prepare(self, self->adjustable, signature->function) ||
        !read_update(signature, args, count, keywords, &update))
        return NULL;
    /* No later change could undo one that is not finite. */
    if (LIKELY(isfinite(update.amount)))
        infermeter_adjust(shared_handle, (infermeter_gauge_id){self->ref}, sign * update.amount);
    else if (check_value(false, "Gauges can only be moved by finite amounts."))
        count_bad_value(shared_handle);
    else
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *gauge_inc(struct metric *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"inc", 0, {"amount"}};
    return adjust(self, &SIGNATURE, 1, args, count, keywords);
}

static PyObject *gauge_dec(struct metric *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"dec", 0, {"amount"}};
    return adjust(self, &SIGNATURE, -1, args, count, keywords);
}

/* Like float(), this takes the text of a number too. */
static bool read_gauge_value(PyObject *object, double *value) {
    if (LIKELY(PyFloat_CheckExact(object) || PyLong_CheckExact(object)) ||
        (!PyUnicode_Check(object) && !PyBytes_Check(object)))
        return read_number(object, value);
    PyObject *number = PyFloat_FromString(object);
    if (!number)
        return false;
    *value = PyFloat_AsDouble(number);
    Py_DECREF(number);
    return true;
}

static PyObject *gauge_set(struct metric *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"set", 1, {"value"}};
    PyObject *given = NULL;
    double value;
    if (LIKELY(count == 1 && !keywords))
        given = args[0];
    else if (!unpack(&SIGNATURE, args, count, keywords, &given))
        return NULL;
    if (!prepare(self, self->observable, "set") || !read_gauge_value(given, &value))
        return NULL;
    self->sets++;
    infermeter_set(shared_handle, (infermeter_gauge_id){self->ref}, value);
    Py_RETURN_NONE;
}

static inline bool read_observation(struct metric *self, const struct signature *signature, PyObject *const *args,
                                    Py_ssize_t count, PyObject *keywords, struct update *update) {
    return prepare(self, self->observable, "observe") && read_update(signature, args, count, keywords, update) &&
           check_observation(update->amount);
}

static PyObject *summary_observe(struct metric *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"observe", 1, {"amount"}};
    struct update update;
    if (!read_observation(self, &SIGNATURE, args, count, keywords, &update))
        return NULL;
    infermeter_observe(shared_handle, (infermeter_histogram_id){self->ref}, update.amount);
    Py_RETURN_NONE;
}

static PyObject *histogram_observe(struct metric *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"observe", 1, {"amount", "exemplar"}};
    struct update update;
    if (!read_observation(self, &SIGNATURE, args, count, keywords, &update))
        return NULL;
    /* prometheus_client does not look at the exemplar of a NaN. */
    if (has_exemplar(&update) && !isnan(update.amount))
        return record_with_exemplar(self, update, false);
    infermeter_observe(shared_handle, (infermeter_histogram_id){self->ref}, update.amount);
    Py_RETURN_NONE;
}

static PyObject *observe_weighted(struct metric *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"observe_weighted", 2, {"amount", "weight"}};
    struct update update;
    uint32_t weight = 0;
    if (!read_observation(self, &SIGNATURE, args, count, keywords, &update) || !read_count(update.extra, &weight))
        return NULL;
    infermeter_observe_weighted(shared_handle, (infermeter_histogram_id){self->ref}, update.amount, weight);
    Py_RETURN_NONE;
}

static PyObject *observe_all(struct metric *self, PyObject *values) {
    if (!prepare(self, self->observable, "observe") || !observe_all_in((infermeter_histogram_id){self->ref}, values))
        return NULL;
    Py_RETURN_NONE;
}

#define OBSERVE_ALL \
    METHOD("observe_all", observe_all, METH_O, "observe_all($self, values, /)\n--\n\nObserves each of the values.")

#define OBSERVE_WEIGHTED                                     \
    METHOD(                                                  \
        "observe_weighted", observe_weighted, FAST_KEYWORDS, \
        "observe_weighted($self, /, amount, weight)\n--\n\nObserves the amount `weight` times, at the cost of one.")

static PyMethodDef COUNTER_METHODS[] = {
    METHOD("inc", counter_inc, FAST_KEYWORDS, "inc($self, /, amount=1, exemplar=None)\n--\n\nAdds to the counter."),
    {0},
};

static PyMethodDef GAUGE_METHODS[] = {
    METHOD("inc", gauge_inc, FAST_KEYWORDS, "inc($self, /, amount=1)\n--\n\nRaises this process's value."),
    METHOD("dec", gauge_dec, FAST_KEYWORDS, "dec($self, /, amount=1)\n--\n\nLowers this process's value."),
    METHOD("set", gauge_set, FAST_KEYWORDS, "set($self, /, value)\n--\n\nSets this process's value."),
    {0},
};

static PyMethodDef SUMMARY_METHODS[] = {
    METHOD("observe", summary_observe, FAST_KEYWORDS, "observe($self, /, amount)\n--\n\nRecords one sample."),
    OBSERVE_WEIGHTED,
    OBSERVE_ALL,
    {0},
};

static PyMethodDef HISTOGRAM_METHODS[] = {
    METHOD("observe", histogram_observe, FAST_KEYWORDS,
           "observe($self, /, amount, exemplar=None)\n--\n\nRecords one sample."),
    OBSERVE_WEIGHTED,
    OBSERVE_ALL,
    {0},
};

#define KIND_OF_METRIC(kind, methods)                                                                  \
    {                                                                                                  \
        .name = TYPE_NAME(kind), .flags = TYPE_FLAGS | Py_TPFLAGS_BASETYPE, .slots = (PyType_Slot[]) { \
            SLOT(tp_methods, methods), {                                                               \
                0                                                                                      \
            }                                                                                          \
        }                                                                                              \
    }

PyType_Spec COUNTER_SPEC = KIND_OF_METRIC("Counter", COUNTER_METHODS);
PyType_Spec GAUGE_SPEC = KIND_OF_METRIC("Gauge", GAUGE_METHODS);
PyType_Spec SUMMARY_SPEC = KIND_OF_METRIC("Summary", SUMMARY_METHODS);
PyType_Spec HISTOGRAM_SPEC = KIND_OF_METRIC("Histogram", HISTOGRAM_METHODS);
