/* The state of a handle, for diagnose(). */
#include "native.h"

#include <infermeter/host.h>

/* The name in the entry at `block`, as bytes. The daemon gave the block, so nothing there is trusted. */
static PyObject *name_at(infermeter *m, uint32_t block) {
    const char *dictionary = m->inherited.dictionary;
    size_t end = m->inherited.dictionary_end;
    size_t start = (size_t)block * IMSHM_BLOCK_BYTES;
    if (!dictionary || start < IMSHM_HEADER_BYTES || start >= end)
        return PyBytes_FromString("");
    start += sizeof(struct imshm_entry) + IMSHM_ENTRY(dictionary, block)->bound_count * sizeof(double);
    start = Py_MIN(start, end);
    return PyBytes_FromStringAndSize(dictionary + start, (Py_ssize_t)strnlen(dictionary + start, end - start));
}

static PyObject *describe_verdict(infermeter *m, const struct imshm_header *header, int which) {
    uint64_t word = header ? IMSHM_LOAD(&header->verdicts[which]) : 0;
    return Py_BuildValue("IN", (unsigned)(word >> 32), word ? name_at(m, (uint32_t)word) : PyBytes_FromString(""));
}

static unsigned long long read_tally(const struct imshm_header *header, enum imshm_tally which) {
    return header ? IMSHM_LOAD(&header->tally[which]) : 0;
}

PyObject *describe_handle(infermeter *m) {
    /* First, because this is where a forked child makes its segment, or fails to. */
    struct imshm_header *header = segment_of(m);
    int level = header ? (int)infermeter_get_level(m) : -1;
    const char *channel = m ? m->inherited.channel : "";
    return Py_BuildValue("izisN(KKK)(NNN)", infermeter_error(m), infermeter_error_text(m), level, channel,
                         PyBool_FromLong(infermeter_has_daemon(m)), read_tally(header, IMSHM_DROPPED_RING_FULL),
                         read_tally(header, IMSHM_DROPPED_RING_BUSY), read_tally(header, IMSHM_DROPPED_NO_RING),
                         describe_verdict(m, header, 0), describe_verdict(m, header, 1),
                         describe_verdict(m, header, 2));
}
