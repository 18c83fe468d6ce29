#include "ingest/consumers.h"

#include "engine/health.h"

void consumers_judge(const struct consumers *consumers, struct engine *engine) {
    if (health_judge(engine))
        consumers_report(consumers, engine_subject(engine), HEALTH_NAMES[engine->health]);
}
