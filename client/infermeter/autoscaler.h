/* The autoscaler pack, under the names of llm-d's workload-variant-autoscaler, so that its HPA and
 * KEDA rules keep working. Register once and keep the results. Times come from infermeter_now. */
#ifndef INFERMETER_AUTOSCALER_H
#define INFERMETER_AUTOSCALER_H

#include <infermeter/pack.h>
#include <infermeter/remove.h>

typedef enum {
    INFERMETER_AUTOSCALER_SUCCESS,
    INFERMETER_AUTOSCALER_ERROR,
    INFERMETER_AUTOSCALER_PARTIAL
} infermeter_autoscaler_status;

typedef struct {
    infermeter_histogram_id optimization_duration[INFERMETER_AUTOSCALER_PARTIAL + 1];
    infermeter_counter_id models_processed;
    uint64_t reserved[4];
} infermeter_autoscaler_id;

typedef struct {
    infermeter_gauge_id current;
    infermeter_gauge_id desired;
    infermeter_gauge_id ratio;
    uint64_t reserved[5];
} infermeter_autoscaler_variant_id;

typedef struct {
    infermeter_counter_id scalings;
    uint64_t reserved[3];
} infermeter_autoscaler_scaling_id;

static_assert(sizeof(infermeter_autoscaler_id) == 64 && sizeof(infermeter_autoscaler_variant_id) == 64, "ABI");
static_assert(sizeof(infermeter_autoscaler_scaling_id) == 32, "ABI");

enum { IMCORE_INSTANCE_BYTES = 256 };

/* An empty value is no label. `instance` is an array, to hold that label's value. */
#define IMCORE_VARIANT_LABELS(variant_name, namespace_name, instance)                 \
    "variant_name", variant_name, "namespace", namespace_name, "controller_instance", \
        imcore_setting("CONTROLLER_INSTANCE", "", instance, sizeof(instance))

static inline infermeter_histogram_id imcore_optimization_duration(infermeter *m, const char *status) {
    const char *labels[] = {"status", status, NULL};
    const double bounds[] = {0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};
    return infermeter_histogram(m, "wva_optimization_duration_seconds", "Time for one round of optimization.", labels,
                                bounds, IMCORE_COUNT_OF(bounds));
}

static inline infermeter_autoscaler_id infermeter_autoscaler(infermeter *m) {
    infermeter_autoscaler_id id = {
        {imcore_optimization_duration(m, "success"), imcore_optimization_duration(m, "error"),
         imcore_optimization_duration(m, "partial")},
        infermeter_counter(m, "wva_models_processed_total", "Models that rounds of optimization went through.", NULL),
        {0}};
    return id;
}

/* One deployment of a model on one kind of accelerator. Its gauges are absent until they are set. */
static inline infermeter_autoscaler_variant_id infermeter_autoscaler_variant(infermeter *m, const char *variant_name,
                                                                             const char *namespace_name,
                                                                             const char *accelerator_type) {
    char instance[IMCORE_INSTANCE_BYTES];
    const char *labels[] = {IMCORE_VARIANT_LABELS(variant_name, namespace_name, instance), "accelerator_type",
                            accelerator_type, NULL};
    infermeter_autoscaler_variant_id id = {
        infermeter_gauge(m, "wva_current_replicas", "Replicas that a variant has.", labels, INFERMETER_GAUGE_LAST),
        infermeter_gauge(m, "wva_desired_replicas", "Replicas that it should have.", labels, INFERMETER_GAUGE_LAST),
        infermeter_gauge(m, "wva_desired_ratio", "Desired over current replicas, or desired when there are none.",
                         labels, INFERMETER_GAUGE_LAST),
        {0}};
    return id;
}

/* For a variant that was deleted, so that no rule goes on reading it. As slow as registering. */
static inline void infermeter_autoscaler_remove_variant(infermeter *m,
                                                        const infermeter_autoscaler_variant_id *variant) {
    infermeter_remove_gauge(m, variant->current);
    infermeter_remove_gauge(m, variant->desired);
    infermeter_remove_gauge(m, variant->ratio);
}

/* One way in which a variant may be scaled, such as "up" because of "saturation". */
static inline infermeter_autoscaler_scaling_id infermeter_autoscaler_scaling(infermeter *m, const char *variant_name,
                                                                             const char *namespace_name,
                                                                             const char *direction,
                                                                             const char *reason) {
    char instance[IMCORE_INSTANCE_BYTES];
    const char *labels[] = {
        IMCORE_VARIANT_LABELS(variant_name, namespace_name, instance), "direction", direction, "reason", reason, NULL};
    infermeter_autoscaler_scaling_id id = {
        infermeter_counter(m, "wva_replica_scaling_total", "Decisions to scale a variant.", labels), {0}};
    return id;
}

/* Sets all three gauges. A negative count is invalid, and leaves them as they were. */
static inline void infermeter_autoscaler_set_replicas(infermeter *m, const infermeter_autoscaler_variant_id *variant,
                                                      int32_t current, int32_t desired) {
    if (!imcore_admits(m, current >= 0 && desired >= 0))
        return;
    infermeter_set(m, variant->current, current);
    infermeter_set(m, variant->desired, desired);
    infermeter_set(m, variant->ratio, (double)desired / (current ? current : 1));
}

IMCORE_HOT void infermeter_autoscaler_scale(infermeter *m, const infermeter_autoscaler_scaling_id *scaling) {
    infermeter_add(m, scaling->scalings, 1);
}

/* One round of optimization, which went through `models` models. */
static inline void infermeter_autoscaler_optimize(infermeter *m, const infermeter_autoscaler_id *id,
                                                  infermeter_autoscaler_status status, uint32_t models,
                                                  uint64_t start_ns, uint64_t end_ns) {
    if (!imcore_admits(m, (unsigned)status <= INFERMETER_AUTOSCALER_PARTIAL && models <= IMSHM_MAX_COUNT))
        return;
    infermeter_add(m, id->models_processed, models);
    imcore_observe_span(m, id->optimization_duration[status], start_ns, end_ns);
}

#endif
