/* Showing an engine's slowdowns, which explain/slowdown.h finds. */
#pragma once

#include "engine/engine.h"

/* Brings the metrics up to date, and logs a change. The engine must have an explainer. */
void slowdowns_show(struct engine *engine);
