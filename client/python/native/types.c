/* Makes the extension's types, which the stable ABI allows only on the heap. */
#include "native.h"

PyTypeObject *metric_type;
PyTypeObject *timer_type;
PyTypeObject *span_types[SPAN_STEP + 1];
PyTypeObject *request_type;
PyTypeObject *gpu_timer_type;

/* The reference is kept for the life of the process. Once one has failed, so do the rest. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base) {
    if (PyErr_Occurred())
        return NULL;
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpecWithBases(spec, (PyObject *)base);
    if (type && module)
        PyModule_AddType(module, type);
    return type;
}

bool add_types(PyObject *module) {
    metric_type = add_type(module, &METRIC_SPEC, NULL);
    add_type(module, &COUNTER_SPEC, metric_type);
    add_type(module, &GAUGE_SPEC, metric_type);
    add_type(module, &SUMMARY_SPEC, metric_type);
    add_type(module, &HISTOGRAM_SPEC, metric_type);
    add_type(module, &METER_SPEC, NULL);
    PyTypeObject *span_type = add_type(module, &SPAN_SPEC, NULL);
    span_types[SPAN_PHASE] = span_type;
    span_types[SPAN_LANE] = span_type;
    span_types[SPAN_STEP] = add_type(module, &STEP_SPEC, span_type);
    span_types[SPAN_PAUSE] = add_type(module, &PAUSE_SPEC, span_type);
    request_type = add_type(module, &REQUEST_SPEC, NULL);
    gpu_timer_type = add_type(module, &GPU_TIMER_SPEC, NULL);
    timer_type = add_type(NULL, &TIMER_SPEC, NULL);
    return !PyErr_Occurred();
}

/* The interpreter calls a C method directly only on an instance of exactly the method's own class.
 * So a Python subclass gets its own descriptors for the methods of its last base. */
PyObject *own_methods(PyObject *Py_UNUSED(module), PyObject *class) {
    if (!PyType_Check(class))
        return PyErr_Format(PyExc_TypeError, "own_methods() takes a class");
    PyObject *bases = PyType_GetSlot((PyTypeObject *)class, Py_tp_bases);
    Py_ssize_t count = PyTuple_Size(bases);
    PyMethodDef *method = NULL;
    if (count > 0)
        method = PyType_GetSlot((PyTypeObject *)PyTuple_GetItem(bases, count - 1), Py_tp_methods);
    for (; method && method->ml_name; method++) {
        PyObject *descriptor = PyDescr_NewMethod((PyTypeObject *)class, method);
        bool failed = !descriptor || PyObject_SetAttrString(class, method->ml_name, descriptor);
        Py_XDECREF(descriptor);
        if (failed)
            return NULL;
    }
    return Py_NewRef(class);
}

/* Protocols 0 and 1 would take a heap type for a Python class, and write what cannot be loaded. */
PyObject *refuse_pickling(PyObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *name = PyObject_GetAttrString((PyObject *)Py_TYPE(self), "__name__");
    if (name)
        PyErr_Format(PyExc_TypeError, "cannot pickle '" TYPE_NAME("%S") "' object", name);
    Py_XDECREF(name);
    return NULL;
}

void free_subclass_instance(void *self) {
    free_instance(self, __extension__(freefunc) PyType_GetSlot(Py_TYPE((PyObject *)self), Py_tp_free));
}
