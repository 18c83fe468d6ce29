/* The client's calls, as compiled from one release's headers. */
#pragma once

#include <stdint.h>

struct infermeter;

struct side {
    struct infermeter *(*open)(const char *model);
    void (*close)(struct infermeter *m);
    const char *(*error_text)(const struct infermeter *m);
    uint64_t (*counter)(struct infermeter *m, const char *name);
    void (*add)(struct infermeter *m, uint64_t counter);
    uint64_t (*gauge)(struct infermeter *m, const char *name);
    void (*adjust)(struct infermeter *m, uint64_t gauge);
    void (*remove)(struct infermeter *m, uint64_t series);
    void (*step)(struct infermeter *m);
    void (*begin_request)(struct infermeter *m, void *request);
    void (*end_request)(struct infermeter *m, void *request);
};

extern const struct side released;
extern const struct side today;
