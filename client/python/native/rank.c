/* Meter's methods for groups: processes that step together. */
#include "native.h"

#include <infermeter/rank.h>

static PyObject *read_group(PyObject *object) {
    PyObject *group = read_text(object);
    if (group && !check_value(PyBytes_Size(group) > 0, "A group must have a name."))
        Py_CLEAR(group);
    return group;
}

PyObject *meter_join(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"join", 3, {"group", "rank", "ranks", "stage"}};
    PyObject *given[4] = {0};
    uint32_t rank = 0;
    uint32_t ranks = 0;
    uint32_t stage = 0;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_count(given[1], &rank) ||
        !read_count(given[2], &ranks) || !read_count(given[3], &stage) ||
        !check_value(rank < ranks && stage < ranks, "A rank and its stage must be below the number of ranks."))
        return NULL;
    PyObject *group = read_group(given[0]);
    if (!group)
        return NULL;
    infermeter_join_stage(self->m, PyBytes_AsString(group), rank, ranks, stage);
    Py_DECREF(group);
    self->is_rank = true;
    Py_RETURN_NONE;
}

static PyObject *join_as_no_rank(struct meter *self, PyObject *name, void (*join)(infermeter *, const char *)) {
    PyObject *group = read_group(name);
    if (!group)
        return NULL;
    join(self->m, PyBytes_AsString(group));
    Py_DECREF(group);
    self->is_rank = false;
    Py_RETURN_NONE;
}

PyObject *meter_join_front_end(struct meter *self, PyObject *name) {
    return join_as_no_rank(self, name, infermeter_join_front_end);
}

PyObject *meter_join_scheduler(struct meter *self, PyObject *name) {
    return join_as_no_rank(self, name, infermeter_join_scheduler);
}

PyObject *meter_arrive(struct meter *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    static const struct signature SIGNATURE = {"arrive", 1, {"round", "at"}};
    PyObject *given[2] = {0};
    uint64_t round = 0;
    uint64_t ns;
    if (!unpack(&SIGNATURE, args, count, keywords, given) || !read_long_count(given[0], &round) ||
        !read_time(self->m, given[1], &ns) || !check_value(self->is_rank, "Only a rank arrives: call join() first."))
        return NULL;
    /* Passed on, it would take the place of the rank's last true round. */
    if (round == UINT64_MAX)
        count_bad_value(self->m);
    else
        infermeter_arrive(self->m, round, ns);
    Py_RETURN_NONE;
}
