#include "gpu/xid.h"

#include "base/alloc.h"

const char *const XID_SOURCE_NAMES[XID_SOURCES] = {"device", "program"};

/* The faults of programs are those that NVIDIA's Kubernetes device plugin does not hold against a card. */
static const struct xid_info {
    unsigned code;
    enum xid_source source;
    const char *meaning;
} XIDS[] = {
    {13, XID_OF_PROGRAM, "a kernel raised an exception"},
    {31, XID_OF_PROGRAM, "a kernel used a bad address"},
    {43, XID_OF_PROGRAM, "a program was stopped after a fault"},
    {45, XID_OF_PROGRAM, "a program's work was cleared away"},
    {48, XID_OF_DEVICE, "an uncorrected memory error"},
    {63, XID_OF_DEVICE, "a row of memory is to be remapped"},
    {64, XID_OF_DEVICE, "a row of memory could not be remapped"},
    {68, XID_OF_PROGRAM, "the video decoder raised an exception"},
    {74, XID_OF_DEVICE, "an NVLink error"},
    {79, XID_OF_DEVICE, "it has fallen off the bus"},
    {92, XID_OF_DEVICE, "many corrected memory errors"},
    {94, XID_OF_DEVICE, "a memory error that struck one program"},
    {95, XID_OF_DEVICE, "a memory error that struck every program"},
    {109, XID_OF_PROGRAM, "a switch between programs timed out"},
    {119, XID_OF_DEVICE, "its system processor did not answer"},
    {120, XID_OF_DEVICE, "its system processor failed"},
};

static const struct xid_info *find(unsigned code) {
    for (size_t i = 0; i < COUNT_OF(XIDS); i++)
        if (XIDS[i].code == code)
            return &XIDS[i];
    return NULL;
}

const char *xid_meaning(unsigned code) {
    const struct xid_info *info = find(code);
    return info ? info->meaning : NULL;
}

enum xid_source xid_source(unsigned code) {
    const struct xid_info *info = find(code);
    return info ? info->source : XID_OF_DEVICE;
}
