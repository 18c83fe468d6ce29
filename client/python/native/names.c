/* Registers each of a meter's names once, and finds it again. */
#include "native.h"

#include <infermeter/speculation.h>
#include <infermeter/step.h>

static PyObject *register_names(infermeter *m, int kind, const char *first, const char *second) {
    if (kind == SPAN_PHASE)
        return timer_new(m, SPAN_PHASE, infermeter_phase(m, first).ref);
    if (kind == SPAN_LANE)
        return timer_new(m, SPAN_LANE, infermeter_lane(m, first).ref);
    if (kind == SPAN_PAUSE)
        return timer_new(m, SPAN_PAUSE, infermeter_pause(m, first).ref);
    return PyLong_FromUnsignedLongLong(infermeter_spec_outcome(m, first, second).ref);
}

static PyObject *register_key(struct meter *self, int kind, PyObject *key) {
    const char *first;
    const char *second = NULL;
    PyObject *texts = PyObject_CallMethod((PyObject *)self, "_encode", "O", key);
    PyObject *made = NULL;
    if (texts && PyArg_ParseTuple(texts, "y|y", &first, &second))
        made = register_names(self->m, kind, first, second);
    Py_XDECREF(texts);
    /* Another thread may have got there while _encode ran, and a name must have one timer. */
    PyObject *kept = made ? PyObject_CallMethod(self->known[kind], "setdefault", "OO", key, made) : NULL;
    Py_XDECREF(made);
    return kept;
}

PyObject *look_up(struct meter *self, int kind, PyObject *key) {
    PyObject *found = Py_XNewRef(PyDict_GetItemWithError(self->known[kind], key));
    return found || PyErr_Occurred() ? found : register_key(self, kind, key);
}
