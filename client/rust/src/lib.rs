//! Metrics for inference servers, written to shared memory for `infermeterd` to serve.
//!
//! ```
//! use infermeter::{Batch, Meter, Outcome};
//!
//! let meter = Meter::open("llama-3-8b"); // needs no daemon, and no check
//! let forward = meter.phase("forward");
//!
//! let mut request = meter.request(40);
//! request.scheduled();
//! for _ in 0..16 {
//!     let step = meter.step(1);
//!     step.batch(&Batch { decode_requests: 1, ..Batch::default() });
//!     {
//!         let _forward = forward.enter();
//!         // ... run the model ...
//!     }
//!     request.output(1);
//! }
//! request.end(Outcome::Completed);
//! # assert!(meter.error().is_none());
//! ```
//!
//! - **Recording never blocks, allocates or fails.** Only opening, registering and a thread's first record are slow.
//! - **No call panics.** A value that makes no sense gives no sample, and the daemon counts it by its reason.
//!   [`Meter::error`] says what went wrong in opening or registering.
//! - **A [`Meter`] and what it registers are `Copy`,** and any thread may use them.
//! - **Any text will do.** A NUL in it becomes U+FFFD.
//! - **A milestone, a begin and an end each have a twin** that ends in `_at` and takes a [`Time`], so that one
//!   reading of the clock can serve a whole batch.

#![warn(missing_docs, missing_debug_implementations, unsafe_op_in_unsafe_fn)]

mod bulk;
pub mod cuda;
mod engine;
mod environment;
mod ffi;
mod group;
mod log;
mod meter;
mod request;
mod series;
mod step;
mod text;
mod time;
mod timers;

pub use bulk::Output;
pub use engine::SchedulerState;
pub use log::{LogLevel, ToValue, Value};
pub use meter::{Error, Level, Meter};
pub use request::{Handoff, Outcome, Request, RequestTimings};
pub use series::{Counter, Gauge, GaugeMode, Histogram};
pub use step::{Batch, Step};
pub use time::Time;
pub use timers::{CycleStamp, Lane, Pause, PauseGuard, Phase, PhaseGuard};
