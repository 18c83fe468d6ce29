/* The module infermeter._native. */
#include "native.h"

static PyObject *set_strict(PyObject *Py_UNUSED(module), PyObject *on) {
    int truth = PyObject_IsTrue(on);
    if (truth < 0)
        return NULL;
    strict = truth;
    Py_RETURN_NONE;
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
    PyObject *module = PyModule_Create(&MODULE);
    bool failed = !module || !add_types(module) || !prepare_context_probe() ||
                  PyModule_AddFunctions(module, SERIES_FUNCTIONS) || PyModule_AddFunctions(module, CLOCK_FUNCTIONS) ||
                  PyModule_AddFunctions(module, VLLM_FUNCTIONS) || PyModule_AddFunctions(module, GPU_FUNCTIONS) ||
                  PyModule_AddStringConstant(module, "VERSION", INFERMETER_VERSION);
    if (failed)
        Py_CLEAR(module);
    return module;
}
