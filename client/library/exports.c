/* libinfermeter: the headers' own calls, as symbols that any language can link or load. */
#include <infermeter.h>
#include <infermeter/autoscaler.h>
#include <infermeter/bench.h>
#include <infermeter/bulk.h>
#include <infermeter/cuda.h>
#include <infermeter/cycles.h>
#include <infermeter/dump.h>
#include <infermeter/exemplar.h>
#include <infermeter/host.h>
#include <infermeter/kvcache.h>
#include <infermeter/log.h>
#include <infermeter/rank.h>
#include <infermeter/remove.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>
#include <infermeter/step.h>
#include <infermeter/tensor.h>

/* The compiler assumes that calls within this file stay within it. The shared library is linked so that they do.
 * The object may go into someone else's, so there they are protected. */
#ifdef IMLIB_SHARED
#define BIND_LOCALLY(call) ""
#else
#define BIND_LOCALLY(call) ".protected " #call
#endif

/* Taking a call's address makes the compiler emit it whole, under its own name, and the assembler then makes
 * that name global. So no signature is written twice. Link-time optimisation must be off. */
#define EXPORT(call)                                  \
    __asm__(".globl " #call "\n" BIND_LOCALLY(call)); \
    static __typeof__(call) *const keep_##call __attribute__((used)) = call

/* infermeter.h */
EXPORT(infermeter_close);
EXPORT(infermeter_open);
EXPORT(infermeter_error);
EXPORT(infermeter_error_text);
EXPORT(infermeter_get_level);
EXPORT(infermeter_enabled);
EXPORT(infermeter_now);
EXPORT(infermeter_counter);
EXPORT(infermeter_gauge);
EXPORT(infermeter_histogram);
EXPORT(infermeter_summary);
EXPORT(infermeter_add);
EXPORT(infermeter_set);
EXPORT(infermeter_adjust);
EXPORT(infermeter_observe);
EXPORT(infermeter_observe_weighted);
EXPORT(infermeter_phase);
EXPORT(infermeter_lane);
EXPORT(infermeter_mark);
EXPORT(infermeter_lane_span);
EXPORT(infermeter_tokens);
EXPORT(infermeter_spec_verify);
EXPORT(infermeter_publish);
EXPORT(infermeter_request_begin);
EXPORT(infermeter_request_scheduled);
EXPORT(infermeter_request_output);
EXPORT(infermeter_request_end);

/* infermeter/autoscaler.h */
EXPORT(infermeter_autoscaler);
EXPORT(infermeter_autoscaler_variant);
EXPORT(infermeter_autoscaler_remove_variant);
EXPORT(infermeter_autoscaler_scaling);
EXPORT(infermeter_autoscaler_set_replicas);
EXPORT(infermeter_autoscaler_scale);
EXPORT(infermeter_autoscaler_optimize);

/* infermeter/bench.h */
EXPORT(infermeter_bench_init);
EXPORT(infermeter_bench_free);
EXPORT(infermeter_bench_add);
EXPORT(infermeter_bench_run);
EXPORT(infermeter_bench_print);

/* infermeter/bulk.h */
EXPORT(infermeter_observe_all);
EXPORT(infermeter_output_all);

/* infermeter/cuda.h */
EXPORT(infermeter_use_gpu);
EXPORT(infermeter_cuda_open);
EXPORT(infermeter_cuda_error_text);
EXPORT(infermeter_cuda_lane);
EXPORT(infermeter_cuda_collect);
EXPORT(infermeter_cuda_begin);
EXPORT(infermeter_cuda_end);
EXPORT(infermeter_cuda_close);

/* infermeter/cycles.h */
EXPORT(infermeter_cycles_now);
EXPORT(infermeter_cycles_mark);
EXPORT(infermeter_cycles_in_use);

/* infermeter/dump.h */
EXPORT(infermeter_dump);

/* infermeter/exemplar.h */
EXPORT(infermeter_add_with_exemplar);
EXPORT(infermeter_observe_with_exemplar);

/* infermeter/host.h */
EXPORT(infermeter_open_labelled);
EXPORT(infermeter_has_daemon);
EXPORT(infermeter_skip_health);
EXPORT(infermeter_sample_cpu_wait);

/* infermeter/kvcache.h */
EXPORT(infermeter_kvcache_index);
EXPORT(infermeter_kvcache_tokenizer);
EXPORT(infermeter_kvcache_admit);
EXPORT(infermeter_kvcache_evict);
EXPORT(infermeter_kvcache_lookup);
EXPORT(infermeter_kvcache_render);
EXPORT(infermeter_kvcache_tokenize);

/* infermeter/log.h */
EXPORT(infermeter_text);
EXPORT(infermeter_number);
EXPORT(infermeter_integer);
EXPORT(infermeter_log_enabled);
EXPORT(infermeter_log);

/* infermeter/rank.h */
EXPORT(infermeter_join_stage);
EXPORT(infermeter_join);
EXPORT(infermeter_join_front_end);
EXPORT(infermeter_join_scheduler);
EXPORT(infermeter_arrive);

/* infermeter/remove.h */
EXPORT(infermeter_remove_counter);
EXPORT(infermeter_remove_gauge);
EXPORT(infermeter_remove_histogram);

/* infermeter/request.h */
EXPORT(infermeter_request_identify);
EXPORT(infermeter_request_prompt);
EXPORT(infermeter_request_preempted);
EXPORT(infermeter_request_resumed);
EXPORT(infermeter_request_send);
EXPORT(infermeter_request_receive);
EXPORT(infermeter_request_refuse);
EXPORT(infermeter_nan_outputs);
EXPORT(infermeter_request_finished);
EXPORT(infermeter_prefix_lookup);

/* infermeter/speculation.h */
EXPORT(infermeter_spec_outcome);
EXPORT(infermeter_spec_confidence);

/* infermeter/step.h */
EXPORT(infermeter_step_begin);
EXPORT(infermeter_step_batch);
EXPORT(infermeter_step_end);
EXPORT(infermeter_phase_begin);
EXPORT(infermeter_phase_span);
EXPORT(infermeter_phase_end_since);
EXPORT(infermeter_pause);
EXPORT(infermeter_pause_span);
EXPORT(infermeter_pause_begin);
EXPORT(infermeter_pause_end);

/* infermeter/tensor.h */
EXPORT(infermeter_tensor_op);
EXPORT(infermeter_tensor_backend);
EXPORT(infermeter_tensor_format);
EXPORT(infermeter_tensor_pool);
EXPORT(infermeter_tensor);
EXPORT(infermeter_tensor_operation);
EXPORT(infermeter_tensor_choose);
EXPORT(infermeter_tensor_matmul);
EXPORT(infermeter_tensor_dot);
EXPORT(infermeter_tensor_backward);
EXPORT(infermeter_tensor_quantize);
EXPORT(infermeter_tensor_error);
EXPORT(infermeter_tensor_set_memory);
EXPORT(infermeter_tensor_read_resident_memory);
