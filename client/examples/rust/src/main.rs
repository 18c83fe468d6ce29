//! A batching engine with a sleep for its model. A front end takes requests on one thread, and hands them to the
//! scheduler on another.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use infermeter::{Batch, Meter, Outcome, Request, SchedulerState};

const REQUESTS: u32 = 40;
const LARGEST_BATCH: usize = 8;

struct Sequence {
    request: Request,
    prompt_tokens: u32,
    output_tokens: u32,
    wanted_tokens: u32,
}

fn take_requests(meter: Meter, scheduler: Sender<Sequence>) {
    for number in 0..REQUESTS {
        let prompt_tokens = 20 + number * 37 % 200;
        let mut request = meter.request(prompt_tokens);
        request.identify(Some(&format!("rust-{number}")), None);
        if number % 10 == 9 {
            infermeter::log!(meter, Info, "client left", number = number);
            continue; // dropping the request counts it as cancelled
        }
        if scheduler.send(Sequence { request, prompt_tokens, output_tokens: 0, wanted_tokens: 16 }).is_err() {
            return;
        }
        thread::sleep(Duration::from_millis(5));
    }
}

fn describe(running: &[Sequence]) -> Batch {
    let mut batch = Batch::default();
    for sequence in running {
        if sequence.output_tokens == 0 {
            batch.prefill_requests += 1;
            batch.prefill_tokens += sequence.prompt_tokens;
        } else {
            batch.decode_requests += 1;
            batch.context_tokens += u64::from(sequence.prompt_tokens + sequence.output_tokens);
        }
    }
    batch
}

fn schedule(meter: Meter, queue: Receiver<Sequence>) {
    let forward = meter.phase("forward");
    let mut running: Vec<Sequence> = Vec::new();
    loop {
        meter.publish(&SchedulerState { running: running.len() as u32, ..SchedulerState::default() });
        if running.is_empty() {
            match queue.recv() {
                Ok(sequence) => running.push(sequence),
                Err(_) => return,
            }
        }
        running.extend(queue.try_iter().take(LARGEST_BATCH - running.len()));

        let now = meter.now();
        let step = meter.step_at(running.len() as u32, now);
        running.iter_mut().for_each(|sequence| sequence.request.scheduled_at(now));
        let batch = describe(&running);
        step.batch(&batch);
        {
            let _forward = forward.enter();
            thread::sleep(Duration::from_micros(1000 + 10 * u64::from(batch.prefill_tokens)));
        }
        let now = step.end();

        for mut sequence in std::mem::take(&mut running) {
            sequence.request.output_at(1, now);
            sequence.output_tokens += 1;
            if sequence.output_tokens == sequence.wanted_tokens {
                sequence.request.end_at(Outcome::Length, now);
            } else {
                running.push(sequence);
            }
        }
    }
}

fn main() {
    let meter = Meter::open("rust-example");
    if let Some(error) = meter.error() {
        eprintln!("metrics: {error}");
    } else if !meter.has_daemon() {
        eprintln!("metrics: no daemon is running, so they wait in /dev/shm for one");
    }
    let (scheduler, queue) = mpsc::channel();
    thread::spawn(move || take_requests(meter, scheduler));
    schedule(meter, queue);
    meter.close();
}
