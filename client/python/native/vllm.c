/* What the vLLM plugin cannot do from Python: its loop over a step's outputs, which would take half of its time
 * there, and a built-in metric of its own. */
#include "bulk.h"

enum { REQUEST_ID, EVENTS, NEW_TOKEN_IDS, FIELD_COUNT };

/* The outputs are structs of one type. Calling its descriptors takes a third of the time of looking up names. */
static struct {
    PyObject *type;
    PyObject *descriptors[FIELD_COUNT];
    descrgetfunc getters[FIELD_COUNT];
} known;

static bool learn_type(PyObject *type) {
    static const char *const NAMES[FIELD_COUNT] = {"request_id", "events", "new_token_ids"};
    replace_reference(&known.type, NULL);
    for (int i = 0; i < FIELD_COUNT; i++) {
        replace_reference(&known.descriptors[i], PyObject_GetAttrString(type, NAMES[i]));
        if (!known.descriptors[i])
            return false;
        known.getters[i] = __extension__(descrgetfunc) PyType_GetSlot(Py_TYPE(known.descriptors[i]), Py_tp_descr_get);
        if (!known.getters[i])
            return raise_wrong_type("an output's field must be a descriptor", known.descriptors[i]) != NULL;
    }
    replace_reference(&known.type, Py_NewRef(type));
    return true;
}

/* Returns 1 if it is dealt with, 0 if it has events, and -1 with an exception. */
static int gather_output(PyObject *output, PyObject *requests, struct outputs *gathered) {
    PyObject *fields[FIELD_COUNT] = {0};
    PyObject *type = (PyObject *)Py_TYPE(output);
    int status = LIKELY(type == known.type) || learn_type(type) ? 1 : -1;
    for (int i = 0; i < FIELD_COUNT && status > 0; i++) {
        fields[i] = known.getters[i](known.descriptors[i], output, type);
        status = fields[i] ? 1 : -1;
    }
    if (status > 0 && fields[EVENTS] != Py_None)
        status = 0;
    Py_ssize_t tokens = status > 0 ? PyObject_Size(fields[NEW_TOKEN_IDS]) : 0;
    /* One that was aborted is no longer there. */
    PyObject *request = tokens > 0 ? PyDict_GetItem(requests, fields[REQUEST_ID]) : NULL;
    if (tokens < 0 || (request && !outputs_add(gathered, request, (uint32_t)Py_MIN(tokens, IMSHM_MAX_COUNT))))
        status = -1;
    for (int i = 0; i < FIELD_COUNT; i++)
        Py_XDECREF(fields[i]);
    return status;
}

static PyObject *record_outputs(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *outputs;
    PyObject *requests;
    unsigned long long ns;
    if (!PyArg_ParseTuple(args, "O!O!K", &PyList_Type, &outputs, &PyDict_Type, &requests, &ns))
        return NULL;
    struct outputs gathered;
    outputs_start(&gathered, NULL, ns);
    PyObject *eventful = PyList_New(0);
    for (Py_ssize_t i = 0; eventful && i < Py_SIZE(outputs); i++) {
        PyObject *output = Py_NewRef(PyList_GetItem(outputs, i));
        int status = gather_output(output, requests, &gathered);
        if (status < 0 || (status == 0 && PyList_Append(eventful, output) != 0))
            Py_CLEAR(eventful);
        Py_DECREF(output);
    }
    outputs_record(&gathered);
    return eventful;
}

PyObject *meter_note_vllm_forwarder(struct meter *self, PyObject *Py_UNUSED(none)) {
    infermeter_counter_id forwarders = {imcore_register(self->m, IMSHM_COUNTER | IMSHM_BUILTIN, 0,
                                                        "infermeter_vllm_forwarders_total", NULL, NULL, NULL, 0)};
    infermeter_add(self->m, forwarders, 1);
    Py_RETURN_NONE;
}

PyMethodDef VLLM_FUNCTIONS[] = {
    METHOD("record_vllm_outputs", record_outputs, METH_VARARGS,
           "record_vllm_outputs(outputs, requests, at, /)\n--\n\n"
           "Records each output in the Request of its id, except those with events, which it returns."),
    {0},
};
