//! What an engine counts: tokens, speculation and its scheduler's state.

use crate::ffi::{self, Reserved};
use crate::{text, Counter, Meter};

/// For [`Meter::publish`]. A total of 0 means that its pair is not measured.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SchedulerState {
    /// Requests in the queue.
    pub waiting: u32,
    /// Requests in service.
    pub running: u32,
    /// Requests whose prompts are being computed.
    pub prefilling: u32,
    /// Requests that have been set aside.
    pub swapped: u32,
    /// Free blocks of the KV cache.
    pub kv_blocks_free: u32,
    /// All its blocks.
    pub kv_blocks_total: u32,
    /// State-space slots in use.
    pub ssm_slots_used: u32,
    /// All of them.
    pub ssm_slots_total: u32,
    /// The tokens that one KV block holds, or 0 if that is not known.
    pub kv_block_tokens: u32,
    #[doc(hidden)]
    pub reserved: Reserved<7>,
}

/// # The engine's counts
impl Meter {
    /// Call it at each tick of the scheduler, and when it goes idle. The state says whether the engine has work.
    ///
    /// ```
    /// # let meter = infermeter::Meter::open("m");
    /// use infermeter::SchedulerState;
    ///
    /// meter.publish(&SchedulerState { waiting: 2, running: 30, ..SchedulerState::default() });
    /// ```
    #[inline]
    pub fn publish(self, state: &SchedulerState) {
        unsafe { ffi::infermeter_publish(self, state) }
    }

    /// Counts generated tokens that belong to no request. [`Request::output`](crate::Request::output) counts its own.
    #[inline]
    pub fn tokens(self, count: u32) {
        unsafe { ffi::infermeter_tokens(self, count) }
    }

    /// One look into the prefix cache: the tokens asked for, and how many of them it held.
    #[inline]
    pub fn prefix_lookup(self, queried_tokens: u32, hit_tokens: u32) {
        unsafe { ffi::infermeter_prefix_lookup(self, queried_tokens, hit_tokens) }
    }

    /// Counts outputs whose logits held a NaN. A count of 0 makes the metric appear.
    #[inline]
    pub fn nan_outputs(self, count: u32) {
        unsafe { ffi::infermeter_nan_outputs(self, count) }
    }

    /// One verify: the drafts that it checked (1 to 4,096) and how many it accepted, the bonus token aside.
    #[inline]
    pub fn spec_verify(self, drafted: u32, accepted: u32) {
        unsafe { ffi::infermeter_spec_verify(self, drafted, accepted) }
    }

    /// How sure the drafter was in one verify: its top log-probability for each token that it drafted.
    #[inline]
    pub fn spec_confidence(self, logprobs: &[f32], accepted: u32) {
        let drafted = logprobs.len().try_into().unwrap_or(u32::MAX);
        // SAFETY: it reads `drafted` values at most.
        unsafe { ffi::infermeter_spec_confidence(self, logprobs.as_ptr(), drafted, accepted) }
    }

    /// Registers one of the engine's own ways for a verify to go, such as `("ngram", "all_accepted")`.
    pub fn spec_outcome(self, mode: &str, outcome: &str) -> Counter {
        let id =
            unsafe { ffi::infermeter_spec_outcome(self, text::owned(mode).as_ptr(), text::owned(outcome).as_ptr()) };
        Counter { meter: self, id }
    }

    /// Records how long this thread has waited for a CPU since it last called this. Call it after a step. Alone
    /// among the recording calls it makes system calls, and takes a few microseconds.
    pub fn sample_cpu_wait(self) {
        unsafe { ffi::infermeter_sample_cpu_wait(self) }
    }

    /// Says that this producer cannot record all that health needs. Its engine is then never stalled or starved,
    /// and `reason` is shown.
    pub fn skip_health(self, reason: &str) {
        unsafe { ffi::infermeter_skip_health(self, text::owned(reason).as_ptr()) }
    }

    /// Says that this producer's requests run on a GPU, by the UUID that `nvidia-smi -L` prints, so that they
    /// share in its energy. A host's only GPU needs no naming.
    pub fn use_gpu(self, uuid: &str) {
        unsafe { ffi::infermeter_use_gpu(self, text::owned(uuid).as_ptr()) }
    }
}
