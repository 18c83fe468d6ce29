#include "otlp/libcurl.h"

#include <dlfcn.h>

struct libcurl libcurl;

static bool resolve(void *library, const char *name, void *call) {
    *(void **)call = dlsym(library, name);
    return *(void **)call != NULL;
}

static bool resolve_all(void *library) {
    bool has_all = true;
#define RESOLVE(name) has_all = has_all && resolve(library, "curl_" #name, &libcurl.name);
    LIBCURL_CALLS(RESOLVE)
    return has_all;
}

/* It is never unloaded or cleaned up, as a thread that looks up a name may still be inside it when we stop. */
bool libcurl_load(struct buffer *error) {
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (!library || !resolve_all(library)) {
        buffer_printf(error, "export over OTLP needs libcurl: %s", dlerror());
        return false;
    }
    CURLcode result = libcurl.global_init(CURL_GLOBAL_DEFAULT);
    if (result)
        buffer_printf(error, "cannot start libcurl: %s", libcurl.easy_strerror(result));
    return !result;
}
