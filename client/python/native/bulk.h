/* Gathering a step's outputs for one call. */
#pragma once

#include "native.h"

#include <infermeter/bulk.h>

enum { OUTPUTS_AT_ONCE = 256 };

/* Start it with outputs_start, and end with outputs_record even after an error. */
struct outputs {
    infermeter *m;
    uint64_t ns;
    size_t count;
    infermeter_output items[OUTPUTS_AT_ONCE];
    PyObject *requests[OUTPUTS_AT_ONCE]; /* each is kept alive until it is recorded; NULL for a verify */
};

void outputs_start(struct outputs *outputs, infermeter *m, uint64_t ns);

/* Raises unless `request` is a Request, which may be of any meter. */
bool outputs_add(struct outputs *outputs, PyObject *request, uint32_t tokens);

void outputs_record(struct outputs *outputs);
