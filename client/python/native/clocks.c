/* From float seconds to the nanoseconds that every call takes. The caller names the clock, and a time
 * of the other one raises, since it would be wrong by decades. */
#include "native.h"

/* Less than this is the scatter of reading two clocks, and more is a step of the wall clock. */
enum { LEAST_STEP_NS = 10000 };

struct clocks {
    int64_t monotonic_ns;
    int64_t unix_offset_ns;
};

/* The offset is kept until a reading rules it out, so that equal times stay equal and ordered ones ordered. */
static struct clocks read_clocks(void) {
    static int64_t offset_ns;
    int64_t before_ns = (int64_t)imcore_clock_ns(CLOCK_MONOTONIC);
    int64_t unix_ns = (int64_t)imcore_clock_ns(CLOCK_REALTIME);
    int64_t after_ns = (int64_t)imcore_clock_ns(CLOCK_MONOTONIC);
    int64_t least_ns = unix_ns - after_ns;
    int64_t most_ns = unix_ns - before_ns;
    if (offset_ns < least_ns - LEAST_STEP_NS || offset_ns > most_ns + LEAST_STEP_NS)
        offset_ns = least_ns + (most_ns - least_ns) / 2;
    return (struct clocks){after_ns, offset_ns};
}

static bool read_seconds(PyObject *object, int64_t *ns) {
    const double MOST_SECONDS = 9e9; /* fits 63 bits as nanoseconds */
    double seconds = PyFloat_AsDouble(object);
    if (seconds == -1 && PyErr_Occurred())
        return false;
    if (!(seconds >= 0 && seconds < MOST_SECONDS)) {
        PyErr_Format(PyExc_ValueError, "%R is not a time in seconds", object);
        return false;
    }
    /* In two parts, as a double cannot hold a Unix time's nanoseconds. */
    int64_t whole = (int64_t)seconds;
    int64_t half_ns = (int64_t)((seconds - (double)whole) * 2e9);
    *ns = whole * 1000000000 + (half_ns + 1) / 2;
    return true;
}

static PyObject *convert(PyObject *seconds, bool is_unix) {
    int64_t ns;
    if (!read_seconds(seconds, &ns))
        return NULL;
    /* Engines mark a milestone that was not reached with 0, as the client does. */
    if (!ns)
        return PyLong_FromLong(0);
    struct clocks clocks = read_clocks();
    int64_t from_monotonic_ns = llabs(ns - clocks.monotonic_ns);
    int64_t from_unix_ns = llabs(ns - clocks.monotonic_ns - clocks.unix_offset_ns);
    if (is_unix && from_monotonic_ns < from_unix_ns)
        return PyErr_Format(PyExc_ValueError, "%R is not from time.time(): use from_monotonic()", seconds);
    if (!is_unix && from_unix_ns < from_monotonic_ns)
        return PyErr_Format(PyExc_ValueError, "%R is not from time.monotonic(): use from_unix()", seconds);
    return PyLong_FromLongLong(is_unix ? ns - clocks.unix_offset_ns : ns);
}

static PyObject *from_monotonic(PyObject *Py_UNUSED(module), PyObject *seconds) {
    return convert(seconds, false);
}

static PyObject *from_unix(PyObject *Py_UNUSED(module), PyObject *seconds) {
    return convert(seconds, true);
}

PyMethodDef CLOCK_FUNCTIONS[] = {
    METHOD("from_monotonic", from_monotonic, METH_O,
           "from_monotonic(seconds, /)\n--\n\nA time from time.monotonic() or time.perf_counter(), for `at`."),
    METHOD("from_unix", from_unix, METH_O, "from_unix(seconds, /)\n--\n\nA time from time.time(), for `at`."),
    {0},
};
