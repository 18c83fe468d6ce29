/* An exemplar's dictionary, as the C client's labels. Most are a few plain strings, which are read in place.
 * Anything else, mistakes included, goes to the Python method _encode_exemplar. */
#include "native.h"

#include <string.h>

/* One that is right under prometheus_client's legacy rules, and so under its others too. */
static bool is_plain_name(const char *name) {
    const char *end = name;
    while (*end == '_' || (*end >= 'a' && *end <= 'z') || (*end >= 'A' && *end <= 'Z') || (*end >= '0' && *end <= '9'))
        end++;
    bool starts_with_digit = *name >= '0' && *name <= '9';
    return end > name && !*end && !starts_with_digit && strncmp(name, "__", 2) != 0;
}

/* Borrows a str's UTF-8 and adds its length to *characters. NULL for what a C string cannot hold. */
static const char *read_plain_text(PyObject *object, Py_ssize_t *characters) {
    Py_ssize_t bytes;
    if (!PyUnicode_CheckExact(object))
        return NULL;
    const char *text = PyUnicode_AsUTF8AndSize(object, &bytes);
    if (!text) {
        PyErr_Clear();
        return NULL;
    }
    *characters += PyUnicode_GetLength(object);
    return strlen(text) == (size_t)bytes ? text : NULL;
}

/* No name is empty, so the limit on characters is also one on labels. */
static bool read_plain(PyObject *given, const char **labels) {
    PyObject *name;
    PyObject *value;
    Py_ssize_t position = 0;
    Py_ssize_t characters = 0;
    if (!PyDict_CheckExact(given))
        return false;
    while (PyDict_Next(given, &position, &name, &value)) {
        const char *name_text = read_plain_text(name, &characters);
        const char *value_text = name_text ? read_plain_text(value, &characters) : NULL;
        if (!value_text || !is_plain_name(name_text) || characters > EXEMPLAR_CHARACTERS)
            return false;
        *labels++ = name_text;
        *labels++ = value_text;
    }
    *labels = NULL;
    return true;
}

static bool read_encoded(PyObject *texts, const char **labels) {
    Py_ssize_t count = PyList_Size(texts);
    if (count < 0)
        return false;
    if (count % 2 || count > EXEMPLAR_TEXTS) {
        PyErr_SetString(PyExc_ValueError, "An exemplar has at most 128 labels, each a name and a value.");
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        labels[i] = PyBytes_AsString(PyList_GetItem(texts, i));
        if (!labels[i])
            return false;
    }
    labels[count] = NULL;
    return true;
}

PyObject *read_exemplar(struct metric *metric, PyObject *given, const char *labels[EXEMPLAR_TEXTS + 1]) {
    if (LIKELY(read_plain(given, labels)))
        return Py_NewRef(given);
    PyObject *texts = PyObject_CallMethod((PyObject *)metric, "_encode_exemplar", "(O)", given);
    if (texts && read_encoded(texts, labels))
        return texts;
    Py_XDECREF(texts);
    labels[0] = NULL;
    return NULL;
}
