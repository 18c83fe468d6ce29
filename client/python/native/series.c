/* Registering and removing series, for _series.py. */
#include "native.h"

#include <infermeter/remove.h>

infermeter *shared_handle;
PyObject *before_next_record;

static PyObject *open_shared(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    if (!shared_handle)
        shared_handle = handle_open(NULL, NULL);
    Py_RETURN_NONE;
}

static PyObject *describe_shared(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return describe_handle(shared_handle);
}

static uint64_t register_by_kind(const char *kind, const char *name, const char *help, const char *const *labels,
                                 int mode, PyObject *bounds) {
    if (strcmp(kind, "counter") == 0)
        return infermeter_counter(shared_handle, name, help, labels).ref;
    if (strcmp(kind, "summary") == 0)
        return infermeter_summary(shared_handle, name, help, labels).ref;
    if (strcmp(kind, "gauge") == 0)
        return infermeter_gauge(shared_handle, name, help, labels, (infermeter_gauge_mode)mode).ref;
    const double *packed = (const void *)PyBytes_AsString(bounds);
    size_t count = (size_t)PyBytes_Size(bounds) / sizeof(double);
    return infermeter_histogram(shared_handle, name, help, labels, packed, count).ref;
}

static PyObject *register_series(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *kind;
    const char *name;
    const char *help;
    const char *labels[LABEL_TEXTS + 1] = {0};
    PyObject *texts;
    PyObject *bounds;
    int mode;
    if (!PyArg_ParseTuple(args, "syyO!iS", &kind, &name, &help, &PyList_Type, &texts, &mode, &bounds) ||
        !read_labels(texts, labels))
        return NULL;
    return PyLong_FromUnsignedLongLong(register_by_kind(kind, name, help, labels, mode, bounds));
}

static PyObject *remove_series(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long ref;
    if (!PyArg_ParseTuple(args, "K", &ref))
        return NULL;
    imcore_remove(shared_handle, ref);
    Py_RETURN_NONE;
}

static PyObject *set_gauge(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long ref;
    double value;
    if (!PyArg_ParseTuple(args, "Kd", &ref, &value))
        return NULL;
    infermeter_set(shared_handle, (infermeter_gauge_id){ref}, value);
    Py_RETURN_NONE;
}

/* Gives a gauge that was never set a value with the oldest possible stamp. It shows at once, as
 * prometheus_client's do, yet a worker that starts late does not overwrite what another has set. */
static PyObject *preset_gauge(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long ref;
    double value;
    if (!PyArg_ParseTuple(args, "Kd", &ref, &value))
        return NULL;
    struct imshm_header *header = imcore_header(shared_handle);
    bool attached = header && header != &shared_handle->inherited.off;
    struct imshm_entry *cell = attached && ref ? imcore_cell(shared_handle, header, ref) : NULL;
    if (cell && !IMSHM_LOAD(&cell->stamp)) {
        IMSHM_STORE(&cell->value, imshm_bits(value));
        IMSHM_RELEASE(&cell->stamp, UINT64_C(1));
    }
    Py_RETURN_NONE;
}

static PyObject *call_before_next_record(PyObject *Py_UNUSED(module), PyObject *callback) {
    replace_reference(&before_next_record, callback == Py_None ? NULL : Py_NewRef(callback));
    Py_RETURN_NONE;
}

PyMethodDef SERIES_FUNCTIONS[] = {
    METHOD("open_shared", open_shared, METH_NOARGS, NULL),
    METHOD("describe_shared", describe_shared, METH_NOARGS, NULL),
    METHOD("register", register_series, METH_VARARGS, NULL),
    METHOD("remove", remove_series, METH_VARARGS, NULL),
    METHOD("set_gauge", set_gauge, METH_VARARGS, NULL),
    METHOD("preset_gauge", preset_gauge, METH_VARARGS, NULL),
    METHOD("call_before_next_record", call_before_next_record, METH_O, NULL),
    {0},
};
