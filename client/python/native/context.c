/* Finds the running contextvars.Context, of which each asyncio task or greenlet has its own. No call
 * returns it, but the token of a variable that was set refers to it. */
#include "native.h"

static PyObject *context_type;
static PyObject *set_probe;
static PyObject *reset_probe;

bool prepare_context_probe(void) {
    PyObject *module = PyImport_ImportModule("contextvars");
    context_type = module ? PyObject_GetAttrString(module, "Context") : NULL;
    PyObject *probe = context_type ? PyObject_CallMethod(module, "ContextVar", "s", "infermeter") : NULL;
    set_probe = probe ? PyObject_GetAttrString(probe, "set") : NULL;
    reset_probe = set_probe ? PyObject_GetAttrString(probe, "reset") : NULL;
    Py_XDECREF(probe);
    Py_XDECREF(module);
    return reset_probe != NULL;
}

static int keep_context(PyObject *referent, void *found) {
    bool is_context = (PyObject *)Py_TYPE(referent) == context_type;
    if (is_context)
        *(const void **)found = referent;
    return is_context;
}

const void *current_context(void) {
    const void *context = NULL;
    PyObject *token = PyObject_CallFunctionObjArgs(set_probe, Py_None, NULL);
    PyObject *result = token ? PyObject_CallFunctionObjArgs(reset_probe, token, NULL) : NULL;
    traverseproc traverse = result ? __extension__(traverseproc) PyType_GetSlot(Py_TYPE(token), Py_tp_traverse) : NULL;
    if (traverse)
        traverse(token, keep_context, (void *)&context);
    else
        PyErr_Clear();
    Py_XDECREF(result);
    Py_XDECREF(token);
    return context;
}
