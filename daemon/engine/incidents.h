/* Telling the journal, if there is one, what has happened to an engine. */
#pragma once

#include "engine/engine.h"
#include "explain/slowdown.h"

/* Reports its start, the first time that it is seen to be an engine. One that an earlier daemon knew has none. */
void incidents_note_engine(struct engine *engine);

/* For a producer that has ended, before it leaves. */
void incidents_note_end(struct producer *producer, bool died_at_work);

/* For one that has fallen sick, or recovered. */
void incidents_note_health(const struct engine *engine, uint64_t now_ns);

void incidents_note_slowdown(const struct engine *engine, bool has_begun, const struct slowdown *slowdown,
                             const char *phase);
