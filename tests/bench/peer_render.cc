// prometheus-cpp rendering the set of series that load.c makes.
//
// Usage: peer_render GROUPS. For each line of input it changes every series, and then prints the
// nanoseconds to collect and serialise them, and to make a plain copy of the resulting bytes.
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <chrono>
#include <cstring>
#include <iostream>
#include <random>

int main(int argc, char **argv) {
    if (argc != 2)
        return EXIT_FAILURE;
    const prometheus::Histogram::BucketBoundaries bounds = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10};
    prometheus::Registry registry;
    std::vector<prometheus::Histogram *> histograms;
    std::vector<prometheus::Counter *> counters;
    std::vector<prometheus::Gauge *> gauges;
    for (int i = 0; i < atoi(argv[1]); i++) {
        auto name = [i](const char *kind, int which) { return "bench_" + std::to_string(which * 10 + i % 10) + kind; };
        const std::map<std::string, std::string> labels = {{"model_name", "llama-3-8b"}, {"engine", std::to_string(i)}};
        histograms.push_back(&prometheus::BuildHistogram()
                                  .Name(name("_seconds", 0))
                                  .Help("Help.")
                                  .Register(registry)
                                  .Add(labels, bounds));
        for (int which = 1; which <= 4; which++)
            counters.push_back(
                &prometheus::BuildCounter().Name(name("_total", which)).Help("Help.").Register(registry).Add(labels));
        for (int which = 5; which <= 6; which++)
            gauges.push_back(
                &prometheus::BuildGauge().Name(name("_ratio", which)).Help("Help.").Register(registry).Add(labels));
    }

    std::mt19937_64 random(1);
    std::uniform_real_distribution<double> fraction;
    std::vector<char> copy;
    for (std::string line; std::getline(std::cin, line);) {
        for (auto *histogram : histograms)
            histogram->Observe(fraction(random));
        for (auto *counter : counters)
            counter->Increment(17);
        for (auto *gauge : gauges)
            gauge->Set(fraction(random));
        auto start = std::chrono::steady_clock::now();
        std::string text = prometheus::TextSerializer().Serialize(registry.Collect());
        auto rendered = std::chrono::steady_clock::now();
        copy.resize(text.size());
        auto sized = std::chrono::steady_clock::now();
        memcpy(copy.data(), text.data(), text.size());
        auto copied = std::chrono::steady_clock::now();
        std::cout << (rendered - start).count() << ' ' << (copied - sized).count() << std::endl;
    }
    return copy.empty() ? EXIT_FAILURE : EXIT_SUCCESS;
}
