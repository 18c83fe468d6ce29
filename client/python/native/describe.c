/* The state of a handle, for diagnose(). */
#include "native.h"

static bool daemon_serves(const char *channel) {
    int directory = open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return false;
    bool served = imshm_is_locked(directory, imshm_channel_byte(channel));
    close(directory);
    return served;
}

PyObject *describe_handle(infermeter *m) {
    /* First, because this is where a forked child makes its segment, or fails to. */
    struct imshm_header *header = imcore_header(m);
    int level = header && header != &m->inherited.off ? (int)infermeter_get_level(m) : -1;
    const char *channel = m ? m->inherited.channel : "";
    return Py_BuildValue("izisN", infermeter_error(m), infermeter_error_text(m), level, channel,
                         PyBool_FromLong(daemon_serves(channel)));
}
