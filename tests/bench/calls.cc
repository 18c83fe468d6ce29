// What one recording call costs the host, and the daemon, beside the peers and the limits.
//
// Usage: calls DAEMON_PID. Each line of input names the groups of cases to run once, and the answer is
// a line of each case's name and nanoseconds. Calls come in bursts that fit the ring, and the daemon
// empties it between bursts, outside the timing.
//
// It is built against released headers too, so it uses only the public calls and the protocol.
#include "otel.h"

#include <infermeter.h>
#include <infermeter/step.h>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <thread>
#include <vector>

namespace {

constexpr size_t BURST = 24576, REQUESTS = 256, PHASES = 10;
constexpr size_t CALLS_PER_STEP = 2 + PHASES + REQUESTS + 1, STEPS = BURST / CALLS_PER_STEP;
const std::vector<double> BOUNDS = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};

double values[BURST];
clockid_t daemon_clock;
cpu_set_t usable_cores;

using Cases = std::vector<std::pair<const char *, std::function<double()>>>;

uint64_t clock_ns(clockid_t clock) {
    timespec now;
    clock_gettime(clock, &now);
    return uint64_t(now.tv_sec) * 1000000000 + uint64_t(now.tv_nsec);
}

uint64_t now_ns() {
    return clock_ns(CLOCK_MONOTONIC);
}

// Keeps a thread, or with 0 this one, to the first or the second usable core.
void pin(pid_t thread, int which) {
    cpu_set_t cores = usable_cores;
    for (int core = 0, seen = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores) && seen++ != which)
            CPU_CLR(core, &cores);
    sched_setaffinity(thread, sizeof cores, &cores);
}

std::set<imshm_header *> mapped_segments() {
    std::set<imshm_header *> segments;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        void *start = nullptr;
        if (line.find(IMSHM_DIRECTORY "/" IMSHM_PREFIX) != std::string::npos &&
            line.find("s 00000000 ") != std::string::npos && std::istringstream(line) >> start)
            segments.insert(static_cast<imshm_header *>(start));
    }
    return segments;
}

// An open handle, and the segment that opening it mapped.
struct Handle {
    infermeter *m;
    imshm_header *header = nullptr;

    explicit Handle(const char *model) {
        auto before = mapped_segments();
        m = infermeter_open(model);
        for (auto *segment : mapped_segments())
            if (!before.count(segment))
                header = segment;
        if (!header || infermeter_error(m)) {
            fprintf(stderr, "calls: cannot record: %s\n", strerror(infermeter_error(m)));
            exit(EXIT_FAILURE);
        }
    }

    imshm_ring *ring(size_t index) const {
        char *rings = reinterpret_cast<char *>(header) + header->rings_offset;
        return reinterpret_cast<imshm_ring *>(rings + index * header->ring_stride);
    }

    void wait_until_drained() const {
        for (uint32_t i = 0; i < header->ring_count; i++)
            while (IMSHM_ACQUIRE(&ring(i)->tail) != ring(i)->head)
                sched_yield();
    }
};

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
        pin(0, which);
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
double time_bare_write(const Handle &handle, infermeter_histogram_id histogram) {
    imshm_ring *ring = handle.ring(0); // this thread's, which recorded first
    uint32_t bytes = handle.header->ring_bytes;
    ring->limit = IMSHM_ACQUIRE(&ring->tail) + bytes;
    return time_burst([ring, bytes, first = histogram.ref | IMSHM_OBSERVE](double value) {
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
    infermeter *on;
    infermeter_phase_id phases[PHASES];
    infermeter_request requests[REQUESTS];
    infermeter_scheduler_state state = {};

    explicit Engine(infermeter *m) : on(m) {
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
double daemon_cost(const Handle &handle, const std::function<double()> &burst, size_t calls) {
    constexpr int BURSTS = 100;
    uint64_t start = clock_ns(daemon_clock);
    for (int i = 0; i < BURSTS; i++, handle.wait_until_drained())
        burst();
    return double(clock_ns(daemon_clock) - start) / double(BURSTS * calls);
}

// Every call is timed by itself, so first touches count. A clock read is included. Returns the worst.
double print_tails(const char *name, const std::function<void(double)> &call, const Handle *handle = nullptr) {
    std::vector<uint64_t> times(41 * BURST, 1);
    for (size_t i = 0; i < times.size(); i++) {
        if (handle && i % BURST == 0)
            handle->wait_until_drained();
        uint64_t start = now_ns();
        call(values[i % BURST]);
        times[i] = now_ns() - start;
    }
    std::sort(times.begin() + 1, times.end());
    printf("%s_first %lu %s_p999 %lu ", name, times[0], name, times[times.size() * 999 / 1000]);
    return double(times.back());
}

double print_tails_of_a_fresh_handle() {
    Handle fresh("fresh");
    auto histogram = infermeter_histogram(fresh.m, "latency", nullptr, nullptr, nullptr, 0);
    auto observe = [m = fresh.m, histogram](double value) { infermeter_observe(m, histogram, value); };
    double worst = print_tails("tail", observe, &fresh);
    infermeter_close(fresh.m);
    return worst;
}

// A new order each time, so that no case always inherits the same state of the caches.
void serve(const std::map<std::string, Cases> &groups, const Handle &handle, std::mt19937_64 &random) {
    for (std::string line; std::getline(std::cin, line);) {
        Cases cases;
        std::istringstream words(line);
        for (std::string group; words >> group;)
            cases.insert(cases.end(), groups.at(group).begin(), groups.at(group).end());
        std::shuffle(cases.begin(), cases.end(), random);
        for (const auto &[name, run] : cases) {
            double ns = run();
            printf("%s %.4f ", name, ns);
            handle.wait_until_drained();
        }
        puts("");
        fflush(stdout);
    }
}

} // namespace

int main(int argc, char **argv) {
    if (argc != 2 || clock_getcpuclockid(atoi(argv[1]), &daemon_clock) != 0)
        return EXIT_FAILURE;
    // A ring's cache lines cost less when the two share a core, so that is not left to the scheduler.
    sched_getaffinity(0, sizeof usable_cores, &usable_cores);
    pin(0, 0);
    pin(atoi(argv[1]), 1);
    std::mt19937_64 random(1);
    std::lognormal_distribution<double> latency(-3, 1);
    for (double &value : values)
        value = latency(random);

    const Handle handle("bench"), silent("off");
    infermeter *m = handle.m, *off = silent.m;
    silent.header->level = INFERMETER_LEVEL_OFF;
    auto histogram = infermeter_histogram(m, "latency", nullptr, nullptr, nullptr, 0);
    auto counter = infermeter_counter(m, "events", nullptr, nullptr);
    auto last = infermeter_gauge(m, "last", nullptr, nullptr, INFERMETER_GAUGE_LAST);
    auto sum = infermeter_gauge(m, "sum", nullptr, nullptr, INFERMETER_GAUGE_SUM);
    Engine engine(m);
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
    auto no_call = [](double) {};
    auto read_clock = [](double) { __asm__ volatile("" : : "r"(now_ns())); };
    std::map<std::string, Cases> groups;
    groups["calls"] = {
        {"observe", observe_burst},
        {"off", [&] { return time_burst([=](double value) { infermeter_observe(off, histogram, value); }); }},
        {"add", add_burst},
        {"mark", mark_burst},
        {"step", step_burst},
        {"set_last", [&] { return time_burst([=](double value) { infermeter_set(m, last, value); }); }},
        {"set_sum", [&] { return time_burst([=](double value) { infermeter_set(m, sum, value); }); }},
        {"two_threads", [&] { return time_two_threads(observe); }},
    };
    groups["peers"] = {
        {"bare", [&] { return time_bare_write(handle, histogram); }},
        {"clock", [&] { return time_burst(read_clock); }},
        {"atomic", [&] { return time_burst([&](double value) { atomic_histogram.observe(value); }); }},
        {"peer_observe", [&] { return time_burst(peer_observe); }},
        {"peer_add", [&] { return time_burst([&](double) { peer_counter.Increment(); }); }},
        {"peer_set", [&] { return time_burst([&](double value) { peer_gauge.Set(value); }); }},
        {"peer_two_threads", [&] { return time_two_threads(peer_observe); }},
#ifdef WITH_OTEL
        {"otel_observe", [] { return time_burst([](double) { otel_record(values, BURST); }, 1) / BURST; }},
#endif
    };
    groups["drain"] = {
        {"daemon_observe", [&] { return daemon_cost(handle, observe_burst, BURST); }},
        {"daemon_add", [&] { return daemon_cost(handle, add_burst, BURST); }},
        {"daemon_mark", [&] { return daemon_cost(handle, mark_burst, BURST); }},
        {"daemon_step", [&] { return daemon_cost(handle, step_burst, STEPS * CALLS_PER_STEP); }},
    };
    groups["tails"] = {{"tail_worst", print_tails_of_a_fresh_handle}};
    groups["peer_tails"] = {
        {"peer_tail_worst", [&] { return print_tails("peer_tail", peer_observe); }},
        {"empty_tail_worst", [&] { return print_tails("empty_tail", no_call); }},
    };
    handle.wait_until_drained();
    serve(groups, handle, random);
    return EXIT_SUCCESS;
}
