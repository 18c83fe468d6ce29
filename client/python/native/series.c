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

/* Gives a gauge that was never set a value and its stamp. With the oldest stamp, 1, it shows at once, as
 * prometheus_client's do, yet a worker that starts late does not overwrite what another has set. */
static PyObject *preset_gauge(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long ref;
    double value;
    unsigned long long stamp = 1;
    if (!PyArg_ParseTuple(args, "Kd|K", &ref, &value, &stamp))
        return NULL;
    struct imshm_header *header = segment_of(shared_handle);
    struct imshm_entry *cell = header && ref ? IMSHM_ENTRY(header, IMSHM_REF_BLOCK(ref)) : NULL;
    /* A forked child may have removed it, which is no mistake. */
    bool is_live = cell && IMSHM_LOAD(&cell->tag) == IMSHM_REF_TAG(ref, IMSHM_LIVE);
    if (is_live && !IMSHM_LOAD(&cell->stamp)) {
        IMSHM_STORE(&cell->value, imshm_bits(value));
        /* Pairs with the daemon's acquire: the value that it then reads is at least this new. */
        IMSHM_RELEASE(&cell->stamp, (uint64_t)stamp);
    }
    Py_RETURN_NONE;
}

static bool append_gauge(PyObject *gauges, uint32_t block, const struct imshm_entry *cell) {
    uint32_t tag = IMSHM_LOAD(&cell->tag);
    if (cell->type != IMSHM_GAUGE || (tag & 0xff) != IMSHM_LIVE)
        return true;
    unsigned long long ref = IMSHM_REF(block, tag);
    unsigned long long stamp = IMSHM_LOAD(&cell->stamp);
    PyObject *gauge = Py_BuildValue("KidK", ref, cell->gauge_mode, imshm_double(IMSHM_LOAD(&cell->value)), stamp);
    bool good = gauge && PyList_Append(gauges, gauge) == 0;
    Py_XDECREF(gauge);
    return good;
}

/* (reference, mode, value, stamp) of each gauge. */
static PyObject *read_gauges(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    PyObject *gauges = PyList_New(0);
    struct imshm_header *header = segment_of(shared_handle);
    uint32_t end = header ? shared_handle->inherited.dictionary_end / IMSHM_BLOCK_BYTES : 0;
    uint32_t block = IMSHM_HEADER_BYTES / IMSHM_BLOCK_BYTES;
    while (gauges && block < end) {
        if (!append_gauge(gauges, block, IMSHM_ENTRY(header, block)))
            Py_CLEAR(gauges);
        block += IMSHM_ENTRY(shared_handle->inherited.dictionary, block)->blocks;
    }
    return gauges;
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
    METHOD("read_gauges", read_gauges, METH_NOARGS, NULL),
    METHOD("call_before_next_record", call_before_next_record, METH_O, NULL),
    {0},
};
