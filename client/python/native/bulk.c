/* observe_all, output_all and spec_verify_all. Like a loop of single calls, each records what comes before an
 * item that raises. */
#include "bulk.h"

void outputs_start(struct outputs *outputs, infermeter *m, uint64_t ns) {
    outputs->m = m;
    outputs->ns = ns;
    outputs->count = 0;
}

void outputs_record(struct outputs *outputs) {
    infermeter_output_all(outputs->m, outputs->items, outputs->count, outputs->ns);
    while (outputs->count) {
        outputs->count--;
        Py_XDECREF(outputs->requests[outputs->count]);
    }
}

static void add_item(struct outputs *outputs, infermeter *m, PyObject *request, infermeter_output item) {
    Py_XINCREF(request);
    if (outputs->count == OUTPUTS_AT_ONCE || m != outputs->m)
        outputs_record(outputs);
    outputs->m = m;
    outputs->items[outputs->count] = item;
    outputs->requests[outputs->count] = request;
    outputs->count++;
}

bool outputs_add(struct outputs *outputs, PyObject *request, uint32_t tokens) {
    infermeter *m;
    infermeter_request *state = request_open_state(request, &m);
    if (state)
        add_item(outputs, m, request, (infermeter_output){.request = state, .tokens = tokens});
    return state != NULL;
}

/* An argument that is a count for each row, or one for all of them. */
struct column {
    PyObject *counts; /* a tuple, or NULL */
    uint32_t for_all;
};

static bool read_column(PyObject *given, const char *name, Py_ssize_t rows, struct column *column) {
    if (!given || (PyIndex_Check(given) && !PySequence_Check(given)))
        return read_count(given, &column->for_all);
    column->counts = PySequence_Tuple(given);
    if (column->counts && Py_SIZE(column->counts) != rows) {
        PyErr_Format(PyExc_ValueError, "%s has %zd counts, and needs %zd", name, Py_SIZE(column->counts), rows);
        Py_CLEAR(column->counts);
    }
    return column->counts != NULL;
}

static bool read_row(const struct column *column, Py_ssize_t row, uint32_t *count) {
    *count = column->for_all;
    return !column->counts || read_count(PyTuple_GetItem(column->counts, row), count);
}

PyObject *meter_output_all(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"output_all", 1, {"requests", "tokens", "at"}};
    PyObject *given[3] = {0};
    uint64_t ns;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_time(self->m, given[2], &ns))
        return NULL;
    if (!given[2] || given[2] == Py_None)
        ns = ns ? ns : imcore_clock_ns(CLOCK_MONOTONIC); /* this meter is off, but a request's own may be on */
    struct column tokens = {.for_all = 1};
    PyObject *requests = PySequence_Tuple(given[0]);
    bool good = requests && read_column(given[1], "tokens", Py_SIZE(requests), &tokens);
    struct outputs outputs;
    outputs_start(&outputs, self->m, ns);
    for (Py_ssize_t row = 0; good && row < Py_SIZE(requests); row++) {
        uint32_t made;
        good = read_row(&tokens, row, &made) && outputs_add(&outputs, PyTuple_GetItem(requests, row), made);
    }
    outputs_record(&outputs);
    Py_XDECREF(tokens.counts);
    Py_XDECREF(requests);
    return good ? hand_over(Py_None) : NULL;
}

PyObject *meter_spec_verify_all(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"spec_verify_all", 2, {"drafted", "accepted"}};
    PyObject *given[2] = {0};
    if (!unpack(&SIGNATURE, args, count, keywords, given))
        return NULL;
    struct column drafted = {0};
    struct column accepted = {.counts = PySequence_Tuple(given[1])};
    bool good = accepted.counts && read_column(given[0], "drafted", Py_SIZE(accepted.counts), &drafted);
    struct outputs outputs;
    outputs_start(&outputs, self->m, 0);
    for (Py_ssize_t row = 0; good && row < Py_SIZE(accepted.counts); row++) {
        infermeter_output verify = {0};
        good = read_row(&drafted, row, &verify.drafted) && read_row(&accepted, row, &verify.accepted) &&
               (!(verify.drafted | verify.accepted) || check_verify(verify.drafted, verify.accepted));
        if (good)
            add_item(&outputs, self->m, NULL, verify);
    }
    outputs_record(&outputs);
    Py_XDECREF(drafted.counts);
    Py_XDECREF(accepted.counts);
    return good ? hand_over(Py_None) : NULL;
}

static bool is_row_of_doubles(PyObject *view) {
    PyObject *format = PyObject_GetAttrString(view, "format");
    PyObject *dimensions = format ? PyObject_GetAttrString(view, "ndim") : NULL;
    bool is_row = dimensions && PyLong_AsLong(dimensions) == 1 && PyUnicode_CompareWithASCIIString(format, "d") == 0;
    Py_XDECREF(dimensions);
    Py_XDECREF(format);
    return is_row;
}

/* A copy of the doubles of an array, such as NumPy's; or NULL for anything else. */
static PyObject *copy_doubles(PyObject *values) {
    if (PyList_CheckExact(values) || PyTuple_CheckExact(values))
        return NULL;
    PyObject *view = PyMemoryView_FromObject(values);
    PyObject *bytes = view && is_row_of_doubles(view) ? PyBytes_FromObject(view) : NULL;
    Py_XDECREF(view);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear(); /* it may still be read item by item */
    return bytes;
}

static bool observe_doubles(infermeter_histogram_id histogram, PyObject *bytes) {
    const double *values = (const void *)PyBytes_AsString(bytes);
    size_t count = (size_t)PyBytes_Size(bytes) / sizeof *values;
    size_t good_count = strict ? 0 : count;
    while (good_count < count && check_observation(values[good_count]))
        good_count++;
    infermeter_observe_all(shared_handle, histogram, values, good_count);
    return good_count == count;
}

static bool observe_numbers(infermeter_histogram_id histogram, PyObject *iterable) {
    double values[IMSHM_MAX_RECORD_WORDS - 1];
    size_t count = 0;
    PyObject *iterator = PyObject_GetIter(iterable);
    bool good = iterator != NULL;
    for (PyObject *item; good && (item = PyIter_Next(iterator));) {
        good = read_number(item, &values[count]) && check_observation(values[count]);
        Py_DECREF(item);
        count += good;
        if (count == sizeof values / sizeof *values) {
            infermeter_observe_all(shared_handle, histogram, values, count);
            count = 0;
        }
    }
    infermeter_observe_all(shared_handle, histogram, values, count);
    Py_XDECREF(iterator);
    return !PyErr_Occurred();
}

bool observe_all_in(infermeter_histogram_id histogram, PyObject *values) {
    PyObject *bytes = copy_doubles(values);
    bool good = bytes ? observe_doubles(histogram, bytes) : !PyErr_Occurred() && observe_numbers(histogram, values);
    Py_XDECREF(bytes);
    return good;
}
