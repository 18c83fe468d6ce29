use std::ops::{Add, Sub};
use std::time::Duration;

/// A moment on `CLOCK_MONOTONIC`, from [`Meter::now`](crate::Meter::now).
///
/// Its arithmetic saturates. The default is a moment that was never reached, which gives no sample.
///
/// ```
/// # use std::time::{Duration, Instant};
/// # let meter = infermeter::Meter::open("m");
/// # let arrived = Instant::now();
/// // A request that arrived a while ago, at an Instant.
/// let request = meter.request_at(40, meter.now() - arrived.elapsed());
///
/// let now = meter.now();
/// assert_eq!(now + Duration::from_millis(5) - now, Duration::from_millis(5));
/// assert_eq!(now - Duration::MAX, infermeter::Time::default());
/// ```
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// From a reading of `CLOCK_MONOTONIC`, which may be another process's on this host.
    pub const fn from_nanos(nanos: u64) -> Time {
        Time(nanos)
    }

    /// The reading of `CLOCK_MONOTONIC`.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(nanos(duration)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
