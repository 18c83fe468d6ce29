/* Opens handles, and closes them all when the program ends normally. That waits for the C library's exit,
 * so that atexit handlers, threads and finalisers have all made their records. */
#include "native.h"

#include <infermeter/host.h>

struct opened {
    infermeter *m;
    struct opened *earlier;
};

static struct opened *latest;
static bool has_failed;
static bool status_1_is_failure;

static void close_all(int status, void *Py_UNUSED(none)) {
    /* An interpreter that still runs was cut short by some library's call of exit(). */
    if (Py_IsInitialized() || has_failed || (status_1_is_failure && status == 1))
        return;
    for (struct opened *opened = latest; opened; opened = opened->earlier)
        infermeter_close(opened->m);
}

#ifdef __GLIBC__
static void watch_exit(void) {
    on_exit(close_all, NULL);
}
#else
static void close_all_with_no_status(void) {
    close_all(0, NULL);
}

static void watch_exit(void) {
    atexit(close_all_with_no_status);
}
#endif

infermeter *handle_open(const char *model, const char *const *labels) {
    struct opened *opened = malloc(sizeof *opened);
    if (!opened)
        return NULL;
    if (!latest)
        watch_exit();
    *opened = (struct opened){infermeter_open_labelled(model, labels), latest};
    latest = opened;
    return opened->m;
}

static bool is_text(PyObject *object, const char *text) {
    return object && PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, text) == 0;
}

/* multiprocessing catches what a worker raises, and frees the worker's frames before the process ends. */
static bool worker_has_returned(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame || !is_text(PyDict_GetItemString(PyEval_GetGlobals(), "__name__"), "multiprocessing.process"))
        return false;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *name = PyObject_GetAttrString(code, "co_name");
    bool has_returned = is_text(name, "_bootstrap");
    Py_XDECREF(name);
    Py_DECREF(code);
    return has_returned;
}

bool process_is_ending(void) {
    if (has_failed || !Py_IsInitialized())
        return true;
    /* A deallocator may run while an exception is on its way. */
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool is_ending = worker_has_returned();
    PyErr_Restore(type, value, traceback);
    return is_ending;
}

PyObject *judge_exit(PyObject *Py_UNUSED(module), PyObject *args) {
    int failed;
    int failed_if_1;
    if (!PyArg_ParseTuple(args, "pp", &failed, &failed_if_1))
        return NULL;
    has_failed = failed;
    status_1_is_failure = failed_if_1;
    Py_RETURN_NONE;
}
