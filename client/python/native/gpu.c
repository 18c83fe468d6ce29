/* infermeter/cuda.h, for infermeter._gpu. A timer's calls never wait for the GPU, so they keep the GIL. */
#include "native.h"

#include <infermeter/cuda.h>
#include <infermeter/log.h>

struct gpu_timer {
    PyObject ob_base;
    infermeter_cuda *gpu;
    unsigned open_lanes;
    unsigned long thread; /* that has them open */
};

/* The handle that the injected kernel tracer records into, if it is one of ours. */
static infermeter *traced;

/* Neither library is loaded for our sake: a process that lacks one has no use for it. */
static bool find_loaded(const char *library_name, void *function, const char *name) {
    void *library = dlopen(library_name, RTLD_NOW | RTLD_NOLOAD);
    bool found = library && imcuda_find(library, function, name, NULL);
    dlerror();
    return found;
}

/* Looking for a library that is not there takes system calls. */
static bool may_look_again(uint64_t *looked_ns) {
    uint64_t now_ns = imcore_clock_ns(CLOCK_MONOTONIC);
    bool is_due = !*looked_ns || now_ns - *looked_ns > 1000000000;
    if (is_due)
        *looked_ns = now_ns;
    return is_due;
}

static void *current_cuda_context(void) {
    static int (*get_context)(void **context);
    static uint64_t looked_ns;
    void *context = NULL;
    if (!get_context && may_look_again(&looked_ns))
        find_loaded("libcuda.so.1", &get_context, "cuCtxGetCurrent");
    return get_context && !get_context(&context) ? context : NULL;
}

/* This and the next wait for the tracer's thread, which may be stuck in CUPTI. */
static void adopt_tracer(infermeter *m) {
    bool (*adopt)(infermeter * m);
    if (traced || !segment_of(m) || !find_loaded("libinfermeter-cupti.so", &adopt, "imcupti_adopt"))
        return;
    traced = m;
    PyThreadState *state = PyEval_SaveThread();
    bool has_adopted = adopt(m);
    PyEval_RestoreThread(state);
    if (!has_adopted)
        traced = NULL;
}

void gpu_before_closing(infermeter *m) {
    void (*stop)(void);
    if (!m || m != traced || !find_loaded("libinfermeter-cupti.so", &stop, "infermeter_cupti_stop"))
        return;
    PyThreadState *state = PyEval_SaveThread();
    stop();
    PyEval_RestoreThread(state);
    traced = NULL;
}

/* Or its kernels would pass for those of the traced model's lanes. */
static void keep_from_tracer(infermeter_cuda *gpu) {
    static bool has_warned;
    gpu->tracer_enter = NULL;
    if (!has_warned)
        has_warned = infermeter_log(
            gpu->m, INFERMETER_LOG_WARN,
            "a process traces kernels for one model, so this one's are in another's lane (none)", NULL, 0);
}

PyObject *meter_use_gpu(struct meter *self, PyObject *args) {
    const char *uuid = NULL;
    struct imcuda_driver driver;
    if (!PyArg_ParseTuple(args, "|z:use_gpu", &uuid))
        return NULL;
    bool is_named = uuid || (current_cuda_context() && !imcuda_name_device(self->m, &driver));
    if (uuid)
        infermeter_use_gpu(self->m, uuid);
    if (is_named)
        adopt_tracer(self->m);
    return PyBool_FromLong(is_named);
}

PyObject *meter_times_lanes(struct meter *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(infermeter_get_level(self->m) >= INFERMETER_LEVEL_LANES);
}

PyObject *meter_count_untimed(struct meter *self, PyObject *Py_UNUSED(none)) {
    struct imshm_header *header = imcore_active(self->m);
    if (header)
        IMCORE_TALLY(header, IMSHM_DROPPED_GPU_CALL_FAILED, 1);
    Py_RETURN_NONE;
}

PyObject *meter_open_gpu_timer(struct meter *self, PyObject *Py_UNUSED(none)) {
    struct gpu_timer *timer = PyObject_New(struct gpu_timer, gpu_timer_type);
    if (!timer)
        return NULL;
    *timer = (struct gpu_timer){.ob_base = timer->ob_base, .gpu = infermeter_cuda_open(self->m)};
    adopt_tracer(self->m);
    if (timer->gpu && traced && traced != self->m)
        keep_from_tracer(timer->gpu);
    return (PyObject *)timer;
}

static PyObject *cuda_context(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyLong_FromVoidPtr(current_cuda_context());
}

PyMethodDef GPU_FUNCTIONS[] = {METHOD("cuda_context", cuda_context, METH_NOARGS, NULL), {0}};

/* Returns the lane's number for end(), or None if another thread has the timer, or the lane is open already. */
static PyObject *begin(struct gpu_timer *self, PyObject *args) {
    const char *name;
    unsigned long long stream;
    if (!PyArg_ParseTuple(args, "yK", &name, &stream))
        return NULL;
    if (self->open_lanes && self->thread != PyThread_get_thread_ident())
        Py_RETURN_NONE;
    infermeter_cuda_lane_id id = infermeter_cuda_lane(self->gpu, name);
    if (id.number && self->gpu->lanes[id.number - 1].opened)
        Py_RETURN_NONE;
    infermeter_cuda_collect(self->gpu);
    infermeter_cuda_begin(self->gpu, id, (struct CUstream_st *)(uintptr_t)stream);
    self->thread = PyThread_get_thread_ident();
    self->open_lanes++;
    return PyLong_FromUnsignedLong(id.number);
}

static PyObject *end(struct gpu_timer *self, PyObject *number) {
    infermeter_cuda_end(self->gpu, (infermeter_cuda_lane_id){(uint32_t)PyLong_AsUnsignedLongMask(number)});
    self->open_lanes--;
    return PyErr_Occurred() ? NULL : hand_over(Py_None);
}

/* Gives this thread's launches back to the timer's lanes, after a lane of another timer has ended inside them. */
static PyObject *resume(struct gpu_timer *self, PyObject *Py_UNUSED(none)) {
    if (IMCUDA_USABLE(self->gpu) && self->open_lanes && self->thread == PyThread_get_thread_ident())
        imcuda_tell_tracer(self->gpu);
    Py_RETURN_NONE;
}

static PyObject *collect(struct gpu_timer *self, PyObject *Py_UNUSED(none)) {
    infermeter_cuda_collect(self->gpu);
    Py_RETURN_NONE;
}

static PyObject *close_timer(struct gpu_timer *self, PyObject *Py_UNUSED(none)) {
    infermeter_cuda_close(self->gpu);
    self->gpu = NULL;
    Py_RETURN_NONE;
}

/* Its events are left to the driver, which may be half gone when the interpreter frees what is left. */
static void deallocate(struct gpu_timer *self) {
    free_instance(self, PyObject_Free);
}

static PyMethodDef METHODS[] = {
    METHOD("begin", begin, METH_VARARGS, NULL),
    METHOD("end", end, METH_O, NULL),
    METHOD("resume", resume, METH_NOARGS, NULL),
    METHOD("collect", collect, METH_NOARGS, NULL),
    METHOD("close", close_timer, METH_NOARGS, NULL),
    NO_PICKLING,
    {0},
};

static PyType_Slot SLOTS[] = {SLOT(tp_dealloc, deallocate), SLOT(tp_methods, METHODS), {0}};

PyType_Spec GPU_TIMER_SPEC = {
    .name = TYPE_NAME("GpuTimer"),
    .basicsize = sizeof(struct gpu_timer),
    .flags = MADE_BY_METER,
    .slots = SLOTS,
};
