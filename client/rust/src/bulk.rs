//! A whole step's outputs in one call.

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
        self.output_all_at(outputs, self.now());
    }

    /// [`output_all`](Meter::output_all), at a given time.
    pub fn output_all_at<'a>(self, outputs: impl IntoIterator<Item = Output<'a>>, time: Time) {
        let mut gathered = [MaybeUninit::<ffi::Output>::uninit(); 256];
        let mut count = 0;
        let mut meter = self;
        // SAFETY: the first `count` are written, and their requests stay borrowed until this function returns.
        let record = |meter, gathered: &[MaybeUninit<ffi::Output>]| unsafe {
            ffi::infermeter_output_all(meter, gathered.as_ptr().cast(), gathered.len(), time)
        };
        for Output { request, tokens, drafted, accepted } in outputs {
            let (owner, request) = request.map_or((self, ptr::null_mut()), |r| (r.meter, ptr::addr_of_mut!(r.state)));
            if count == gathered.len() || owner != meter {
                record(meter, &gathered[..count]);
                count = 0;
                meter = owner;
            }
            gathered[count].write(ffi::Output { request, tokens, drafted, accepted, reserved: 0 });
            count += 1;
        }
        record(meter, &gathered[..count]);
    }
}
