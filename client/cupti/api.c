#include "api.h"

#include "driver.h"
#include "settings.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* The releases of CUDA whose kernel records we know. */
enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13, BUILT_MAJOR = CUDA_VERSION / 1000 };

struct cupti_api cupti;

/* A driver runs the CUPTI of its own major version and of earlier ones. */
static void *open_newest(int driver_major, int flags) {
    void *library = NULL;
    int major = driver_major < NEWEST_MAJOR ? driver_major : NEWEST_MAJOR;
    for (; !library && major >= OLDEST_MAJOR; major--) {
        char name[32];
        snprintf(name, sizeof name, "libcupti.so.%d", major);
        library = dlopen(name, RTLD_NOW | flags);
    }
    return library;
}

/* Two copies in one process would fight, and PyTorch brings its own. So one that is loaded comes first. */
static const char *open_for_driver(void **library) {
    static char complaint[128];
    int major = driver_major_version();
    if (!major)
        major = BUILT_MAJOR;
    if (major < OLDEST_MAJOR)
        return "the driver is older than CUDA 12";
    *library = open_newest(major, RTLD_NOLOAD);
    if (!*library)
        *library = open_newest(major, 0);
    if (!*library && BUILT_MAJOR <= major)
        *library = dlopen(TOOLKIT_CUPTI, RTLD_NOW);
    snprintf(complaint, sizeof complaint, "no libcupti for a CUDA %d driver was found: set INFERMETER_CUPTI_LIBRARY",
             major);
    return *library ? NULL : complaint;
}

static const char *open_library(void **library) {
    char *chosen = setting_text("INFERMETER_CUPTI_LIBRARY");
    if (!chosen)
        return open_for_driver(library);
    *library = dlopen(chosen, RTLD_NOW);
    free(chosen);
    return *library ? NULL : dlerror();
}

const char *cupti_load(void) {
    static void *library; /* never unloaded: CUPTI leaves threads and hooks behind */
    const char *problem = library ? NULL : open_library(&library);
    if (!library)
        return problem;
#define RESOLVE(name)                              \
    *(void **)&cupti.name = dlsym(library, #name); \
    if (!cupti.name)                               \
        return "the CUPTI library lacks " #name;
    CUPTI_CALLS(RESOLVE)
    if (cupti.cuptiGetVersion(&cupti.version) != CUPTI_SUCCESS)
        cupti.version = 0;
    return NULL;
}
