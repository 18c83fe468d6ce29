/* A second translation unit, or a shared object, that records through its host's handle. */
#include <infermeter.h>

#ifdef __cplusplus
extern "C"
#endif
    void
    plugin_record(infermeter *m);

void plugin_record(infermeter *m) {
    infermeter_add(m, infermeter_counter(m, "events", NULL, NULL), 10);
}
