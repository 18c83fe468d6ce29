#include "api.h"

#include <infermeter.h>

#include <dlfcn.h>
#include <limits.h>

struct cupti_api cupti;

/* Two copies in one process would fight, and PyTorch brings its own. So one that is loaded comes first. */
static void *open_library(void) {
    static const char *const NAMES[] = {"libcupti.so.13", "libcupti.so.12", TOOLKIT_CUPTI};
    char path[PATH_MAX];
    const char *chosen = imcore_setting("INFERMETER_CUPTI_LIBRARY", NULL, path, sizeof path);
    void *library = NULL;
    if (chosen)
        return dlopen(chosen, RTLD_NOW);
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
#define RESOLVE(name)                                     \
    if (!(*(void **)&cupti.name = dlsym(library, #name))) \
        return "the CUPTI library lacks " #name;
    CUPTI_CALLS(RESOLVE)
    return NULL;
}
