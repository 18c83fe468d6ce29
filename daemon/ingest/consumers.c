#include "ingest/consumers.h"

#include "engine/explaining.h"
#include "engine/health.h"

void consumers_judge(const struct consumers *consumers, struct engine *engine) {
    if (health_judge(engine))
        consumers_report(consumers, engine_subject(engine), HEALTH_NAMES[engine->health]);
    if (engine->judged_ns && !engine->gathering)
        explaining_settle(engine, engine->judged_ns);
}
