use std::array::TryFromSliceError;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use crate::ffi::{self, Reserved};
use crate::text::Scratch;
use crate::{Meter, Time};

/// An open request, from [`Meter::request`]. It may move between threads and tasks.
///
/// One that is dropped counts as cancelled, which is what happens to a future when its client goes away.
///
/// ```
/// # let meter = infermeter::Meter::open("m");
/// use infermeter::Outcome;
///
/// let mut request = meter.request(40);
/// request.identify(Some("chatcmpl-7"), None);
/// let scheduler = std::thread::spawn(move || {
///     request.scheduled();
///     request.output(1);
///     request.end(Outcome::Length);
/// });
/// scheduler.join().unwrap();
/// ```
///
/// It cannot end twice:
///
/// ```compile_fail,E0382
/// # let request = infermeter::Meter::OFF.request(40);
/// request.end(infermeter::Outcome::Completed);
/// request.end(infermeter::Outcome::Error);
/// ```
#[must_use = "the request counts as cancelled when this is dropped"]
#[derive(Debug)]
pub struct Request {
    pub(crate) meter: Meter,
    pub(crate) state: ffi::Request,
}

/// How a request ended.
#[repr(C)]
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It came to its own end.
    Completed,
    /// It completed at its token limit.
    Length,
    /// Its client gave up.
    Cancelled,
    /// It ran out of time.
    Timeout,
    /// The engine failed it.
    Error,
}

/// A request on its way to another process, which may be written in any language.
///
/// ```
/// # let (prefill, decode) = (infermeter::Meter::open("m"), infermeter::Meter::open("m"));
/// use infermeter::{Handoff, Outcome};
///
/// let bytes = prefill.request(40).send().to_bytes();
/// // ... in the next process ...
/// let mut request = decode.receive(Handoff::try_from(&bytes[..])?);
/// request.identify(Some("chatcmpl-7"), None); // its name does not travel
/// request.end(Outcome::Completed);
/// # Ok::<(), std::array::TryFromSliceError>(())
/// ```
#[must_use = "the request never ends unless it is received"]
#[derive(Debug, PartialEq, Eq)]
pub struct Handoff([u8; Handoff::BYTES]);

/// For [`Meter::request_finished`]. A milestone that was not reached keeps its default.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestTimings {
    /// When it arrived.
    pub begin: Time,
    /// When it left the queue.
    pub scheduled: Time,
    /// When it produced its first tokens.
    pub first_output: Time,
    /// When it produced its last.
    pub last_output: Time,
    /// When it ended.
    pub end: Time,
    /// The size of its prompt.
    pub prompt_tokens: u32,
    /// The tokens that it produced.
    pub output_tokens: u32,
    #[doc(hidden)]
    pub reserved: Reserved<12>,
}

/// # Requests
impl Meter {
    /// A request has arrived.
    #[inline]
    pub fn request(self, prompt_tokens: u32) -> Request {
        self.request_at(prompt_tokens, self.now())
    }

    /// [`request`](Meter::request), at a given time.
    #[inline]
    pub fn request_at(self, prompt_tokens: u32, time: Time) -> Request {
        let mut state = ffi::Request([0; Handoff::BYTES]);
        unsafe { ffi::infermeter_request_begin(self, &mut state, prompt_tokens, time) };
        Request { meter: self, state }
    }

    /// Goes on with a request that was sent. A sender takes back a failed send in this way too.
    pub fn receive(self, handoff: Handoff) -> Request {
        self.receive_at(handoff, self.now())
    }

    /// [`receive`](Meter::receive), at a given time.
    pub fn receive_at(self, handoff: Handoff, time: Time) -> Request {
        let mut state = ffi::Request(handoff.0);
        unsafe { ffi::infermeter_request_receive(self, &mut state, time) };
        Request { meter: self, state }
    }

    /// For an engine that learns of a request only when it is over. It gives every figure but the output gap and
    /// inter-token latency.
    pub fn request_finished(self, timings: &RequestTimings, outcome: Outcome) {
        unsafe { ffi::infermeter_request_finished(self, timings, outcome) }
    }
}

impl Request {
    /// Names it. `id` is the one that its client sees, cut after 128 bytes. `traceparent` is the value of that
    /// HTTP header. `None` leaves either as it was.
    pub fn identify(&mut self, id: Option<&str>, traceparent: Option<&str>) {
        let mut id_room = [MaybeUninit::uninit(); 144];
        let mut traceparent_room = [MaybeUninit::uninit(); 64];
        let id = id.map_or(ptr::null(), |text| Scratch::new(&mut id_room).copy(text));
        let traceparent = traceparent.map_or(ptr::null(), |text| Scratch::new(&mut traceparent_room).copy(text));
        unsafe { ffi::infermeter_request_identify(self.meter, &mut self.state, id, traceparent) }
    }

    /// The prompt's size, and how much of it a cache held, when they are learnt late. No token counts twice.
    #[inline]
    pub fn prompt(&mut self, prompt_tokens: u32, cached_tokens: u32) {
        unsafe { ffi::infermeter_request_prompt(self.meter, &mut self.state, prompt_tokens, cached_tokens) }
    }

    /// It has left the queue. Only the first time counts, so call it after a preemption too.
    #[inline]
    pub fn scheduled(&mut self) {
        self.scheduled_at(self.meter.now());
    }

    /// [`scheduled`](Request::scheduled), at a given time.
    #[inline]
    pub fn scheduled_at(&mut self, time: Time) {
        unsafe { ffi::infermeter_request_scheduled(self.meter, &mut self.state, time) }
    }

    /// It has produced `tokens` at once. They count as generated tokens too.
    #[inline]
    pub fn output(&mut self, tokens: u32) {
        self.output_at(tokens, self.meter.now());
    }

    /// [`output`](Request::output), at a given time.
    #[inline]
    pub fn output_at(&mut self, tokens: u32, time: Time) {
        unsafe { ffi::infermeter_request_output(self.meter, &mut self.state, tokens, time) }
    }

    /// The scheduler has set it aside. It stays open, and may resume, be sent or end.
    pub fn preempted(&mut self) {
        self.preempted_at(self.meter.now());
    }

    /// [`preempted`](Request::preempted), at a given time.
    pub fn preempted_at(&mut self, time: Time) {
        unsafe { ffi::infermeter_request_preempted(self.meter, &mut self.state, time) }
    }

    /// It runs again after a preemption.
    pub fn resumed(&mut self) {
        self.resumed_at(self.meter.now());
    }

    /// [`resumed`](Request::resumed), at a given time.
    pub fn resumed_at(&mut self, time: Time) {
        unsafe { ffi::infermeter_request_resumed(self.meter, &mut self.state, time) }
    }

    /// It leaves this process.
    pub fn send(self) -> Handoff {
        let now = self.meter.now();
        self.send_at(now)
    }

    /// [`send`](Request::send), at a given time.
    pub fn send_at(self, time: Time) -> Handoff {
        let mut request = ManuallyDrop::new(self);
        unsafe { ffi::infermeter_request_send(request.meter, &mut request.state, time) };
        Handoff(request.state.0)
    }

    /// Ends it as its client's mistake, such as a prompt that is too long. That is an error, but one that no
    /// objective and no alert holds against the engine.
    pub fn refuse(self) {
        let now = self.meter.now();
        self.refuse_at(now);
    }

    /// [`refuse`](Request::refuse), at a given time.
    pub fn refuse_at(self, time: Time) {
        let mut request = ManuallyDrop::new(self);
        unsafe { ffi::infermeter_request_refuse(request.meter, &mut request.state, time) }
    }

    /// Ends it.
    #[inline]
    pub fn end(self, outcome: Outcome) {
        let now = self.meter.now();
        self.end_at(outcome, now);
    }

    /// [`end`](Request::end), at a given time.
    #[inline]
    pub fn end_at(self, outcome: Outcome, time: Time) {
        let mut request = ManuallyDrop::new(self);
        unsafe { ffi::infermeter_request_end(request.meter, &mut request.state, outcome, time) }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        unsafe { ffi::infermeter_request_end(self.meter, &mut self.state, Outcome::Cancelled, self.meter.now()) }
    }
}

impl Handoff {
    /// Its size on the wire.
    pub const BYTES: usize = 96;

    /// What to send. They hold no id and no text.
    pub fn to_bytes(&self) -> [u8; Handoff::BYTES] {
        self.0
    }
}

impl From<[u8; Handoff::BYTES]> for Handoff {
    fn from(bytes: [u8; Handoff::BYTES]) -> Handoff {
        Handoff(bytes)
    }
}

impl TryFrom<&[u8]> for Handoff {
    type Error = TryFromSliceError;

    fn try_from(bytes: &[u8]) -> Result<Handoff, TryFromSliceError> {
        bytes.try_into().map(Handoff)
    }
}
