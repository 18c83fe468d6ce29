// What one recording call costs the host, and the daemon, beside the peers and the limits.
//
// Usage: calls DAEMON_PID. Prints "name nanoseconds" for each repeat of each case, interleaved. Calls
// come in bursts that fit the ring, and the daemon empties it between bursts, outside the timing.
#include "otel.h"

#include <infermeter.h>
#include <infermeter/step.h>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <random>
#include <thread>
#include <vector>

namespace {

constexpr size_t BURST = 24576, REPEATS = 61, REQUESTS = 256, PHASES = 10;
constexpr size_t CALLS_PER_STEP = 2 + PHASES + REQUESTS + 1, STEPS = BURST / CALLS_PER_STEP;
const std::vector<double> BOUNDS = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};

double values[BURST];
infermeter *on;
clockid_t daemon_clock;

uint64_t now_ns() {
    return imcore_clock_ns(CLOCK_MONOTONIC);
}

void wait_until_drained(infermeter *m) {
    for (uint32_t i = 0; i < m->process.ring_count; i++) {
        auto *ring =
            reinterpret_cast<imshm_ring *>(reinterpret_cast<char *>(m->process.header) + IMCORE_RING_OFFSET(m, i));
        while (IMSHM_ACQUIRE(&ring->tail) != ring->head)
            sched_yield();
    }
}

template <typename Call> __attribute__((noinline)) double time_burst(Call call, size_t count = BURST) {
    uint64_t start = now_ns();
    for (size_t i = 0; i < count; i++)
        call(values[i]);
    return double(now_ns() - start) / double(count);
}

// Each thread has a core of its own and spins until the other is ready, so that their bursts overlap.
template <typename Call> double time_two_threads(Call call) {
    std::atomic<int> ready{0};
    double times[2];
    auto run = [&](int which) {
        cpu_set_t cores;
        sched_getaffinity(0, sizeof cores, &cores);
        for (int core = 0, seen = 0; core < CPU_SETSIZE; core++)
            if (CPU_ISSET(core, &cores) && seen++ != which)
                CPU_CLR(core, &cores);
        sched_setaffinity(0, sizeof cores, &cores);
        call(1);
        for (ready++; ready < 2;)
            continue;
        times[which] = time_burst(call);
    };
    std::thread first(run, 0), second(run, 1);
    first.join();
    second.join();
    return (times[0] + times[1]) / 2;
}

// The limit for a sidecar: the ring write alone, into the same ring, which the same daemon drains.
double time_bare_write(infermeter_histogram_id histogram) {
    imshm_ring *ring = imcore_claim(on, 2 * BURST, IMCORE_DROP);
    IMCORE_LEAVE(ring);
    return time_burst([ring, bytes = on->inherited.ring_bytes, first = histogram.ref | IMSHM_OBSERVE](double value) {
        uint64_t bits = imshm_bits(value);
        imshm_ring_put(ring, bytes, first, &bits, 1);
    });
}

// The limit for a library: no lock, one atomic for the bucket and one for the sum.
struct AtomicHistogram {
    std::atomic<uint64_t> counts[12];
    uint64_t sum;
    void observe(double value) {
        counts[std::lower_bound(BOUNDS.begin(), BOUNDS.end(), value) - BOUNDS.begin()].fetch_add(
            1, std::memory_order_relaxed);
        imshm_add_double(&sum, value);
    }
};

struct Engine {
    infermeter_phase_id phases[PHASES];
    infermeter_request requests[REQUESTS];
    infermeter_scheduler_state state = {};

    Engine() {
        for (size_t i = 0; i < PHASES; i++)
            phases[i] = infermeter_phase(on, std::to_string(i).c_str());
        for (auto &request : requests)
            infermeter_request_begin(on, &request, 1, now_ns());
        state.running = REQUESTS;
    }

    // The times are given, which leaves the clock reads out.
    double time_steps() {
        auto one_step = [this, m = on, t = now_ns()](double) mutable {
            infermeter_step step;
            infermeter_step_begin(m, &step, REQUESTS, t);
            for (auto phase : phases)
                infermeter_phase_span(m, phase, t, t + 1);
            for (auto &request : requests)
                infermeter_request_output(m, &request, 1, t);
            infermeter_publish(m, &state);
            infermeter_step_end(m, &step, ++t);
        };
        return time_burst(one_step, STEPS) / CALLS_PER_STEP;
    }
};

// All the CPU that the daemon uses, polling included, while it drains a run of bursts.
double daemon_cost(const std::function<double()> &burst, size_t calls) {
    constexpr int BURSTS = 100;
    uint64_t start = imcore_clock_ns(daemon_clock);
    for (int i = 0; i < BURSTS; i++, wait_until_drained(on))
        burst();
    return double(imcore_clock_ns(daemon_clock) - start) / double(BURSTS * calls);
}

// Every call on a fresh handle is timed by itself, so first touches count. A clock read is included.
void print_tails(const char *name, const std::function<void(double)> &call, infermeter *m) {
    std::vector<uint64_t> times(41 * BURST, 1);
    for (size_t i = 0; i < times.size(); i++) {
        if (m && i % BURST == 0)
            wait_until_drained(m);
        uint64_t start = now_ns();
        call(values[i % BURST]);
        times[i] = now_ns() - start;
    }
    printf("%s_first %lu\n", name, times[0]);
    std::sort(times.begin() + 1, times.end());
    printf("%s_p999 %lu\n%s_worst %lu\n", name, times[times.size() * 999 / 1000], name, times.back());
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 2 || clock_getcpuclockid(atoi(argv[1]), &daemon_clock) != 0)
        return EXIT_FAILURE;
    std::mt19937_64 random(1);
    std::lognormal_distribution<double> latency(-3, 1);
    for (double &value : values)
        value = latency(random);

    infermeter *m = on = infermeter_open("bench"), *off = infermeter_open("off");
    if (infermeter_error(m) || infermeter_error(off))
        return EXIT_FAILURE;
    off->process.header->level = INFERMETER_LEVEL_OFF;
    auto histogram = infermeter_histogram(m, "latency", nullptr, nullptr, nullptr, 0);
    auto counter = infermeter_counter(m, "events", nullptr, nullptr);
    auto last = infermeter_gauge(m, "last", nullptr, nullptr, INFERMETER_GAUGE_LAST);
    auto sum = infermeter_gauge(m, "sum", nullptr, nullptr, INFERMETER_GAUGE_SUM);
    Engine engine;
    prometheus::Histogram peer_histogram(BOUNDS);
    prometheus::Counter peer_counter;
    prometheus::Gauge peer_gauge;
    AtomicHistogram atomic_histogram{};

    auto observe = [=](double value) { infermeter_observe(m, histogram, value); };
    auto peer_observe = [&](double value) { peer_histogram.Observe(value); };
    auto observe_burst = [&] { return time_burst(observe); };
    auto add_burst = [&] { return time_burst([=](double) { infermeter_add(m, counter, 1); }); };
    auto mark_burst = [&] {
        return time_burst(
            [m, phase = engine.phases[0], t = now_ns()](double) mutable { t = infermeter_mark(m, phase, t); });
    };
    auto step_burst = [&] { return engine.time_steps(); };
    const std::vector<std::pair<const char *, std::function<double()>>> cases = {
        {"bare", [&] { return time_bare_write(histogram); }},
        {"observe", observe_burst},
        {"off", [&] { return time_burst([=](double value) { infermeter_observe(off, histogram, value); }); }},
        {"add", add_burst},
        {"mark", mark_burst},
        {"step", step_burst},
        {"set_last", [&] { return time_burst([=](double value) { infermeter_set(m, last, value); }); }},
        {"set_sum", [&] { return time_burst([=](double value) { infermeter_set(m, sum, value); }); }},
        {"two_threads", [&] { return time_two_threads(observe); }},
        {"clock", [] { return time_burst([](double) {
                           __asm__ volatile("" : : "r"(now_ns()));
                       }); }},
        {"atomic", [&] { return time_burst([&](double value) { atomic_histogram.observe(value); }); }},
        {"peer_observe", [&] { return time_burst(peer_observe); }},
        {"peer_add", [&] { return time_burst([&](double) { peer_counter.Increment(); }); }},
        {"peer_set", [&] { return time_burst([&](double value) { peer_gauge.Set(value); }); }},
        {"peer_two_threads", [&] { return time_two_threads(peer_observe); }},
#ifdef WITH_OTEL
        {"otel_observe", [] { return time_burst([](double) { otel_record(values, BURST); }, 1) / BURST; }},
#endif
    };
    // A new order each time, so that no case always inherits the same state of the caches.
    auto order = cases;
    for (size_t repeat = 0; repeat < REPEATS; repeat++) {
        std::shuffle(order.begin(), order.end(), random);
        for (const auto &[name, run] : order) {
            wait_until_drained(m);
            printf("%s %.4f\n", name, run());
        }
        wait_until_drained(m);
        if (repeat % 8)
            continue;
        printf("daemon_observe %.4f\n", daemon_cost(observe_burst, BURST));
        printf("daemon_add %.4f\n", daemon_cost(add_burst, BURST));
        printf("daemon_mark %.4f\n", daemon_cost(mark_burst, BURST));
        printf("daemon_step %.4f\n", daemon_cost(step_burst, STEPS * CALLS_PER_STEP));
    }

    infermeter *fresh = infermeter_open("fresh");
    auto fresh_histogram = infermeter_histogram(fresh, "latency", nullptr, nullptr, nullptr, 0);
    print_tails(
        "tail", [=](double value) { infermeter_observe(fresh, fresh_histogram, value); }, fresh);
    print_tails("peer_tail", peer_observe, nullptr);
    print_tails(
        "empty_tail", [](double) {}, nullptr);
    return EXIT_SUCCESS;
}
