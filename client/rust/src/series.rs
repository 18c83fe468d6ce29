//! Counters, gauges and histograms under the caller's own names.

use std::mem::MaybeUninit;
use std::ptr;

use crate::ffi::{self, Labels, Text};
use crate::text::{self, Scratch};
use crate::Meter;

/// A total that only grows, from [`Meter::counter`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub(crate) meter: Meter,
    pub(crate) id: u64,
}

/// A value that goes up and down, from [`Meter::gauge`]. It is absent until it is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauge {
    meter: Meter,
    id: u64,
}

/// A distribution of samples, from [`Meter::histogram`] or [`Meter::summary`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    meter: Meter,
    id: u64,
}

/// How the values that live producers have set become one series.
#[repr(C)]
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GaugeMode {
    /// The newest. Only this mode reads the clock.
    Last,
    /// Their sum.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// A series for each, with the label `pid`.
    PerProducer,
}

fn register(name: &str, help: &str, labels: &[(&str, &str)], call: impl FnOnce(Text, Text, Labels) -> u64) -> u64 {
    let name = text::owned(name);
    let help = text::owned(help);
    text::with_labels(labels, |labels| call(name.as_ptr(), help.as_ptr(), labels))
}

/// An exemplar has 128 characters at most. There is room for more, so that one that is too long is refused as such.
fn with_exemplar(labels: &[(&str, &str)], call: impl FnOnce(Labels)) {
    const MOST_LABELS: usize = 129;
    let mut room = [MaybeUninit::uninit(); 1024];
    let mut scratch = Scratch::new(&mut room);
    let mut pointers = [MaybeUninit::<Text>::uninit(); 2 * MOST_LABELS + 1];
    let texts = labels.iter().take(MOST_LABELS).flat_map(|&(key, value)| [key, value]);
    for (pointer, text) in pointers.iter_mut().zip(texts.map(|text| scratch.copy(text)).chain([ptr::null()])) {
        pointer.write(text);
    }
    call(pointers.as_ptr().cast());
}

/// # Series of your own
///
/// Registering is slow, so do it once and keep the result. The same arguments give the same series. These keep
/// your name and labels, and do not gain `model_name`. One that is refused does nothing.
///
/// ```
/// use infermeter::{GaugeMode, Meter};
///
/// let meter = Meter::open("");
/// let hits = meter.counter("cache_hits_total", "Hits.", &[("tier", "gpu")]);
/// let depth = meter.gauge("queue_depth", "Jobs waiting.", &[], GaugeMode::Sum);
/// let wait = meter.histogram("wait_seconds", "Time in the queue.", &[], &[0.01, 0.1, 1.0]);
///
/// hits.inc();
/// depth.set(3.0);
/// wait.observe(0.042);
/// assert_eq!(hits, meter.counter("cache_hits_total", "Hits.", &[("tier", "gpu")]));
/// ```
impl Meter {
    /// Registers a counter.
    pub fn counter(self, name: &str, help: &str, labels: &[(&str, &str)]) -> Counter {
        let call = |name, help, labels| unsafe { ffi::infermeter_counter(self, name, help, labels) };
        Counter { meter: self, id: register(name, help, labels, call) }
    }

    /// Registers a gauge.
    pub fn gauge(self, name: &str, help: &str, labels: &[(&str, &str)], mode: GaugeMode) -> Gauge {
        let call = |name, help, labels| unsafe { ffi::infermeter_gauge(self, name, help, labels, mode) };
        Gauge { meter: self, id: register(name, help, labels, call) }
    }

    /// Registers a histogram. `bounds` are ascending, inclusive upper bounds, or empty for a default that suits
    /// seconds. They shape the Prometheus buckets only: quantiles in the snapshot do not depend on them.
    pub fn histogram(self, name: &str, help: &str, labels: &[(&str, &str)], bounds: &[f64]) -> Histogram {
        let call = |name, help, labels| unsafe {
            ffi::infermeter_histogram(self, name, help, labels, bounds.as_ptr(), bounds.len())
        };
        Histogram { meter: self, id: register(name, help, labels, call) }
    }

    /// Registers a histogram that `/metrics` shows as a count and a sum only.
    pub fn summary(self, name: &str, help: &str, labels: &[(&str, &str)]) -> Histogram {
        let call = |name, help, labels| unsafe { ffi::infermeter_summary(self, name, help, labels) };
        Histogram { meter: self, id: register(name, help, labels, call) }
    }
}

impl Counter {
    /// Adds 1.
    #[inline]
    pub fn inc(self) {
        self.add(1.0);
    }

    /// Adds an amount that is finite and not negative. It is never lost to a full ring.
    #[inline]
    #[allow(clippy::should_implement_trait)]
    pub fn add(self, amount: f64) {
        unsafe { ffi::infermeter_add(self.meter, self.id, amount) }
    }

    /// The same, with labels that tie it to where it came from. They may have 128 characters in all.
    pub fn add_with_exemplar(self, amount: f64, labels: &[(&str, &str)]) {
        with_exemplar(labels, |labels| unsafe {
            ffi::infermeter_add_with_exemplar(self.meter, self.id, amount, labels)
        });
    }

    /// Removes the series, which is as slow as registering. It goes once no live producer holds it.
    pub fn remove(self) {
        unsafe { ffi::infermeter_remove_counter(self.meter, self.id) }
    }
}

impl Gauge {
    /// Sets this producer's value. It is never lost to a full ring.
    #[inline]
    pub fn set(self, value: f64) {
        unsafe { ffi::infermeter_set(self.meter, self.id, value) }
    }

    /// Moves this producer's value, which starts at 0, up or down.
    #[inline]
    pub fn adjust(self, change: f64) {
        unsafe { ffi::infermeter_adjust(self.meter, self.id, change) }
    }

    /// Adds 1.
    #[inline]
    pub fn inc(self) {
        self.adjust(1.0);
    }

    /// Takes 1 away.
    #[inline]
    pub fn dec(self) {
        self.adjust(-1.0);
    }

    /// As [`Counter::remove`].
    pub fn remove(self) {
        unsafe { ffi::infermeter_remove_gauge(self.meter, self.id) }
    }
}

impl Histogram {
    /// Records a finite sample. With a full ring it is dropped, and counted.
    #[inline]
    pub fn observe(self, value: f64) {
        unsafe { ffi::infermeter_observe(self.meter, self.id, value) }
    }

    /// The same as observing each of `values`, for less.
    #[inline]
    pub fn observe_all(self, values: &[f64]) {
        // SAFETY: it reads that many values.
        unsafe { ffi::infermeter_observe_all(self.meter, self.id, values.as_ptr(), values.len()) }
    }

    /// The same as observing `value` `weight` times.
    #[inline]
    pub fn observe_weighted(self, value: f64, weight: u32) {
        unsafe { ffi::infermeter_observe_weighted(self.meter, self.id, value, weight) }
    }

    /// Records a sample, with labels that tie it to where it came from. They may have 128 characters in all.
    ///
    /// ```
    /// # let latency = infermeter::Meter::open("").histogram("latency_seconds", "", &[], &[]);
    /// latency.observe_with_exemplar(0.25, &[("trace_id", "4bf92f3577b34da6a3ce929d0e0e4736")]);
    /// ```
    pub fn observe_with_exemplar(self, value: f64, labels: &[(&str, &str)]) {
        with_exemplar(labels, |labels| unsafe {
            ffi::infermeter_observe_with_exemplar(self.meter, self.id, value, labels);
        });
    }

    /// As [`Counter::remove`].
    pub fn remove(self) {
        unsafe { ffi::infermeter_remove_histogram(self.meter, self.id) }
    }
}
