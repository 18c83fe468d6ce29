/* What an engine's events mean for its model's metrics and energy. */
#pragma once

#include "engine/model.h"

/* Passes over kinds of event that are not about an engine. */
void engine_apply(struct engine *engine, const struct event *event);
