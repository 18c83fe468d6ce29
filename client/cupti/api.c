#include "api.h"

#include "settings.h"

#include <dlfcn.h>
#include <stdlib.h>

struct cupti_api cupti;

/* Two copies in one process would fight, and PyTorch brings its own. So one that is loaded comes first. */
static void *open_library(void) {
    static const char *const NAMES[] = {"libcupti.so.13", "libcupti.so.12", TOOLKIT_CUPTI};
    char *chosen = setting_text("INFERMETER_CUPTI_LIBRARY");
    void *library = NULL;
    if (chosen) {
        library = dlopen(chosen, RTLD_NOW);
        free(chosen);
        return library;
    }
    for (size_t i = 0; !library && i < sizeof NAMES / sizeof *NAMES; i++)
        library = dlopen(NAMES[i], RTLD_NOW | RTLD_NOLOAD);
    /* Of the rest, the version that we were built with is likeliest to suit the driver. */
    if (!library)
        library = dlopen(CUDA_VERSION >= 13000 ? NAMES[0] : NAMES[1], RTLD_NOW);
    return library ? library : dlopen(TOOLKIT_CUPTI, RTLD_NOW);
}

const char *cupti_load(void) {
    static void *library; /* never unloaded: CUPTI leaves threads and hooks behind */
    if (!library)
        library = open_library();
    if (!library)
        return dlerror();
#define RESOLVE(name)                              \
    *(void **)&cupti.name = dlsym(library, #name); \
    if (!cupti.name)                               \
        return "the CUPTI library lacks " #name;
    CUPTI_CALLS(RESOLVE)
    return NULL;
}
