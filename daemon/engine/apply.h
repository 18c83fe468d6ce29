/* What a producer's events mean for its model's metrics, its engine's health, and energy. */
#pragma once

#include "engine/producer.h"

/* Returns why a recording call gave no sample, or LOSS_NONE. It passes over kinds of event that are not
 * about an engine. */
enum loss producer_apply(struct producer *producer, const struct event *event);
