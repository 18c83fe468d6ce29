//! A whole step's outputs in one call.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr;

use crate::{ffi, Meter, Request, Time};

/// What one request got from a step, for [`Meter::output_all`].
#[derive(Debug)]
pub struct Output<'a> {
    request: Option<&'a mut Request>,
    tokens: u32,
    drafted: u32,
    accepted: u32,
}

impl<'a> Output<'a> {
    /// As [`Request::output`]. 0 tokens is no output.
    #[inline]
    pub fn new(request: &'a mut Request, tokens: u32) -> Output<'a> {
        Output { request: Some(request), tokens, drafted: 0, accepted: 0 }
    }

    /// As [`Meter::tokens`], for tokens or a verify that belong to no request.
    #[inline]
    pub fn without_request(tokens: u32) -> Output<'a> {
        Output { request: None, tokens, drafted: 0, accepted: 0 }
    }

    /// Adds the verify that gave the tokens, as [`Meter::spec_verify`].
    #[inline]
    #[must_use]
    pub fn with_verify(self, drafted: u32, accepted: u32) -> Output<'a> {
        Output { drafted, accepted, ..self }
    }
}

/// # Outputs in bulk
impl Meter {
    /// Records a whole step's outputs and verifies. They give the figures that their single calls would.
    ///
    /// ```
    /// # let meter = infermeter::Meter::open("m");
    /// use infermeter::Output;
    ///
    /// let mut running = vec![meter.request(40), meter.request(12)];
    /// meter.output_all(running.iter_mut().map(|request| Output::new(request, 1)));
    /// ```
    #[inline]
    pub fn output_all<'a>(self, outputs: impl IntoIterator<Item = Output<'a>>) {
        Gathered::new(self, None).extend(outputs);
    }

    /// [`output_all`](Meter::output_all), at a given time.
    #[inline]
    pub fn output_all_at<'a>(self, outputs: impl IntoIterator<Item = Output<'a>>, time: Time) {
        Gathered::new(self, Some(time)).extend(outputs);
    }
}

/// Outputs that wait to be recorded in one meter. Dropping it records them, so a panic in the caller's iterator
/// loses none.
struct Gathered<'a> {
    caller: Meter,
    meter: Meter,
    time: Time,
    is_time_given: bool,
    count: usize,
    outputs: [MaybeUninit<ffi::Output>; 256],
    requests: PhantomData<&'a mut Request>,
}

impl<'a> Gathered<'a> {
    #[inline]
    fn new(meter: Meter, time: Option<Time>) -> Gathered<'a> {
        Gathered {
            caller: meter,
            meter,
            time: time.unwrap_or_else(|| meter.now()),
            is_time_given: time.is_some(),
            count: 0,
            outputs: [MaybeUninit::uninit(); 256],
            requests: PhantomData,
        }
    }

    #[inline]
    fn extend(&mut self, outputs: impl IntoIterator<Item = Output<'a>>) {
        for Output { request, tokens, drafted, accepted } in outputs {
            let (owner, request) = match request {
                Some(request) => (request.meter, ptr::addr_of_mut!(request.state)),
                None => (self.caller, ptr::null_mut()),
            };
            if self.count == self.outputs.len() || owner != self.meter {
                self.record();
                self.meter = owner;
            }
            self.outputs[self.count].write(ffi::Output { request, tokens, drafted, accepted, reserved: 0 });
            self.count += 1;
        }
    }

    fn record(&mut self) {
        // A meter that is off gives no time, and a request's own may be on.
        if !self.is_time_given && self.time == Time::default() {
            self.time = self.meter.now();
        }
        // SAFETY: the first `count` are written, and their requests are borrowed for as long as this lives.
        unsafe { ffi::infermeter_output_all(self.meter, self.outputs.as_ptr().cast(), self.count, self.time) }
        self.count = 0;
    }
}

impl Drop for Gathered<'_> {
    fn drop(&mut self) {
        self.record();
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{catch_unwind, AssertUnwindSafe};

    use super::*;

    /// Whether it has the time of a last output, and its tokens, by the layout of a hand-off.
    fn noted(request: &Request) -> (bool, u32) {
        let bytes = &request.state.0;
        (bytes[40..48] != [0; 8], u32::from_ne_bytes(bytes[52..56].try_into().unwrap()))
    }

    #[test]
    fn a_meter_that_is_off_still_times_the_requests_of_another() {
        let mut request = Meter::open("m").request(1);
        Meter::OFF.output_all([Output::new(&mut request, 3)]);
        assert_eq!(noted(&request), (true, 3));
    }

    #[test]
    fn what_comes_before_a_panic_is_recorded() {
        let meter = Meter::open("m");
        let mut request = meter.request(1);
        let outputs = [Some(Output::new(&mut request, 3)), None].into_iter().map(Option::unwrap);
        assert!(catch_unwind(AssertUnwindSafe(|| meter.output_all(outputs))).is_err());
        assert_eq!(noted(&request), (true, 3));
    }
}
