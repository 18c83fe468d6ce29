/* The module infermeter._native. */
#include "native.h"

static PyObject *set_strict(PyObject *Py_UNUSED(module), PyObject *on) {
    int truth = PyObject_IsTrue(on);
    if (truth < 0)
        return NULL;
    strict = truth;
    Py_RETURN_NONE;
}

/* The interpreter calls a C method directly only on an instance of exactly the method's own class.
 * So a Python subclass gets its own descriptors for the methods of its last base. */
static PyObject *own_methods(PyObject *Py_UNUSED(module), PyObject *class) {
    if (!PyType_Check(class))
        return PyErr_Format(PyExc_TypeError, "own_methods() takes a class");
    PyObject *bases = ((PyTypeObject *)class)->tp_bases;
    Py_ssize_t count = PyTuple_GET_SIZE(bases);
    PyMethodDef *method = count ? ((PyTypeObject *)PyTuple_GET_ITEM(bases, count - 1))->tp_methods : NULL;
    for (; method && method->ml_name; method++) {
        PyObject *descriptor = PyDescr_NewMethod((PyTypeObject *)class, method);
        bool failed = !descriptor || PyObject_SetAttrString(class, method->ml_name, descriptor);
        Py_XDECREF(descriptor);
        if (failed)
            return NULL;
    }
    return Py_NewRef(class);
}

static PyMethodDef FUNCTIONS[] = {
    METHOD("set_strict", set_strict, METH_O,
           "set_strict(on, /)\n--\n\nMakes a bad value, such as a negative increment, raise ValueError."),
    METHOD("own_methods", own_methods, METH_O, NULL),
    METHOD("judge_exit", judge_exit, METH_VARARGS, NULL),
    {0},
};

static struct PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "infermeter._native", .m_size = -1,
                                    .m_methods = FUNCTIONS};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    PyTypeObject *types[] = {&MetricType,    &CounterType, &GaugeType, &SummaryType,
                             &HistogramType, &MeterType,   &SpanType,  &StepType,
                             &PauseType,     &RequestType, NULL};
    PyObject *module = PyModule_Create(&MODULE);
    bool failed = !module || PyType_Ready(&TimerType) || PyModule_AddFunctions(module, SERIES_FUNCTIONS) ||
                  PyModule_AddStringConstant(module, "VERSION", INFERMETER_VERSION);
    for (PyTypeObject **type = types; *type && !failed; type++)
        failed = PyModule_AddType(module, *type);
    if (failed)
        Py_CLEAR(module);
    return module;
}
