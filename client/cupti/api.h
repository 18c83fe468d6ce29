/* The CUPTI calls that we make. The library is loaded only when level `kernel` asks for it. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

#define CUPTI_CALLS(CALL)                \
    CALL(cuptiGetVersion)                \
    CALL(cuptiGetTimestamp)              \
    CALL(cuptiActivityGetAttribute)      \
    CALL(cuptiActivitySetAttribute)      \
    CALL(cuptiSubscribe)                 \
    CALL(cuptiUnsubscribe)               \
    CALL(cuptiEnableCallback)            \
    CALL(cuptiActivityRegisterCallbacks) \
    CALL(cuptiActivityEnable)            \
    CALL(cuptiActivityDisable)           \
    CALL(cuptiActivityFlushAll)          \
    CALL(cuptiActivityGetNextRecord)     \
    CALL(cuptiActivityGetNumDroppedRecords)

/* The releases that mended faults which matter to us, as cuptiGetVersion numbers them. */
enum {
    CUPTI_STOPS_SAFELY = 130001,      /* before: a deadlock in disabling, and a crash in the flush */
    CUPTI_KEEPS_GRAPH_IDS = 130101,   /* before: a graph's kernels get wrong ids once tracing has been stopped */
    CUPTI_FREES_GRAPH_MEMORY = 130300 /* before: tracing a graph with memory nodes leaks GPU memory */
};

extern struct cupti_api {
    uint32_t version;
#define CUPTI_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    CUPTI_CALLS(CUPTI_MEMBER)
} cupti;

/* Fills in `cupti`. Returns NULL, or why not, which lasts until this thread's next call to the loader. */
const char *cupti_load(void);
