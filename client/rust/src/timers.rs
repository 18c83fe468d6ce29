//! Named stretches of time: phases, pauses and lanes.

use std::mem::ManuallyDrop;

use crate::{ffi, text, Meter, Time};

/// A named stretch of host time, from [`Meter::phase`]. Phases may nest, and may fire many times in a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phase {
    meter: Meter,
    id: u64,
}

/// An open phase, which ends when this is dropped. A stall or a crash meanwhile is said to be in it.
#[must_use = "the phase ends when this is dropped"]
#[derive(Debug)]
pub struct PhaseGuard {
    phase: Phase,
    start: Time,
}

/// A moment for [`Phase::cycles_mark`], from [`Meter::cycles_now`]. The default gives no sample.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default)]
pub struct CycleStamp(u64);

/// Something that holds up the whole engine, from [`Meter::pause`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pause {
    meter: Meter,
    id: u64,
}

/// An open pause, which ends when this is dropped. The engine is healthy meanwhile.
#[must_use = "the pause ends when this is dropped"]
#[derive(Debug)]
pub struct PauseGuard {
    pause: Pause,
}

/// A named kind of work on the GPU that you time yourself, from [`Meter::lane`]. [`cuda`](crate::cuda) can time it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lane {
    meter: Meter,
    id: u64,
}

/// # Phases, pauses and lanes
///
/// Registering is slow, so do it once and keep the result.
///
/// ```
/// # let meter = infermeter::Meter::open("m");
/// let loading = meter.pause("load_weights");
/// let schedule = meter.phase("schedule");
/// let forward = meter.phase("forward");
///
/// let pause = loading.enter();
/// // ... load the weights ...
/// drop(pause);
///
/// let phase = schedule.enter();
/// // ... choose a batch ...
/// let _phase = forward.enter_at(phase.end()); // one reading of the clock serves both
/// ```
impl Meter {
    /// Registers a phase, such as "forward".
    pub fn phase(self, name: &str) -> Phase {
        Phase { meter: self, id: unsafe { ffi::infermeter_phase(self, text::owned(name).as_ptr()) } }
    }

    /// Now, by the CPU's cycle counter while the daemon says that it can be trusted, and else by the clock.
    ///
    /// ```
    /// # let meter = infermeter::Meter::open("m");
    /// let sampling = meter.phase("sampling");
    /// let start = meter.cycles_now();
    /// // ... sample ...
    /// let _next_start = sampling.cycles_mark(start);
    /// ```
    #[inline]
    pub fn cycles_now(self) -> CycleStamp {
        unsafe { ffi::infermeter_cycles_now(self) }
    }

    /// Whether [`cycles_now`](Meter::cycles_now) reads the counter now, and not the clock.
    pub fn cycles_in_use(self) -> bool {
        unsafe { ffi::infermeter_cycles_in_use(self) }
    }

    /// Registers a pause, such as "load_weights".
    pub fn pause(self, name: &str) -> Pause {
        Pause { meter: self, id: unsafe { ffi::infermeter_pause(self, text::owned(name).as_ptr()) } }
    }

    /// Registers a lane, such as "decode".
    pub fn lane(self, name: &str) -> Lane {
        Lane { meter: self, id: unsafe { ffi::infermeter_lane(self, text::owned(name).as_ptr()) } }
    }
}

impl Phase {
    /// Opens it.
    #[inline]
    pub fn enter(self) -> PhaseGuard {
        self.enter_at(self.meter.now())
    }

    /// [`enter`](Phase::enter), at a given time.
    #[inline]
    pub fn enter_at(self, time: Time) -> PhaseGuard {
        PhaseGuard { phase: self, start: unsafe { ffi::infermeter_phase_begin(self.meter, self.id, time) } }
    }

    /// Records the time since `start`, and returns now, which can start the next. It is cheaper than a guard, but the
    /// daemon does not see the phase while it is open.
    #[inline]
    pub fn mark(self, start: Time) -> Time {
        unsafe { ffi::infermeter_mark(self.meter, self.id, start) }
    }

    /// [`mark`](Phase::mark) by the cycle counter, which is cheaper still.
    #[inline]
    pub fn cycles_mark(self, start: CycleStamp) -> CycleStamp {
        unsafe { ffi::infermeter_cycles_mark(self.meter, self.id, start) }
    }

    /// Records one that is over.
    #[inline]
    pub fn record(self, start: Time, end: Time) {
        unsafe { ffi::infermeter_phase_span(self.meter, self.id, start, end) }
    }
}

impl PhaseGuard {
    /// Ends it, and returns now, which can start the next.
    #[inline]
    pub fn end(self) -> Time {
        ManuallyDrop::new(self).finish()
    }

    /// [`end`](PhaseGuard::end), at a given time.
    #[inline]
    pub fn end_at(self, time: Time) {
        let guard = ManuallyDrop::new(self);
        // One that was entered at level off is no mistake if the level has risen since.
        if guard.start != Time::default() {
            guard.phase.record(guard.start, time);
        }
    }

    #[inline]
    fn finish(&self) -> Time {
        unsafe { ffi::infermeter_phase_end_since(self.phase.meter, self.phase.id, self.start) }
    }
}

impl Drop for PhaseGuard {
    #[inline]
    fn drop(&mut self) {
        self.finish();
    }
}

impl Pause {
    /// Opens it. Pauses of one name do not nest.
    pub fn enter(self) -> PauseGuard {
        self.enter_at(self.meter.now())
    }

    /// [`enter`](Pause::enter), at a given time.
    pub fn enter_at(self, time: Time) -> PauseGuard {
        unsafe { ffi::infermeter_pause_begin(self.meter, self.id, time) };
        PauseGuard { pause: self }
    }

    /// Records one that is over.
    pub fn record(self, start: Time, end: Time) {
        unsafe { ffi::infermeter_pause_span(self.meter, self.id, start, end) }
    }
}

impl PauseGuard {
    /// Ends it.
    pub fn end(self) {}

    /// Ends it at a given time.
    pub fn end_at(self, time: Time) {
        ManuallyDrop::new(self).finish(time);
    }

    fn finish(&self, time: Time) {
        unsafe { ffi::infermeter_pause_end(self.pause.meter, self.pause.id, time) }
    }
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        self.finish(self.pause.meter.now());
    }
}

impl Lane {
    /// Records a span on the GPU.
    #[inline]
    pub fn record(self, start: Time, end: Time) {
        unsafe { ffi::infermeter_lane_span(self.meter, self.id, start, end) }
    }
}
