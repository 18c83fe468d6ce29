// What one recording call costs the host, and the daemon, beside the Prometheus clients and the limits.
#include "calls.h"
#include "otel.h"

#include <infermeter/step.h>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include <atomic>
#include <thread>

namespace {

constexpr size_t REQUESTS = 256, PHASES = 10;
constexpr size_t CALLS_PER_STEP = 2 + PHASES + REQUESTS + 1, STEPS = BURST / CALLS_PER_STEP;
const std::vector<double> BOUNDS = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};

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

// Every call is timed by itself, so first touches count. A clock read is included. Returns the worst.
double print_tails(const char *name, const std::function<void(double)> &call, const Handle *handle = nullptr) {
    std::vector<uint64_t> times(41 * BURST, 1);
    for (size_t i = 0; i < times.size(); i++) {
        if (handle && i % BURST == 0)
            handle->wait_until_drained();
        uint64_t start = now_ns();
        call(latencies[i % BURST]);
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

} // namespace

int main(int argc, char **argv) {
    if (!prepare(argc, argv))
        return EXIT_FAILURE;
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
        {"otel_observe", [] { return time_burst([](double) { otel_record(latencies, BURST); }, 1) / BURST; }},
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
    serve(groups, handle);
    return EXIT_SUCCESS;
}
