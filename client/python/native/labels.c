/* The base of every metric, and labels(). Engines call that before each update, so a known child is
 * found from the caller's own objects, with no str(), no tuple and no Python frame. Anything else,
 * mistakes included, goes to the Python method _child. */
#include "native.h"

#include <structmember.h>

/* Types whose equal values print alike, and whose hash and == run no Python code. */
static inline bool is_plain(PyObject *value) {
    return PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) || value == Py_None;
}

/* Label names and values are kept in arrays, because the stable ABI reads a tuple's items by calls. */
static PyObject **copy_items(PyObject *tuple) {
    Py_ssize_t count = Py_SIZE(tuple);
    PyObject **items = (PyObject **)PyMem_Malloc((size_t)count * sizeof(PyObject *));
    for (Py_ssize_t i = 0; items && i < count; i++)
        items[i] = Py_NewRef(PyTuple_GetItem(tuple, i));
    return items;
}

static void free_items(PyObject **items, Py_ssize_t count) {
    for (Py_ssize_t i = 0; items && i < count; i++)
        Py_DECREF(items[i]);
    PyMem_Free((void *)items);
}

/* The types must match too: 1 == True, but they are different labels. */
static inline bool same(PyObject *a, PyObject *b) {
    if (LIKELY(a == b))
        return true;
    return Py_TYPE(a) == Py_TYPE(b) && is_plain(a) && PyObject_Hash(a) == PyObject_Hash(b) &&
           PyObject_RichCompareBool(a, b, Py_EQ) == 1;
}

/* Borrows the label values, in the order of the names. Returns false unless the call is a right one. */
static inline bool gather(struct metric *self, PyObject *args, PyObject *keywords, PyObject **values) {
    Py_ssize_t count = self->label_count;
    Py_ssize_t named = keywords ? PyDict_Size(keywords) : 0;
    if (!count || count > IMSHM_MAX_LABELS)
        return false;
    if (!named && Py_SIZE(args) == count) {
        for (Py_ssize_t i = 0; i < count; i++)
            values[i] = PyTuple_GetItem(args, i);
        return true;
    }
    if (named != count || Py_SIZE(args))
        return false;
    PyObject *name;
    PyObject *value;
    Py_ssize_t position = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyDict_Next(keywords, &position, &name, &value);
        /* Keywords mostly come in the order of the names, so the search starts there. */
        Py_ssize_t at = i;
        while (!LIKELY(same(name, self->labelnames[at]))) {
            at = at + 1 < count ? at + 1 : 0;
            if (at == i)
                return false;
        }
        values[at] = value;
    }
    return true;
}

/* The slot of these values, or the empty one where they would go. */
static inline struct child_slot *find_slot(struct metric *self, Py_uhash_t hash, PyObject *const *values) {
    Py_ssize_t count = self->label_count;
    for (size_t at = hash >> 32;; at++) {
        struct child_slot *slot = &self->slots[at & (self->slot_count - 1)];
        if (!slot->values)
            return slot;
        if (slot->hash != hash)
            continue;
        Py_ssize_t i = 0;
        while (i < count && same(values[i], slot->values[i]))
            i++;
        if (i == count)
            return slot;
    }
}

static void free_slots(struct child_slot *slots, size_t count, Py_ssize_t label_count) {
    for (size_t i = 0; i < count; i++) {
        free_items(slots[i].values, label_count);
        Py_XDECREF((PyObject *)slots[i].child);
    }
    PyMem_Free(slots);
}

/* Moves the children that were not removed into a table at most a quarter full. */
static void rebuild(struct metric *self) {
    struct child_slot *old = self->slots;
    size_t old_count = self->slot_count;
    size_t live = 0;
    size_t count = 4;
    for (size_t i = 0; i < old_count; i++)
        live += old[i].values && !old[i].child->removed;
    while (count < 4 * live)
        count *= 2;
    struct child_slot *slots = PyMem_Malloc(count * sizeof *slots);
    if (!slots)
        return;
    memset(slots, 0, count * sizeof *slots);
    self->slots = slots;
    self->slot_count = count;
    self->slots_used = live;
    for (size_t i = 0; i < old_count; i++) {
        if (!old[i].values || old[i].child->removed)
            continue;
        *find_slot(self, old[i].hash, old[i].values) = old[i];
        old[i] = (struct child_slot){0};
    }
    free_slots(old, old_count, self->label_count); /* last, as it can run finalisers */
}

static void cache_child(struct metric *self, Py_uhash_t hash, PyObject *key, PyObject *child) {
    if (self->slots_used >= self->slot_count / 2)
        rebuild(self);
    PyObject **values = self->slots_used < self->slot_count / 2 ? copy_items(key) : NULL;
    if (!values)
        return;
    struct child_slot *slot = find_slot(self, hash, values);
    struct child_slot old = *slot;
    *slot = (struct child_slot){hash, values, (struct metric *)Py_NewRef(child)};
    self->slots_used += !old.values;
    free_items(old.values, self->label_count);
    Py_XDECREF((PyObject *)old.child);
}

static PyObject *call_python_child(struct metric *self, PyObject *args, PyObject *keywords) {
    return PyObject_CallMethod((PyObject *)self, "_child", "OO", args, keywords ? keywords : Py_None);
}

static __attribute__((noinline)) PyObject *look_up_slowly(struct metric *self, Py_uhash_t hash, PyObject *const *values,
                                                          Py_ssize_t count) {
    PyObject *key = PyTuple_New(count);
    for (Py_ssize_t i = 0; key && i < count; i++)
        PyTuple_SetItem(key, i, hand_over(values[i]));
    PyObject *child = key ? call_python_child(self, key, NULL) : NULL;
    if (child && PyObject_TypeCheck(child, metric_type))
        cache_child(self, hash, key, child);
    Py_XDECREF(key);
    return child;
}

/* Not a vectorcall: for labels(**mapping), the interpreter would unpack the dictionary it has just built. */
static PyObject *labels(struct metric *self, PyObject *args, PyObject *keywords) {
    PyObject *values[IMSHM_MAX_LABELS];
    if (!gather(self, args, keywords, values))
        return call_python_child(self, args, keywords);
    Py_ssize_t count = self->label_count;
    Py_uhash_t hash = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the names are distinct, so each got a value. */
        if (!LIKELY(is_plain(values[i])))
            return call_python_child(self, args, keywords);
        hash = (hash + (Py_uhash_t)PyObject_Hash(values[i])) * 0x9e3779b97f4a7c15U;
    }
    struct metric *child = self->slots ? find_slot(self, hash, values)->child : NULL;
    return LIKELY(child && !child->removed) ? Py_NewRef((PyObject *)child) : look_up_slowly(self, hash, values, count);
}

static PyObject *accept_labels(struct metric *self, PyObject *labelnames) {
    if (self->labelnames || !PyTuple_CheckExact(labelnames))
        return PyErr_Format(PyExc_TypeError, "label names are given once, as a tuple");
    self->labelnames = copy_items(labelnames);
    if (!self->labelnames)
        return PyErr_NoMemory();
    self->label_count = Py_SIZE(labelnames);
    Py_RETURN_NONE;
}

static int traverse(struct metric *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    for (size_t i = 0; i < self->slot_count; i++)
        Py_VISIT(self->slots[i].child);
    return 0;
}

static int clear(struct metric *self) {
    struct child_slot *slots = self->slots;
    size_t count = self->slot_count;
    self->slots = NULL;
    self->slot_count = 0;
    self->slots_used = 0;
    free_slots(slots, count, self->label_count);
    return 0;
}

static void deallocate(struct metric *self) {
    PyObject_GC_UnTrack(self);
    clear(self);
    free_items(self->labelnames, self->label_count);
    free_subclass_instance(self);
}

static PyMethodDef METHODS[] = {
    METHOD("labels", labels, METH_VARARGS | METH_KEYWORDS,
           "labels($self, /, *labelvalues, **labelkwargs)\n--\n\nThe child with these label values."),
    METHOD("_accept_labels", accept_labels, METH_O, NULL),
    {0},
};

static PyMemberDef MEMBERS[] = {
    {"_ref", T_ULONGLONG, offsetof(struct metric, ref), 0, NULL},
    {"_sets", T_ULONGLONG, offsetof(struct metric, sets), READONLY, NULL},
    {"_observable", T_BOOL, offsetof(struct metric, observable), 0, NULL},
    {"_adjustable", T_BOOL, offsetof(struct metric, adjustable), 0, NULL},
    {"_removed", T_BOOL, offsetof(struct metric, removed), 0, NULL},
    {0},
};

static PyType_Slot SLOTS[] = {
    SLOT(tp_new, PyType_GenericNew),
    SLOT(tp_dealloc, deallocate),
    SLOT(tp_traverse, traverse),
    SLOT(tp_clear, clear),
    SLOT(tp_methods, METHODS),
    SLOT(tp_members, MEMBERS),
    {0},
};

PyType_Spec METRIC_SPEC = {
    .name = TYPE_NAME("Metric"),
    .basicsize = sizeof(struct metric),
    .flags = TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = SLOTS,
};
