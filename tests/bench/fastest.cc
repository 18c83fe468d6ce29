// The cheapest calls, beside the fastest libraries that do their like in the process: HdrHistogram_c and Quill.
#include "calls.h"

#include <infermeter/bulk.h>
#include <infermeter/cycles.h>

#include <hdr/hdr_histogram.h>
#include <quill/Backend.h>
#include <quill/Frontend.h>
#include <quill/LogMacros.h>
#include <quill/Logger.h>
#include <quill/sinks/NullSink.h>

namespace {

// A burst in bulk takes as much of the ring as one of single observations.
constexpr size_t VALUES_IN_A_CALL = 256, BULK_BURST = 2 * BURST;

// From 1 ns to an hour. Two digits are the nearest to the daemon's 0.55%, and the smaller table of those near it.
hdr_histogram *new_peer_histogram() {
    hdr_histogram *histogram = nullptr;
    if (hdr_init(1, INT64_C(3600000000000), 2, &histogram) != 0)
        exit(EXIT_FAILURE);
    return histogram;
}

// It takes integers, which are made beforehand.
double time_peer_histogram(hdr_histogram *histogram) {
    static std::vector<int64_t> nanoseconds = [] {
        std::vector<int64_t> made;
        for (double value : latencies)
            made.push_back(int64_t(value * 1e9));
        return made;
    }();
    return time_burst([histogram, next = nanoseconds.data()](double) mutable { hdr_record_value(histogram, *next++); });
}

// As a ring is: of a fixed size that holds a burst, and dropping when it is full.
struct QueueOptions {
    static constexpr quill::QueueType queue_type = quill::QueueType::BoundedDropping;
    static constexpr uint32_t initial_queue_capacity = 1 << 20;
    [[maybe_unused]] static constexpr uint32_t blocking_queue_retry_interval_ns = 800;
    static constexpr bool huge_pages_enabled = false;
};
using Frontend = quill::FrontendImpl<QueueOptions>;

// Its thread shares the daemon's core. It wakes only to empty the queue after a burst, as the daemon does.
Frontend::logger_t *start_peer_logger() {
    quill::BackendOptions options;
    options.sleep_duration = std::chrono::milliseconds(16);
    options.error_notifier = [](const std::string &problem) {
        fprintf(stderr, "fastest: %s\n", problem.c_str());
        _exit(EXIT_FAILURE);
    };
    pin(0, 1);
    quill::Backend::start(options);
    pin(0, 0);
    return Frontend::create_or_get_logger("bench", Frontend::create_or_get_sink<quill::NullSink>("null"));
}

// A record has the counter's reading, which is Quill's default, and the number of a phase.
double time_peer_records(Frontend::logger_t *logger) {
    double ns = time_burst([logger](double) { LOG_INFO(logger, "{}", uint32_t(7)); });
    logger->flush_log();
    return ns;
}

// Times the same stretches of 1 ms as two phases, for the daemon's sums to be compared.
void mark_by_both(infermeter *m) {
    static auto by_clock = infermeter_phase(m, "by_clock"), by_cycles = infermeter_phase(m, "by_cycles");
    for (int i = 0; i < 20; i++) {
        uint64_t start_ns = infermeter_now(m);
        infermeter_cycle_stamp start = infermeter_cycles_now(m);
        while (now_ns() - start_ns < 1000000)
            continue;
        infermeter_mark(m, by_clock, start_ns);
        infermeter_cycles_mark(m, by_cycles, start);
    }
}

} // namespace

int main(int argc, char **argv) try {
    if (!prepare(argc, argv))
        return EXIT_FAILURE;
    const Handle handle("bench");
    infermeter *m = handle.m;
    auto histogram = infermeter_histogram(m, "latency", nullptr, nullptr, nullptr, 0);
    auto phase = infermeter_phase(m, "phase");
    infermeter_observe(m, histogram, 1);
    hdr_histogram *peer_histogram = new_peer_histogram();
    auto *logger = start_peer_logger();

    auto observe_burst = [&] { return time_burst([=](double value) { infermeter_observe(m, histogram, value); }); };
    auto bulk_burst = [&] {
        auto call = [=, done = size_t(0)](double) mutable {
            infermeter_observe_all(m, histogram, latencies + done % BURST, VALUES_IN_A_CALL);
            done += VALUES_IN_A_CALL;
        };
        return time_burst(call, BULK_BURST / VALUES_IN_A_CALL) / VALUES_IN_A_CALL;
    };
    auto mark_burst = [&] {
        return time_burst(
            [=, t = infermeter_cycles_now(m)](double) mutable { t = infermeter_cycles_mark(m, phase, t); });
    };
    std::map<std::string, Cases> groups;
    groups["calls"] = {
        {"observe", observe_burst},
        {"bulk", bulk_burst},
        {"mark", mark_burst},
        {"bare", [&] { return time_bare_write(handle, histogram); }},
#ifdef __x86_64__
        {"counter", [] { return time_burst([](double) {
                             __asm__ volatile("" : : "r"(__builtin_ia32_rdtsc()));
                         }); }},
#endif
        {"peer_observe", [&] { return time_peer_histogram(peer_histogram); }},
        {"peer_mark", [&] { return time_peer_records(logger); }},
    };
    groups["drain"] = {
        {"daemon_observe", [&] { return daemon_cost(handle, observe_burst, BURST); }},
        {"daemon_bulk", [&] { return daemon_cost(handle, bulk_burst, BULK_BURST); }},
        {"daemon_mark", [&] { return daemon_cost(handle, mark_burst, BURST); }},
    };
    groups["lengths"] = {{"uses_counter", [&] {
                              mark_by_both(m);
                              return double(infermeter_cycles_in_use(m));
                          }}};
    serve(groups, handle);
    return EXIT_SUCCESS;
} catch (const std::exception &error) {
    fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
}
