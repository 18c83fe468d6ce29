#include "otel.h"

#include <opentelemetry/context/context.h>
#include <opentelemetry/sdk/metrics/meter_provider.h>
#include <opentelemetry/sdk/metrics/metric_reader.h>

namespace sdk = opentelemetry::sdk::metrics;

namespace {

// A pull reader, as the Prometheus exporter is, that nobody pulls.
class Reader : public sdk::MetricReader {
    sdk::AggregationTemporality GetAggregationTemporality(sdk::InstrumentType) const noexcept override {
        return sdk::AggregationTemporality::kCumulative;
    }
    bool OnForceFlush(std::chrono::microseconds) noexcept override {
        return true;
    }
    bool OnShutDown(std::chrono::microseconds) noexcept override {
        return true;
    }
};

} // namespace

void otel_record(const double *values, std::size_t count) {
    static sdk::MeterProvider provider;
    static const auto histogram = [] {
        provider.AddMetricReader(std::make_shared<Reader>());
        return provider.GetMeter("bench")->CreateDoubleHistogram("latency");
    }();
    const opentelemetry::context::Context context;
    for (std::size_t i = 0; i < count; i++)
        histogram->Record(values[i], context);
}
