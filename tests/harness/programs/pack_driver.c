/* Makes the packs' calls for harness/producer.py, on lines like those of driver.c. Arguments are not
 * decoded. Each call names what it records to, and that is registered again. */
#include <infermeter/autoscaler.h>
#include <infermeter/kvcache.h>
#include <infermeter/tensor.h>

enum { MAX_ARGS = 32 };

static infermeter *m;
static const char *call, *text[MAX_ARGS];
static int64_t n[MAX_ARGS];
static size_t count;

#define ON(name) if (strcmp(call, name) == 0)

static void call_kvcache(void) {
    infermeter_kvcache_index_id id = infermeter_kvcache_index(m);
    ON("kvcache_admit") infermeter_kvcache_admit(m, &id, n[0]);
    ON("kvcache_evict") infermeter_kvcache_evict(m, &id, n[0]);
    ON("kvcache_lookup") infermeter_kvcache_lookup(m, &id, n[0], n[1], n[2], n[3], n[4]);
}

static void call_tokenizer(void) {
    infermeter_kvcache_tokenizer_id id = infermeter_kvcache_tokenizer(m, text[0]);
    ON("tokenizer_render") infermeter_kvcache_render(m, &id, n[1], n[2]);
    ON("tokenizer_tokenize") infermeter_kvcache_tokenize(m, &id, n[1], n[2], n[3]);
}

static void call_variant(void) {
    infermeter_autoscaler_variant_id id = infermeter_autoscaler_variant(m, text[0], "ns", "H100");
    ON("variant_set") infermeter_autoscaler_set_replicas(m, &id, n[1], n[2]);
    ON("variant_remove") infermeter_autoscaler_remove_variant(m, &id);
}

static void call_autoscaler(void) {
    infermeter_autoscaler_id id = infermeter_autoscaler(m);
    ON("autoscaler_optimize") infermeter_autoscaler_optimize(m, &id, n[0], n[1], n[2], n[3]);
    ON("autoscaler_scale") {
        infermeter_autoscaler_scaling_id scaling = infermeter_autoscaler_scaling(m, text[0], "ns", text[1], text[2]);
        infermeter_autoscaler_scale(m, &scaling);
    }
}

static void call_op(void) {
    infermeter_tensor_op_id op = infermeter_tensor_op(m, text[0]);
    ON("op_run") infermeter_tensor_operation(m, &op, count > 3 ? &n[3] : NULL, count - 3, n[1], n[2]);
    ON("op_error") infermeter_tensor_error(m, &op, text[1]);
    ON("op_choose") {
        infermeter_tensor_backend_id backend = infermeter_tensor_backend(m, text[1]);
        infermeter_tensor_choose(m, &op, &backend);
    }
}

static void call_tensor(void) {
    infermeter_tensor_id id = infermeter_tensor(m);
    infermeter_tensor_backend_id backend = infermeter_tensor_backend(m, "avx2");
    infermeter_tensor_format_id format = infermeter_tensor_format(m, "q4");
    ON("tensor_matmul") infermeter_tensor_matmul(m, &id, &backend, n[0], n[1], n[2], n[3], n[4]);
    ON("tensor_dot") infermeter_tensor_dot(m, &id, &backend, n[0], n[1], n[2]);
    ON("tensor_backward") infermeter_tensor_backward(m, &id, n[0], n[1], n[2]);
    ON("tensor_quantize") infermeter_tensor_quantize(m, &format, n[0], n[1]);
    ON("tensor_resident") infermeter_tensor_read_resident_memory(m, &id);
    ON("tensor_memory") {
        infermeter_tensor_pool_id pool = infermeter_tensor_pool(m, text[0]);
        infermeter_tensor_set_memory(m, &pool, n[1]);
    }
}

static void dispatch(void) {
    static const struct {
        const char *prefix;
        void (*function)(void);
    } GROUPS[] = {{"kvcache", call_kvcache}, {"tokenizer", call_tokenizer},   {"variant", call_variant},
                  {"op_", call_op},          {"autoscaler", call_autoscaler}, {"tensor", call_tensor}};
    ON("open") m = infermeter_open(NULL);
    for (size_t i = 0; i < sizeof GROUPS / sizeof *GROUPS; i++)
        if (strncmp(call, GROUPS[i].prefix, strlen(GROUPS[i].prefix)) == 0)
            GROUPS[i].function();
}

int main(void) {
    static char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        long times = strtol(strtok(line, "\t"), NULL, 10);
        call = strtok(NULL, "\t\n");
        for (count = 0; count < MAX_ARGS && (text[count] = strtok(NULL, "\t\n")); count++)
            n[count] = strtoll(text[count], NULL, 10);
        while (times--)
            dispatch();
        puts("0");
        fflush(stdout);
    }
    return EXIT_SUCCESS;
}
