/* The two text formats: Prometheus's 0.0.4, and OpenMetrics 1.0. Their samples are the same. */
#pragma once

#include "format/exposition.h"

#define TEXT_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define OPENMETRICS_CONTENT_TYPE "application/openmetrics-text; version=1.0.0; charset=utf-8; escaping=underscores"

struct body *text_body(const struct view *view, const struct exposition_options *options);
struct body *openmetrics_body(const struct view *view, const struct exposition_options *options);
