//! What only Rust has: `scenes NAME` plays one, and test_rust.py looks at what the daemon saw.

use std::alloc::{GlobalAlloc, Layout, System};
use std::mem::{align_of, size_of};
use std::os::raw::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::{env, io, panic, ptr, thread};

use infermeter::*;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        System.alloc(layout)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        System.dealloc(memory, layout);
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// 2,000 requests each pass through four threads, which all work at once. A fifth of them are dropped on the way.
fn relay(meter: Meter) {
    let (first, mut previous) = mpsc::sync_channel::<(u32, Request)>(16);
    let mut threads = Vec::new();
    for leg in 0..4 {
        let (next, arrivals) = mpsc::sync_channel(16);
        let own = std::mem::replace(&mut previous, arrivals);
        threads.push(thread::spawn(move || {
            for (number, mut request) in own {
                request.scheduled();
                request.output(2);
                match leg {
                    1 if number % 5 == 0 => drop(request),
                    3 => request.end(Outcome::Completed),
                    _ => next.send((number, request)).unwrap(),
                }
            }
        }));
    }
    for number in 0..2000 {
        let mut request = meter.request(10);
        request.identify(Some(&format!("r{number}")), None);
        first.send((number, request)).unwrap();
    }
    drop(first);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

/// Guards are dropped by a panic. Then others stay open until the test has looked.
fn guards(meter: Meter) {
    panic::set_hook(Box::new(|_| {}));
    let unwound = panic::catch_unwind(|| {
        let _request = meter.request(3);
        let _step = meter.step(1);
        let _phase = meter.phase("unwound").enter();
        let _pause = meter.pause("gc").enter();
        panic!("the model failed");
    });
    assert!(unwound.is_err());
    meter.publish(&SchedulerState { running: 1, ..SchedulerState::default() });
    let step = meter.step(1);
    let forward = meter.phase("forward").enter();
    println!("ready");
    io::stdin().read_line(&mut String::new()).unwrap();
    meter.phase("sample").mark(forward.end());
    step.end();
}

/// The calls that the seeded script has no place for.
fn odds(meter: Meter) {
    let text = String::from("a\0b \"quoted\"\n");
    log!(
        meter,
        Warn,
        "all\0kinds",
        text = text,
        small = -3i8,
        size = 7usize,
        huge = u64::MAX,
        half = 0.5f32,
        yes = true
    );
    log!(meter, Debug, "unheard");
    log!(meter, Error, "long", first = "é".repeat(3000), last = 1);
    meter.log(LogLevel::Info, "keyless", [("", Value::Text(&"x".repeat(5000))), ("kept", Value::Text("whole"))]);
    meter.skip_health("no\0hook");
    meter.join_front_end("before");
    meter.join_scheduler("server");
    meter.use_gpu("GPU-0");
    meter.sample_cpu_wait();
    meter.dump();
    let counter = meter.counter("events_total", "", &[]);
    counter.add_with_exemplar(1.0, &[("long", &"x".repeat(5000))]);
    counter.add_with_exemplar(1.0, &[("k", "v"); 1000]);
    drop(meter.receive([0xab; Handoff::BYTES].into()));
    assert!(Handoff::try_from(&[0u8; 95][..]).is_err());
    println!("ready");
    io::stdin().read_line(&mut String::new()).unwrap();
}

fn allocations(meter: Meter) {
    let histogram = meter.histogram("latency", "", &[], &[]);
    let phase = meter.phase("forward");
    let before = ALLOCATIONS.load(Ordering::Relaxed);
    assert!(before > 0);
    let mut request = meter.request(1);
    request.identify(Some("chatcmpl-\0"), Some("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"));
    drop((meter.step(1), phase.enter()));
    histogram.observe_with_exemplar(1.0, &[("trace_id", "4bf92f3577b34da6a3ce929d0e0e4736")]);
    log!(meter, Warn, "event", reason = "text", count = 1);
    meter.receive(request.send()).end(Outcome::Completed);
    println!("{}", ALLOCATIONS.load(Ordering::Relaxed) - before);
}

/// Opens and closes while one thread moves the environment about, and another records.
fn turmoil(_: Meter) {
    let is_over = AtomicBool::new(false);
    let (meters, latest) = mpsc::sync_channel::<Meter>(0);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                (0..500).for_each(|i| env::set_var(format!("FILLER_{i}"), "x"));
                (0..500).for_each(|i| env::remove_var(format!("FILLER_{i}")));
            }
        });
        scope.spawn(move || {
            for meter in latest {
                let gauge = meter.gauge("depth", "", &[], GaugeMode::Sum);
                while meter.is_enabled() {
                    gauge.inc();
                    meter.request(1).output(1);
                }
            }
        });
        for _ in 0..100 {
            let meter = Meter::open("m");
            assert_eq!(meter.error(), None);
            meters.send(meter).unwrap();
            meter.close();
        }
        drop(meters);
        is_over.store(true, Ordering::Relaxed);
    });
}

extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Calls a function of the driver that takes up to two words.
unsafe fn call_driver(name: &str, first: *mut c_void, second: usize) {
    let library = dlopen("libcuda.so.1\0".as_ptr().cast(), 2);
    let address = dlsym(library, format!("{name}\0").as_ptr().cast());
    let function: extern "C" fn(*mut c_void, usize) -> c_int = std::mem::transmute(address);
    assert_eq!(function(first, second), 0, "{name}");
}

/// Five brackets on a stream, each with another inside it.
fn cuda_lanes(meter: Meter) {
    let (mut context, mut stream) = (ptr::null_mut::<c_void>(), ptr::null_mut::<c_void>());
    unsafe {
        call_driver("cuInit", ptr::null_mut(), 0);
        call_driver("cuDevicePrimaryCtxRetain", ptr::addr_of_mut!(context).cast(), 0);
        call_driver("cuCtxSetCurrent", context, 0);
        call_driver("cuStreamCreate", ptr::addr_of_mut!(stream).cast(), 0);
    }
    let gpu = unsafe { cuda::Timer::open(meter) };
    assert_eq!(gpu.error(), None);
    for _ in 0..5 {
        gpu.collect();
        let stream = unsafe { cuda::Stream::from_raw(stream) };
        let _outer = gpu.lane("decode").enter(stream);
        let _inner = gpu.lane("attention").enter(stream);
    }
    unsafe { call_driver("cuCtxSynchronize", ptr::null_mut(), 0) };
}

fn sizes(_: Meter) {
    fn show<T>() {
        print!("{} {} ", size_of::<T>(), align_of::<T>());
    }
    show::<SchedulerState>();
    show::<Batch>();
    show::<RequestTimings>();
    show::<Outcome>();
    show::<GaugeMode>();
    show::<LogLevel>();
    println!("{} {}", size_of::<Request>() - size_of::<Meter>(), size_of::<Step>() - size_of::<Meter>());
}

fn main() {
    let scene = match env::args().nth(1).as_deref() {
        Some("relay") => relay,
        Some("guards") => guards,
        Some("odds") => odds,
        Some("allocations") => allocations,
        Some("turmoil") => turmoil,
        Some("cuda_lanes") => cuda_lanes,
        Some("sizes") => sizes,
        other => panic!("no scene is named {other:?}"),
    };
    let meter = Meter::open("m");
    scene(meter);
    meter.close();
}
