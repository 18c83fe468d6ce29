//! Makes the calls of harness/programs/driver.c through the crate. A series is passed by its number here.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::str::FromStr;
use std::sync::mpsc;
use std::thread;

use infermeter::*;

struct Arguments(Vec<Option<String>>);

fn decode(word: &str) -> Option<String> {
    let mut pieces = word.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    (word != "%00").then(|| String::from_utf8(bytes).unwrap())
}

impl Arguments {
    fn optional(&self, i: usize) -> Option<&str> {
        self.0.get(i)?.as_deref()
    }

    fn text(&self, i: usize) -> &str {
        self.optional(i).unwrap_or("")
    }

    fn get<T: FromStr + Default>(&self, i: usize) -> T {
        self.optional(i).map_or_else(T::default, |text| text.parse().unwrap_or_else(|_| panic!("bad number {text}")))
    }

    /// A negative count wraps round, as in C.
    fn count(&self, i: usize) -> u32 {
        self.get::<i64>(i) as u32
    }

    fn time(&self, i: usize) -> Time {
        Time::from_nanos(self.get(i))
    }

    fn labels(&self, from: usize) -> Vec<(&str, &str)> {
        (from..self.0.len()).step_by(2).map(|i| (self.text(i), self.text(i + 1))).collect()
    }

    fn outcome(&self, i: usize) -> Outcome {
        [Outcome::Completed, Outcome::Length, Outcome::Cancelled, Outcome::Timeout, Outcome::Error]
            [self.get::<usize>(i)]
    }
}

#[derive(Clone, Copy)]
enum Registered {
    Counter(Counter),
    Gauge(Gauge),
    Histogram(Histogram),
    Phase(Phase),
    Lane(Lane),
    Pause(Pause),
}

#[derive(Default)]
struct Driver {
    meter: Meter,
    registered: Vec<Registered>,
    requests: HashMap<usize, Request>,
    handoffs: HashMap<usize, Vec<u8>>,
    steps: HashMap<usize, Step>,
    phases: HashMap<usize, PhaseGuard>,
    pauses: HashMap<usize, PauseGuard>,
}

impl Driver {
    fn register(&mut self, call: &str, a: &Arguments) -> Option<u64> {
        use GaugeMode::*;
        let (m, name) = (self.meter, a.text(0));
        self.registered.push(match call {
            "counter" => Registered::Counter(m.counter(name, a.text(1), &a.labels(2))),
            "spec_outcome" => Registered::Counter(m.spec_outcome(name, a.text(1))),
            "gauge" => {
                let mode = [Last, Sum, Min, Max, PerProducer][a.get::<usize>(1)];
                Registered::Gauge(m.gauge(name, "Help.", &a.labels(2), mode))
            }
            "histogram" => {
                let bounds: Vec<f64> = a.text(1).split_whitespace().map(|bound| bound.parse().unwrap()).collect();
                Registered::Histogram(m.histogram(name, "Help.", &a.labels(2), &bounds))
            }
            "summary" => Registered::Histogram(m.summary(name, "Help.", &a.labels(1))),
            "phase" => Registered::Phase(m.phase(name)),
            "lane" => Registered::Lane(m.lane(name)),
            "pause" => Registered::Pause(m.pause(name)),
            _ => return None,
        });
        Some(self.registered.len() as u64 - 1)
    }

    fn record(&mut self, call: &str, a: &Arguments) -> Option<u64> {
        let number: usize = a.text(0).parse().ok()?;
        match (call, *self.registered.get(number)?) {
            ("add", Registered::Counter(counter)) => counter.add(a.get(1)),
            ("add_with_exemplar", Registered::Counter(counter)) => counter.add_with_exemplar(a.get(1), &a.labels(2)),
            ("set", Registered::Gauge(gauge)) => gauge.set(a.get(1)),
            ("adjust", Registered::Gauge(gauge)) => gauge.adjust(a.get(1)),
            ("observe", Registered::Histogram(histogram)) => histogram.observe(a.get(1)),
            ("observe_all", Registered::Histogram(histogram)) => {
                histogram.observe_all(&(1..a.0.len()).map(|i| a.get(i)).collect::<Vec<_>>());
            }
            ("observe_weighted", Registered::Histogram(histogram)) => histogram.observe_weighted(a.get(1), a.count(2)),
            ("observe_with_exemplar", Registered::Histogram(h)) => h.observe_with_exemplar(a.get(1), &a.labels(2)),
            ("remove", Registered::Counter(counter)) => counter.remove(),
            ("remove", Registered::Gauge(gauge)) => gauge.remove(),
            ("remove", Registered::Histogram(histogram)) => histogram.remove(),
            ("phase_begin", Registered::Phase(phase)) => drop(self.phases.insert(number, phase.enter_at(a.time(1)))),
            ("phase_span", Registered::Phase(phase)) => match self.phases.remove(&number) {
                Some(guard) => guard.end_at(a.time(2)),
                None => phase.record(a.time(1), a.time(2)),
            },
            ("lane_span", Registered::Lane(lane)) => lane.record(a.time(1), a.time(2)),
            ("pause_begin", Registered::Pause(pause)) => drop(self.pauses.insert(number, pause.enter_at(a.time(1)))),
            ("pause_end", Registered::Pause(_)) => self.pauses.remove(&number)?.end_at(a.time(1)),
            ("pause_span", Registered::Pause(pause)) => pause.record(a.time(1), a.time(2)),
            _ => return None,
        }
        Some(0)
    }

    fn request_word(&mut self, slot: usize, a: &Arguments) -> u64 {
        let bytes = self.handoffs.entry(slot).or_insert_with(|| vec![0; Handoff::BYTES]);
        let word = &mut bytes[8 * a.get::<usize>(1)..][..8];
        if a.optional(2).is_some() {
            word.copy_from_slice(&a.get::<u64>(2).to_le_bytes());
        }
        u64::from_le_bytes(word.try_into().unwrap())
    }

    fn request(&mut self, call: &str, a: &Arguments) -> Option<u64> {
        let slot: usize = a.text(0).parse().ok()?;
        let requests = &mut self.requests;
        match call {
            "begin" => drop(requests.insert(slot, self.meter.request_at(a.count(1), a.time(2)))),
            "identify" => requests.get_mut(&slot)?.identify(a.optional(1), a.optional(2)),
            "prompt" => requests.get_mut(&slot)?.prompt(a.count(1), a.count(2)),
            "scheduled" => requests.get_mut(&slot)?.scheduled_at(a.time(1)),
            "output" => requests.get_mut(&slot)?.output_at(a.count(1), a.time(2)),
            "preempted" => requests.get_mut(&slot)?.preempted_at(a.time(1)),
            "resumed" => requests.get_mut(&slot)?.resumed_at(a.time(1)),
            "end" => requests.remove(&slot)?.end_at(a.outcome(1), a.time(2)),
            "refuse" => requests.remove(&slot)?.refuse_at(a.time(1)),
            "send" => drop(self.handoffs.insert(slot, requests.remove(&slot)?.send_at(a.time(1)).to_bytes().into())),
            "receive" => {
                let handoff = self.handoffs.remove(&slot)?[..].try_into().ok()?;
                drop(requests.insert(slot, self.meter.receive_at(handoff, a.time(1))));
            }
            "request_word" => return Some(self.request_word(slot, a)),
            _ => return None,
        }
        Some(0)
    }

    fn output_all(&mut self, a: &Arguments) {
        let mut by_slot: HashMap<usize, &mut Request> = self.requests.iter_mut().map(|(slot, r)| (*slot, r)).collect();
        let outputs = (1..a.0.len()).step_by(4).map(|i| {
            let output = match a.optional(i) {
                Some(_) => Output::new(by_slot.remove(&a.get(i)).unwrap(), a.count(i + 1)),
                None => Output::without_request(a.count(i + 1)),
            };
            output.with_verify(a.count(i + 2), a.count(i + 3))
        });
        self.meter.output_all_at(outputs, a.time(0));
    }

    fn engine(&mut self, call: &str, a: &Arguments) -> Option<u64> {
        let m = self.meter;
        match call {
            "open" => self.meter = Meter::open(a.text(0)),
            "open_labelled" => self.meter = Meter::open_labelled(a.text(0), &a.labels(1)),
            "close" => m.close(),
            "error" => return Some(m.error().map_or(0, |error| error.raw_os_error() as u64)),
            "has_daemon" => return Some(m.has_daemon().into()),
            "level" => return Some(m.level() as u64),
            "tokens" => m.tokens(a.count(0)),
            "output_all" => self.output_all(a),
            "verify" => m.spec_verify(a.count(0), a.count(1)),
            "confidence" => m.spec_confidence(&(1..a.0.len()).map(|i| a.get(i)).collect::<Vec<_>>(), a.count(0)),
            "prefix_lookup" => m.prefix_lookup(a.count(0), a.count(1)),
            "nan_outputs" => m.nan_outputs(a.count(0)),
            "join" => m.join_stage(a.text(0), a.count(1), a.count(2), a.count(3)),
            "arrive" => m.arrive_at(a.get(0), a.time(1)),
            "step_begin" => drop(self.steps.insert(a.get(0), m.step_at(a.count(1), a.time(2)))),
            "step_end" => self.steps.remove(&a.get(0))?.end_at(a.time(1)),
            "batch" => self.steps.get(&a.get(0))?.batch(&Batch {
                prefill_tokens: a.count(1),
                prefill_requests: a.count(2),
                decode_requests: a.count(3),
                draft_tokens: a.count(4),
                context_tokens: a.get(5),
                prefill_context_tokens: a.get(6),
                ..Batch::default()
            }),
            "publish" => m.publish(&SchedulerState {
                waiting: a.count(0),
                running: a.count(1),
                prefilling: a.count(2),
                swapped: a.count(3),
                kv_blocks_free: a.count(4),
                kv_blocks_total: a.count(5),
                ssm_slots_used: a.count(6),
                ssm_slots_total: a.count(7),
                kv_block_tokens: a.count(8),
                ..SchedulerState::default()
            }),
            "finished" => {
                let timings = RequestTimings {
                    begin: a.time(1),
                    scheduled: a.time(2),
                    first_output: a.time(3),
                    last_output: a.time(4),
                    end: a.time(5),
                    prompt_tokens: a.count(6),
                    output_tokens: a.count(7),
                    ..RequestTimings::default()
                };
                m.request_finished(&timings, a.outcome(0));
            }
            _ => return None,
        }
        Some(0)
    }

    fn call(&mut self, call: &str, a: &Arguments) -> u64 {
        let ways = [Driver::register, Driver::record, Driver::request, Driver::engine];
        ways.iter().find_map(|way| way(self, call, a)).unwrap_or_else(|| panic!("cannot make the call {call}"))
    }
}

/// Serves until it is told to go on in another thread, whose number it returns.
fn serve(driver: &mut Driver) -> Option<usize> {
    for line in io::stdin().lock().lines() {
        let line = line.unwrap();
        let mut words = line.split('\t');
        let times: usize = words.next()?.parse().unwrap();
        let call = words.next()?;
        let arguments = Arguments(words.map(decode).collect());
        if call == "thread" {
            println!("0");
            return Some(arguments.get(0));
        }
        println!("{}", (0..times).fold(0, |_, _| driver.call(call, &arguments)));
    }
    None
}

/// The whole driver, with its open requests and guards, moves from thread to thread.
fn main() {
    let (turns, waits): (Vec<_>, Vec<_>) = (0..8).map(|_| mpsc::channel::<Driver>()).unzip();
    turns[0].send(Driver::default()).unwrap();
    let (finish, finished) = mpsc::channel();
    for wait in waits {
        let (turns, finish) = (turns.clone(), finish.clone());
        thread::spawn(move || {
            for mut driver in wait {
                match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| serve(&mut driver))) {
                    Ok(Some(next)) => turns[next].send(driver).unwrap(),
                    outcome => finish.send((driver, outcome.is_err())).unwrap(),
                }
            }
        });
    }
    // As in C, what is open at the end stays open.
    let (_open, has_panicked) = finished.recv().unwrap();
    std::process::exit(has_panicked.into());
}
