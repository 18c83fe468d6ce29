#include "names.h"

#include <infermeter.h>

/* From the C++ runtime, whose header for it is not C. */
char *__cxa_demangle(const char *mangled, char *out, size_t *length, int *status);

/* The length without the last parenthesis and what it closes. */
static size_t without_parameters(const char *name) {
    size_t length = strlen(name);
    size_t depth = 0;
    for (size_t i = length; i-- && name[length - 1] == ')';) {
        depth += (size_t)((name[i] == ')') - (name[i] == '('));
        if (!depth)
            return i;
    }
    return length;
}

void kernel_label(const char *mangled, char label[KERNEL_LABEL_BYTES]) {
    int status;
    /* Without that prefix, a kernel named "f" would be demangled as the type float. */
    char *demangled = strncmp(mangled, "_Z", 2) == 0 ? __cxa_demangle(mangled, NULL, NULL, &status) : NULL;
    const char *name = demangled ? demangled : mangled;
    if (demangled && strncmp(name, "void ", 5) == 0)
        name += 5;
    size_t length = demangled ? without_parameters(name) : strlen(name);
    if (length < KERNEL_LABEL_BYTES)
        snprintf(label, KERNEL_LABEL_BYTES, "%.*s", (int)length, name);
    else
        snprintf(label, KERNEL_LABEL_BYTES, "%.*s...%08x", KERNEL_LABEL_BYTES - 12, name,
                 (unsigned)(imshm_hash(name, length) >> 32));
    free(demangled);
}
