//! The C client's calls.
//!
//! Every `unsafe` block in this crate rests on the same three facts, and says so only if it needs more.
//!
//! - A [`Meter`] is null or came from an open. Its memory is never freed, and any thread may use it at any time,
//!   even while another closes it.
//! - The C code takes no number on trust: any count, time, reference or request's bytes are safe.
//! - It keeps no pointer that it is given.
//!
//! C's ids are structs of one integer, which every supported machine passes as it does the integer.

use std::os::raw::{c_char, c_int, c_void};

use crate::{Batch, CycleStamp, GaugeMode, LogLevel, Meter, Outcome, RequestTimings, SchedulerState, Time};

pub type Text = *const c_char;

/// Keys and values in turn, and then null.
pub type Labels = *const Text;

/// A struct's spare words, which only `Default` can make. So fields can be added with no break.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reserved<const WORDS: usize>([u32; WORDS]);

impl<const WORDS: usize> Default for Reserved<WORDS> {
    fn default() -> Self {
        Reserved([0; WORDS])
    }
}

#[repr(C, align(8))]
#[derive(Debug)]
pub struct Request(pub [u8; 96]);

#[repr(C)]
#[derive(Debug, Default)]
pub struct Step([u64; 4]);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Output {
    pub request: *mut Request,
    pub tokens: u32,
    pub drafted: u32,
    pub accepted: u32,
    pub reserved: u32,
}

#[repr(C)]
pub struct Field {
    pub key: Text,
    pub text: Text,
    pub bits: u64,
    pub kind: u64,
}

extern "C" {
    pub fn infermeter_open_labelled(model: Text, labels: Labels) -> Meter;
    pub fn infermeter_close(m: Meter);
    pub fn infermeter_error(m: Meter) -> c_int;
    pub fn infermeter_error_text(m: Meter) -> Text;
    pub fn infermeter_has_daemon(m: Meter) -> bool;
    pub fn infermeter_get_level(m: Meter) -> u32;
    pub fn infermeter_enabled(m: Meter) -> bool;
    pub fn infermeter_now(m: Meter) -> Time;
    pub fn infermeter_dump(m: Meter);

    pub fn infermeter_counter(m: Meter, name: Text, help: Text, labels: Labels) -> u64;
    pub fn infermeter_gauge(m: Meter, name: Text, help: Text, labels: Labels, mode: GaugeMode) -> u64;
    pub fn infermeter_histogram(m: Meter, name: Text, help: Text, labels: Labels, bounds: *const f64, n: usize) -> u64;
    pub fn infermeter_summary(m: Meter, name: Text, help: Text, labels: Labels) -> u64;
    pub fn infermeter_add(m: Meter, counter: u64, amount: f64);
    pub fn infermeter_add_with_exemplar(m: Meter, counter: u64, amount: f64, labels: Labels);
    pub fn infermeter_set(m: Meter, gauge: u64, value: f64);
    pub fn infermeter_adjust(m: Meter, gauge: u64, change: f64);
    pub fn infermeter_observe(m: Meter, histogram: u64, value: f64);
    pub fn infermeter_observe_all(m: Meter, histogram: u64, values: *const f64, count: usize);
    pub fn infermeter_observe_weighted(m: Meter, histogram: u64, value: f64, weight: u32);
    pub fn infermeter_observe_with_exemplar(m: Meter, histogram: u64, value: f64, labels: Labels);
    pub fn infermeter_remove_counter(m: Meter, counter: u64);
    pub fn infermeter_remove_gauge(m: Meter, gauge: u64);
    pub fn infermeter_remove_histogram(m: Meter, histogram: u64);

    pub fn infermeter_tokens(m: Meter, count: u32);
    pub fn infermeter_publish(m: Meter, state: &SchedulerState);
    pub fn infermeter_prefix_lookup(m: Meter, queried_tokens: u32, hit_tokens: u32);
    pub fn infermeter_nan_outputs(m: Meter, count: u32);
    pub fn infermeter_spec_verify(m: Meter, drafted: u32, accepted: u32);
    pub fn infermeter_spec_outcome(m: Meter, mode: Text, outcome: Text) -> u64;
    pub fn infermeter_spec_confidence(m: Meter, logprobs: *const f32, drafted: u32, accepted: u32);
    pub fn infermeter_sample_cpu_wait(m: Meter);
    pub fn infermeter_skip_health(m: Meter, reason: Text);
    pub fn infermeter_use_gpu(m: Meter, uuid: Text);

    pub fn infermeter_join_stage(m: Meter, group: Text, rank: u32, ranks: u32, stage: u32);
    pub fn infermeter_join_front_end(m: Meter, group: Text);
    pub fn infermeter_join_scheduler(m: Meter, group: Text);
    pub fn infermeter_arrive(m: Meter, round: u64, t: Time);

    pub fn infermeter_step_begin(m: Meter, step: &mut Step, sequence_length: u32, t: Time);
    pub fn infermeter_step_batch(m: Meter, step: &Step, batch: &Batch);
    pub fn infermeter_step_end(m: Meter, step: &mut Step, t: Time);

    pub fn infermeter_phase(m: Meter, name: Text) -> u64;
    pub fn infermeter_phase_begin(m: Meter, phase: u64, t: Time) -> Time;
    pub fn infermeter_phase_end_since(m: Meter, phase: u64, start: Time) -> Time;
    pub fn infermeter_phase_span(m: Meter, phase: u64, start: Time, end: Time);
    pub fn infermeter_mark(m: Meter, phase: u64, start: Time) -> Time;
    pub fn infermeter_cycles_now(m: Meter) -> CycleStamp;
    pub fn infermeter_cycles_mark(m: Meter, phase: u64, start: CycleStamp) -> CycleStamp;
    pub fn infermeter_cycles_in_use(m: Meter) -> bool;
    pub fn infermeter_pause(m: Meter, name: Text) -> u64;
    pub fn infermeter_pause_begin(m: Meter, pause: u64, t: Time);
    pub fn infermeter_pause_end(m: Meter, pause: u64, t: Time);
    pub fn infermeter_pause_span(m: Meter, pause: u64, start: Time, end: Time);
    pub fn infermeter_lane(m: Meter, name: Text) -> u64;
    pub fn infermeter_lane_span(m: Meter, lane: u64, start: Time, end: Time);

    pub fn infermeter_request_begin(m: Meter, r: &mut Request, prompt_tokens: u32, t: Time);
    pub fn infermeter_request_identify(m: Meter, r: &mut Request, id: Text, traceparent: Text);
    pub fn infermeter_request_prompt(m: Meter, r: &mut Request, prompt_tokens: u32, cached_tokens: u32);
    pub fn infermeter_request_scheduled(m: Meter, r: &mut Request, t: Time);
    pub fn infermeter_request_output(m: Meter, r: &mut Request, tokens: u32, t: Time);
    pub fn infermeter_output_all(m: Meter, outputs: *const Output, count: usize, t: Time);
    pub fn infermeter_request_preempted(m: Meter, r: &mut Request, t: Time);
    pub fn infermeter_request_resumed(m: Meter, r: &mut Request, t: Time);
    pub fn infermeter_request_send(m: Meter, r: &mut Request, t: Time);
    pub fn infermeter_request_receive(m: Meter, r: &mut Request, t: Time);
    pub fn infermeter_request_refuse(m: Meter, r: &mut Request, t: Time);
    pub fn infermeter_request_end(m: Meter, r: &mut Request, outcome: Outcome, t: Time);
    pub fn infermeter_request_finished(m: Meter, timings: &RequestTimings, outcome: Outcome);

    pub fn infermeter_log_enabled(m: Meter, level: LogLevel) -> bool;
    pub fn infermeter_log(m: Meter, level: LogLevel, name: Text, fields: *const Field, count: usize) -> bool;

    pub fn infermeter_cuda_open(m: Meter) -> *mut c_void;
    pub fn infermeter_cuda_error_text(gpu: *const c_void) -> Text;
    pub fn infermeter_cuda_lane(gpu: *mut c_void, name: Text) -> u32;
    pub fn infermeter_cuda_begin(gpu: *mut c_void, lane: u32, stream: *mut c_void);
    pub fn infermeter_cuda_end(gpu: *mut c_void, lane: u32);
    pub fn infermeter_cuda_collect(gpu: *mut c_void);
    pub fn infermeter_cuda_close(gpu: *mut c_void);
}
