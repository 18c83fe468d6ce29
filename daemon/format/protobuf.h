/* Prometheus's protobuf format, the only one that carries native histograms. */
#pragma once

#include "format/exposition.h"

#define PROTOBUF_CONTENT_TYPE \
    "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"

struct body *protobuf_body(const struct view *view, const struct exposition_options *options);
