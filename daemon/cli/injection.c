#include "cli/injection.h"

#include "base/alloc.h"
#include "base/file.h"
#include "cli/program.h"
#include "cli/styled.h"
#include "cli/variable.h"

#include <stdlib.h>

#define TRACER "libinfermeter-cupti.so"
#define DRIVER_VARIABLE "CUDA_INJECTION64_PATH"

/* As scratch text, or NULL. */
static const char *find_tracer(void) {
    /* A build, a wheel once it is installed and as it is packed, and `make install` or a package. */
    static const char *const FOLDERS[] = {".", "../libexec/infermeter", "../data/libexec/infermeter", "../lib",
                                          "../lib64"};
    const char *own = program_own_folder();
    for (size_t i = 0; own && i < COUNT_OF(FOLDERS); i++) {
        char *path = realpath(textf("%s/%s/" TRACER, own, FOLDERS[i]), NULL);
        const char *found = path ? textf("%s", path) : NULL;
        free(path);
        if (found)
            return found;
    }
    return NULL;
}

const char *injection_prepare(void) {
    const char *tracer = find_tracer();
    const char *theirs = getenv(DRIVER_VARIABLE);
    if (!tracer)
        return "this installation has no " TRACER ": install the wheel, or build with a CUDA Toolkit";
    if (theirs && *theirs && !file_is_same(theirs, tracer))
        return textf(DRIVER_VARIABLE " names another tool, %s", printable(theirs));
    setenv(DRIVER_VARIABLE, tracer, true);
    /* With no list, every outermost range would be a lane, and an engine has more of those than there are lanes. */
    if (variable_text("INFERMETER_NVTX_LANES"))
        setenv("NVTX_INJECTION64_PATH", tracer, false);
    if (!variable_text("INFERMETER_LEVEL"))
        setenv("INFERMETER_LEVEL", "kernel", true);
    return NULL;
}
