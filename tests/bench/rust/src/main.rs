//! What a recording call costs a Rust program, beside the prometheus crate. Each line of input names a case, and is
//! answered by the nanoseconds of one call in a burst. The cases are those of ../calls.cc.

use std::io::{self, BufRead};
use std::time::{Duration, Instant};

use infermeter::{GaugeMode, Meter, Phase, Request, SchedulerState};

const BURST: usize = 24576;
const REQUESTS: usize = 256;
const PHASES: usize = 10;
const CALLS_PER_STEP: usize = 2 + PHASES + REQUESTS + 1;

#[inline(never)]
fn time_burst(values: &[f64], mut call: impl FnMut(f64)) -> f64 {
    let start = Instant::now();
    values.iter().for_each(|&value| call(value));
    start.elapsed().as_nanos() as f64 / values.len() as f64
}

/// Log-normal, with a median of 50 ms.
fn latencies() -> Vec<f64> {
    let mut state = 1u64;
    let mut uniform = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64
    };
    (0..BURST).map(|_| ((0..12).map(|_| uniform()).sum::<f64>() - 9.0).exp()).collect()
}

/// The times are given, which leaves the clock reads out.
fn time_steps(values: &[f64], meter: Meter, phases: &[Phase], requests: &mut [Request]) -> f64 {
    let state = SchedulerState { running: REQUESTS as u32, ..SchedulerState::default() };
    let mut now = meter.now();
    let one_step = |_| {
        let next = now + Duration::from_nanos(1);
        let step = meter.step_at(REQUESTS as u32, now);
        phases.iter().for_each(|phase| phase.record(now, next));
        requests.iter_mut().for_each(|request| request.output_at(1, now));
        meter.publish(&state);
        step.end_at(next);
        now = next;
    };
    time_burst(&values[..BURST / CALLS_PER_STEP], one_step) / CALLS_PER_STEP as f64
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let meter = Meter::open("rust");
    let histogram = meter.histogram("rust_latency", "", &[], &[]);
    let counter = meter.counter("rust_events_total", "", &[]);
    let sum = meter.gauge("rust_sum", "", &[], GaugeMode::Sum);
    let last = meter.gauge("rust_last", "", &[], GaugeMode::Last);
    let phases: Vec<Phase> = (0..PHASES).map(|number| meter.phase(&number.to_string())).collect();
    let mut requests: Vec<Request> = (0..REQUESTS).map(|_| meter.request(1)).collect();
    if let Some(error) = meter.error() {
        return Err(error.into());
    }
    let peer_histogram = prometheus::Histogram::with_opts(prometheus::HistogramOpts::new("latency", "Help."))?;
    let peer_counter = prometheus::Counter::new("events_total", "Help.")?;
    let peer_int_counter = prometheus::IntCounter::new("events_total", "Help.")?;
    let peer_gauge = prometheus::Gauge::new("gauge", "Help.")?;

    let values = &latencies();
    for line in io::stdin().lock().lines() {
        let mut start = meter.now();
        let nanoseconds = match line?.as_str() {
            "observe" => time_burst(values, |value| histogram.observe(value)),
            "add" => time_burst(values, |_| counter.inc()),
            "set_sum" => time_burst(values, |value| sum.set(value)),
            "set_last" => time_burst(values, |value| last.set(value)),
            "mark" => time_burst(values, |_| start = phases[0].mark(start)),
            "step" => time_steps(values, meter, &phases, &mut requests),
            "peer_observe" => time_burst(values, |value| peer_histogram.observe(value)),
            "peer_add" => time_burst(values, |_| peer_counter.inc()),
            "peer_add_int" => time_burst(values, |_| peer_int_counter.inc()),
            "peer_set" => time_burst(values, |value| peer_gauge.set(value)),
            other => return Err(format!("no case is named {other}").into()),
        };
        println!("{nanoseconds}");
    }
    meter.close();
    Ok(())
}
