//! Lanes timed on the GPU with CUDA events, at [`Level::Lanes`](crate::Level::Lanes) and above.
//!
//! Nothing here waits for the GPU, and a bracket that cannot be timed is counted. The driver is found at run time,
//! so it builds and runs without CUDA.
//!
//! ```
//! # let meter = infermeter::Meter::open("m");
//! use infermeter::cuda::{Stream, Timer};
//!
//! // SAFETY: this thread's context outlives the timer.
//! let gpu = unsafe { Timer::open(meter) };
//! let decode = gpu.lane("decode");
//! for _ in 0..100 {
//!     gpu.collect();
//!     let _bracket = decode.enter(Stream::DEFAULT);
//!     // ... launch kernels, or a graph ...
//! }
//! ```

use std::marker::PhantomData;
use std::os::raw::c_void;
use std::ptr;

use crate::{ffi, text, Meter};

/// A pool of events in one CUDA context. Dropping it counts the brackets that the GPU has not finished, so
/// synchronise first to lose none.
///
/// It may move between threads, but not be shared by them:
///
/// ```compile_fail,E0277
/// fn share(_: &impl Sync) {}
/// share(&unsafe { infermeter::cuda::Timer::open(infermeter::Meter::OFF) });
/// ```
#[derive(Debug)]
pub struct Timer(*mut c_void);

// SAFETY: it serves one thread at a time, and whatever else can reach it borrows it.
unsafe impl Send for Timer {}

/// A `cudaStream_t` or `CUstream` that lives for `'a`.
#[derive(Clone, Copy, Debug)]
pub struct Stream<'a>(*mut c_void, PhantomData<&'a ()>);

/// A lane that a [`Timer`] times. It is the same series as [`Meter::lane`] gives for its name.
#[derive(Clone, Copy, Debug)]
pub struct Lane<'a> {
    timer: &'a Timer,
    id: u32,
}

/// An open lane, which closes on its stream when this is dropped.
#[must_use = "the bracket closes when this is dropped"]
#[derive(Debug)]
pub struct Bracket<'a> {
    lane: Lane<'a>,
}

impl Stream<'_> {
    /// The legacy default stream.
    pub const DEFAULT: Stream<'static> = Stream(ptr::null_mut(), PhantomData);

    /// Wraps a stream of the timer's context.
    ///
    /// # Safety
    ///
    /// The stream must not be destroyed while this, or a bracket on it, is in use.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Stream(stream, PhantomData)
    }
}

impl Timer {
    /// Makes the events in this thread's current context. With no driver or no context it times nothing, and its
    /// [`error`](Timer::error) says why.
    ///
    /// # Safety
    ///
    /// The context must outlive the timer. This loads the driver's library, if nothing else has.
    #[must_use]
    pub unsafe fn open(meter: Meter) -> Timer {
        Timer(unsafe { ffi::infermeter_cuda_open(meter) })
    }

    /// The latest thing that went wrong in opening or registering.
    pub fn error(&self) -> Option<&'static str> {
        unsafe { text::literal(ffi::infermeter_cuda_error_text(self.0)) }
    }

    /// Registers one of up to 32 lanes, with a name of up to 127 bytes.
    pub fn lane(&self, name: &str) -> Lane<'_> {
        Lane { timer: self, id: unsafe { ffi::infermeter_cuda_lane(self.0, text::owned(name).as_ptr()) } }
    }

    /// Records the brackets that the GPU has finished. Call it at the start of each step.
    #[inline]
    pub fn collect(&self) {
        unsafe { ffi::infermeter_cuda_collect(self.0) }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        unsafe { ffi::infermeter_cuda_close(self.0) }
    }
}

impl<'a> Lane<'a> {
    /// Opens it on a stream. Different lanes may nest or overlap. Around a graph, bracket its launch: a bracket on
    /// a capturing stream is skipped.
    #[inline]
    pub fn enter(self, stream: Stream<'a>) -> Bracket<'a> {
        unsafe { ffi::infermeter_cuda_begin(self.timer.0, self.id, stream.0) };
        Bracket { lane: self }
    }
}

impl Drop for Bracket<'_> {
    #[inline]
    fn drop(&mut self) {
        unsafe { ffi::infermeter_cuda_end(self.lane.timer.0, self.lane.id) }
    }
}
