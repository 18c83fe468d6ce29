use std::os::raw::c_void;
use std::{fmt, io, ptr};

use crate::{ffi, text, Time};

/// Records what an engine does for one model.
///
/// Open one for each model and keep it. It stays open until [`close`](Meter::close), or the end of the process.
/// It takes its settings from `INFERMETER_CHANNEL`, `INFERMETER_LEVEL`, `INFERMETER_LABELS`, `INFERMETER_RING_KB`
/// and `INFERMETER_GROUP`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meter(*mut c_void);

// SAFETY: any thread may make any call on a handle, and it is never freed.
unsafe impl Send for Meter {}
unsafe impl Sync for Meter {}

/// How much is recorded. An operator can change it at any time, with `infermeter level`.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Nothing.
    Off,
    /// All that the host times or counts.
    Basic,
    /// Also lanes that are [timed on the GPU](crate::cuda).
    Lanes,
    /// Also each kernel, if the CUPTI library is in the process.
    Kernel,
}

/// What went wrong in opening or registering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    errno: i32,
    text: &'static str,
}

impl Error {
    /// The errno value, such as `ENOSPC` when `/dev/shm` has no room.
    pub fn raw_os_error(&self) -> i32 {
        self.errno
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.text, io::Error::from_raw_os_error(self.errno))
    }
}

impl std::error::Error for Error {}

impl Default for Meter {
    fn default() -> Meter {
        Meter::OFF
    }
}

impl Meter {
    /// A meter that is always off, which suits a host's tests.
    ///
    /// ```
    /// let meter = infermeter::Meter::OFF;
    /// meter.counter("jobs_total", "Jobs.", &[]).inc();
    /// assert!(!meter.is_enabled());
    /// ```
    pub const OFF: Meter = Meter(ptr::null_mut());

    /// Starts recording for a model, whose name becomes the label `model_name`. An empty name is none.
    ///
    /// It needs no daemon. A meter that cannot work does nothing, and its [`error`](Meter::error) says why.
    #[must_use]
    pub fn open(model: &str) -> Meter {
        Meter::open_labelled(model, &[])
    }

    /// The same, with labels for all that it records. They win over those of `INFERMETER_LABELS`.
    #[must_use]
    pub fn open_labelled(model: &str, labels: &[(&str, &str)]) -> Meter {
        text::with_labels(labels, |labels| unsafe {
            ffi::infermeter_open_labelled(text::owned(model).as_ptr(), labels)
        })
    }

    /// Turns the meter off for good, with all its copies. Requests that are still open count as abandoned.
    pub fn close(self) {
        unsafe { ffi::infermeter_close(self) }
    }

    /// The latest thing that went wrong in opening or registering.
    ///
    /// ```
    /// let meter = infermeter::Meter::open("m");
    /// meter.counter(&"long".repeat(1000), "", &[]).inc(); // does nothing
    /// assert!(meter.error().unwrap().to_string().contains("too long"));
    /// ```
    pub fn error(self) -> Option<Error> {
        let text = unsafe { text::literal(ffi::infermeter_error_text(self)) }?;
        Some(Error { errno: unsafe { ffi::infermeter_error(self) }, text })
    }

    /// Whether a daemon holds this meter's channel now. Having none is no error: records wait for one while
    /// there is room. It makes system calls.
    pub fn has_daemon(self) -> bool {
        unsafe { ffi::infermeter_has_daemon(self) }
    }

    /// The level now.
    #[inline]
    pub fn level(self) -> Level {
        match unsafe { ffi::infermeter_get_level(self) } {
            0 => Level::Off,
            1 => Level::Basic,
            2 => Level::Lanes,
            _ => Level::Kernel,
        }
    }

    /// Whether to do work that only feeds metrics.
    #[inline]
    pub fn is_enabled(self) -> bool {
        unsafe { ffi::infermeter_enabled(self) }
    }

    /// The time now. At level off it reads no clock, and gives the default.
    #[inline]
    pub fn now(self) -> Time {
        unsafe { ffi::infermeter_now(self) }
    }

    /// Has a daemon that runs with `--dump-dir` save its flight recorder. It returns at once.
    pub fn dump(self) {
        unsafe { ffi::infermeter_dump(self) }
    }
}
