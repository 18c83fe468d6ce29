/* Takes lanes from a program's own NVTX ranges, when NVTX_INJECTION64_PATH names this library. It
 * involves no CUPTI. A thread's lane is its outermost pushed range or, if INFERMETER_NVTX_LANES lists
 * names, the innermost range that has one of them. */
#include "lanes.h"
#include "settings.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64, MAX_WIDE_BYTES = 256 };

static char *listed;

/* Domains share one stack, as their ranges nest in practice. Ranges deeper than it are only counted. */
static _Thread_local struct {
    unsigned depth;
    uint8_t lanes[MAX_DEPTH + 1]; /* by depth */
} stack;

static bool is_listed(const char *name) {
    size_t length = strlen(name);
    for (const char *at = listed; length && (at = strstr(at, name)); at++)
        if ((at == listed || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

static int push(const char *name) {
    unsigned depth = stack.depth++;
    if (depth >= MAX_DEPTH)
        return (int)depth;
    bool is_lane = name && (listed ? is_listed(name) : stack.lanes[depth] == LANE_NONE);
    stack.lanes[depth + 1] = (uint8_t)(is_lane ? imcupti_lane(name) : stack.lanes[depth]);
    lanes_enter_range(stack.lanes[depth + 1]);
    return (int)depth;
}

static int pop(void) {
    if (!stack.depth)
        return -1;
    if (--stack.depth < MAX_DEPTH)
        lanes_enter_range(stack.lanes[stack.depth]);
    return (int)stack.depth;
}

static int push_wide(const wchar_t *name) {
    char narrow[MAX_WIDE_BYTES];
    return push(name && snprintf(narrow, sizeof narrow, "%ls", name) >= 0 ? narrow : NULL);
}

static int push_event(const nvtxEventAttributes_t *event) {
    int type = event ? event->messageType : NVTX_MESSAGE_UNKNOWN;
    if (type == NVTX_MESSAGE_TYPE_UNICODE)
        return push_wide(event->message.unicode);
    if (type == NVTX_MESSAGE_TYPE_REGISTERED)
        return push((const char *)event->message.registered);
    return push(type == NVTX_MESSAGE_TYPE_ASCII ? event->message.ascii : NULL);
}

static int push_in_domain(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
    (void)domain;
    return push_event(event);
}

static int pop_in_domain(nvtxDomainHandle_t domain) {
    (void)domain;
    return pop();
}

/* The handle is a copy of the text. NVTX has no call to release one. */
static nvtxStringHandle_t register_string(nvtxDomainHandle_t domain, const char *text) {
    (void)domain;
    return text ? (nvtxStringHandle_t)strdup(text) : NULL;
}

/* Some bindings take a NULL domain to mean that no tool is listening. */
static nvtxDomainHandle_t create_domain(const char *name) {
    (void)name;
    return (nvtxDomainHandle_t)&listed;
}

static void read_setting(void) {
    listed = setting_text("INFERMETER_NVTX_LANES");
}

static void hook(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module, unsigned id,
                 NvtxFunctionPointer handler) {
    NvtxFunctionTable table;
    unsigned size;
    if (callbacks->GetModuleFunctionTable(module, &table, &size) && id < size && table[id])
        *table[id] = handler;
}

#define HOOK(module, call, handler) \
    hook(callbacks, NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##call, (NvtxFunctionPointer)(handler))

/* NVTX calls this once for each shared object that uses it. */
EXPORTED int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    if (!callbacks)
        return 0;
    pthread_once(&once, read_setting);
    HOOK(CORE, RangePushA, push);
    HOOK(CORE, RangePushW, push_wide);
    HOOK(CORE, RangePushEx, push_event);
    HOOK(CORE, RangePop, pop);
    HOOK(CORE2, DomainRangePushEx, push_in_domain);
    HOOK(CORE2, DomainRangePop, pop_in_domain);
    HOOK(CORE2, DomainRegisterStringA, register_string);
    HOOK(CORE2, DomainCreateA, create_domain);
    return 1;
}
