// What the programs that time recording calls share.
//
// Each takes the daemon's pid. A line of input names the groups of cases to run once, and the answer is a
// line of each case's name and nanoseconds. Calls come in bursts that fit the ring, and the daemon empties it between
// bursts, outside the timing.
//
// It is built against released headers too, so it uses only the public calls and the protocol.
#pragma once

#include <infermeter.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <vector>

constexpr size_t BURST = 24576;

inline double latencies[BURST];
inline clockid_t daemon_clock;
inline cpu_set_t usable_cores;

using Cases = std::vector<std::pair<const char *, std::function<double()>>>;

inline uint64_t clock_ns(clockid_t clock) {
    timespec now;
    clock_gettime(clock, &now);
    return uint64_t(now.tv_sec) * 1000000000 + uint64_t(now.tv_nsec);
}

inline uint64_t now_ns() {
    return clock_ns(CLOCK_MONOTONIC);
}

// Keeps a thread, or with 0 this one, to the first or the second usable core.
inline void pin(pid_t thread, int which) {
    cpu_set_t cores = usable_cores;
    for (int core = 0, seen = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores) && seen++ != which)
            CPU_CLR(core, &cores);
    sched_setaffinity(thread, sizeof cores, &cores);
}

inline std::set<imshm_header *> mapped_segments() {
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
        call(latencies[i]);
    return double(now_ns() - start) / double(count);
}

// The limit for a sidecar: the ring write alone, into the same ring, which the same daemon drains.
inline double time_bare_write(const Handle &handle, infermeter_histogram_id histogram) {
    imshm_ring *ring = handle.ring(0); // this thread's, which recorded first
    uint32_t bytes = handle.header->ring_bytes;
    ring->limit = IMSHM_ACQUIRE(&ring->tail) + bytes;
    return time_burst([ring, bytes, first = histogram.ref | IMSHM_OBSERVE](double value) {
        uint64_t bits = imshm_bits(value);
        imshm_ring_put(ring, bytes, first, &bits, 1);
    });
}

// All the CPU that the daemon uses, polling included, while it drains a run of bursts.
inline double daemon_cost(const Handle &handle, const std::function<double()> &burst, size_t calls) {
    constexpr int BURSTS = 100;
    uint64_t start = clock_ns(daemon_clock);
    for (int i = 0; i < BURSTS; i++, handle.wait_until_drained())
        burst();
    return double(clock_ns(daemon_clock) - start) / double(BURSTS * calls);
}

// A new order each time, so that no case always inherits the same state of the caches.
inline void serve(const std::map<std::string, Cases> &groups, const Handle &handle) {
    std::mt19937_64 random(1);
    handle.wait_until_drained();
    for (std::string line; std::getline(std::cin, line);) {
        Cases cases;
        std::istringstream words(line);
        for (std::string word; words >> word;)
            if (auto group = groups.find(word); group != groups.end())
                cases.insert(cases.end(), group->second.begin(), group->second.end());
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

// Pins this thread and the daemon, and draws the values. Returns false if the arguments name no daemon.
inline bool prepare(int argc, char **argv) {
    if (argc != 2 || clock_getcpuclockid(atoi(argv[1]), &daemon_clock) != 0)
        return false;
    // A ring's cache lines cost less when the two share a core, so that is not left to the scheduler.
    sched_getaffinity(0, sizeof usable_cores, &usable_cores);
    pin(0, 0);
    pin(atoi(argv[1]), 1);
    std::mt19937_64 random(1);
    std::lognormal_distribution<double> latency(-3, 1);
    for (double &value : latencies)
        value = latency(random);
    return true;
}
