/* From Python's arguments to C's. A wrong type is a programming error and raises; a wrong value is data. */
#include "native.h"

bool strict;

/* Keywords mostly come in the order of the names, so the one at `likely` is tried first. */
static Py_ssize_t position_of(const struct signature *signature, PyObject *keyword, Py_ssize_t likely) {
    if (signature->names[likely] && PyUnicode_CompareWithASCIIString(keyword, signature->names[likely]) == 0)
        return likely;
    for (Py_ssize_t i = 0; signature->names[i]; i++)
        if (PyUnicode_CompareWithASCIIString(keyword, signature->names[i]) == 0)
            return i;
    return -1;
}

bool unpack(const struct signature *signature, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
            PyObject **out) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!signature->names[i]) {
            PyErr_Format(PyExc_TypeError, "%s() takes at most %zd arguments (%zd given)", signature->function, i,
                         count);
            return false;
        }
        out[i] = args[i];
    }
    Py_ssize_t named = keywords ? Py_SIZE(keywords) : 0;
    Py_ssize_t at = count - 1;
    for (Py_ssize_t i = 0; i < named; i++) {
        PyObject *keyword = PyTuple_GetItem(keywords, i);
        at = position_of(signature, keyword, at + 1);
        if (at < 0 || out[at]) {
            PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", signature->function,
                         at < 0 ? "an unexpected keyword" : "multiple values for", keyword);
            return false;
        }
        out[at] = args[count + i];
    }
    for (Py_ssize_t i = count; i < signature->required; i++) {
        if (out[i])
            continue;
        PyErr_Format(PyExc_TypeError, "%s() is missing the argument '%s'", signature->function, signature->names[i]);
        return false;
    }
    return true;
}

bool check_value(bool valid, const char *rule) {
    if (valid || !strict)
        return true;
    PyErr_SetString(PyExc_ValueError, rule);
    return false;
}

PyObject *raise_wrong_type(const char *rule, PyObject *object) {
    PyObject *name = PyObject_GetAttrString((PyObject *)Py_TYPE(object), "__name__");
    if (name)
        PyErr_Format(PyExc_TypeError, "%s, not %S", rule, name);
    Py_XDECREF(name);
    return NULL;
}

bool read_any_number(PyObject *object, double *number) {
    *number = PyLong_CheckExact(object) ? PyLong_AsDouble(object) : PyFloat_AsDouble(object);
    if (LIKELY(*number != -1 || !PyErr_Occurred()))
        return true;
    if (strict || !PyErr_ExceptionMatches(PyExc_OverflowError))
        return false;
    PyErr_Clear();
    *number = NAN;
    return true;
}

/* -1 stands for every integer that does not fit. */
static bool read_integer(PyObject *object, long long *integer) {
    int overflow;
    *integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    return *integer != -1 || !PyErr_Occurred();
}

bool read_count(PyObject *object, uint32_t *count) {
    long long integer;
    if (!object)
        return true;
    if (!read_integer(object, &integer))
        return false;
    bool valid = integer >= 0 && integer <= IMSHM_MAX_COUNT;
    *count = valid ? (uint32_t)integer : UINT32_MAX;
    return check_value(valid, "A count must be from 0 to 2**31 - 1.");
}

bool read_long_count(PyObject *object, uint64_t *count) {
    long long integer;
    if (!object)
        return true;
    if (!read_integer(object, &integer))
        return false;
    *count = integer >= 0 ? (uint64_t)integer : UINT64_MAX;
    return check_value(integer >= 0, "A round or a context must be from 0 to 2**63 - 1.");
}

bool read_time(infermeter *m, PyObject *object, uint64_t *ns) {
    long long integer;
    if (!object || object == Py_None) {
        *ns = infermeter_now(m);
        return true;
    }
    if (!read_integer(object, &integer)) {
        if (PyFloat_Check(object))
            PyErr_SetString(PyExc_TypeError, "a time is an int of nanoseconds: pass seconds through "
                                             "infermeter.from_monotonic() or infermeter.from_unix()");
        return false;
    }
    *ns = integer < 0 ? 0 : (uint64_t)integer;
    return check_value(integer >= 0, "A time must come from Meter.now() or time.monotonic_ns().");
}

bool read_only_time(const char *function, infermeter *m, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                    uint64_t *ns) {
    const struct signature signature = {function, 0, {"at"}};
    PyObject *at = NULL;
    return unpack(&signature, args, count, keywords, &at) && read_time(m, at, ns);
}

PyObject *read_text(PyObject *object) {
    PyObject *text;
    if (PyUnicode_Check(object))
        text = PyUnicode_AsEncodedString(object, "utf-8", "surrogatepass");
    else if (PyBytes_Check(object))
        text = PyBytes_FromObject(object); /* of exactly that type, so that replace() below is its own */
    else
        return raise_wrong_type("expected a str or bytes", object);
    if (text && memchr(PyBytes_AsString(text), 0, (size_t)PyBytes_Size(text)))
        replace_reference(&text, PyObject_CallMethod(text, "replace", "cy", 0, "\xef\xbf\xbd"));
    return text;
}

bool read_labels(PyObject *texts, const char *labels[LABEL_TEXTS + 1]) {
    for (Py_ssize_t i = 0; i < PyList_Size(texts) && i < LABEL_TEXTS; i++) {
        labels[i] = PyBytes_AsString(PyList_GetItem(texts, i));
        if (!labels[i])
            return false;
    }
    return true;
}

void count_bad_value(infermeter *m) {
    struct imshm_header *header = imcore_active(m);
    if (header)
        IMCORE_TALLY(header, IMSHM_INVALID_VALUE, 1);
}
