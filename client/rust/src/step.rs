use std::mem::ManuallyDrop;

use crate::ffi::{self, Reserved};
use crate::{Meter, Time};

/// One step of the scheduler, from [`Meter::step`]. It ends when it is dropped, on any thread.
#[must_use = "the step ends when this is dropped"]
#[derive(Debug)]
pub struct Step {
    meter: Meter,
    state: ffi::Step,
}

/// What a step works on, for [`Step::batch`]. The daemon learns from it what a step usually costs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// Prompt tokens computed in this step, so not those that a cache held.
    pub prefill_tokens: u32,
    /// The requests that they belong to.
    pub prefill_requests: u32,
    /// The requests that decode.
    pub decode_requests: u32,
    /// The drafts that it verifies.
    pub draft_tokens: u32,
    /// The tokens that the decoding requests attend to, summed.
    pub context_tokens: u64,
    /// The same for the prefills: what came before this step's chunks.
    pub prefill_context_tokens: u64,
    #[doc(hidden)]
    pub reserved: Reserved<8>,
}

/// # Steps
impl Meter {
    /// Opens one step of the scheduler, or one verify. `sequence_length` is shown on the timeline.
    ///
    /// ```
    /// # let meter = infermeter::Meter::open("m");
    /// use infermeter::Batch;
    ///
    /// let step = meter.step(30);
    /// step.batch(&Batch { prefill_tokens: 512, prefill_requests: 1, decode_requests: 29, ..Batch::default() });
    /// // ... run it ...
    /// let now = step.end(); // for the outputs of all its requests
    /// ```
    #[inline]
    pub fn step(self, sequence_length: u32) -> Step {
        self.step_at(sequence_length, self.now())
    }

    /// [`step`](Meter::step), at a given time.
    #[inline]
    pub fn step_at(self, sequence_length: u32, time: Time) -> Step {
        let mut state = ffi::Step::default();
        unsafe { ffi::infermeter_step_begin(self, &mut state, sequence_length, time) };
        Step { meter: self, state }
    }
}

impl Step {
    /// Says what it works on. Call it once.
    #[inline]
    pub fn batch(&self, batch: &Batch) {
        unsafe { ffi::infermeter_step_batch(self.meter, &self.state, batch) }
    }

    /// Ends it, and returns now.
    #[inline]
    pub fn end(self) -> Time {
        let now = self.meter.now();
        self.end_at(now);
        now
    }

    /// [`end`](Step::end), at a given time.
    #[inline]
    pub fn end_at(self, time: Time) {
        let mut step = ManuallyDrop::new(self);
        unsafe { ffi::infermeter_step_end(step.meter, &mut step.state, time) }
    }
}

impl Drop for Step {
    #[inline]
    fn drop(&mut self) {
        unsafe { ffi::infermeter_step_end(self.meter, &mut self.state, self.meter.now()) }
    }
}
