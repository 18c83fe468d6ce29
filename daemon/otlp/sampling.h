/* Which requests become spans. That is decided after their ends, when it is known which were slow. */
#pragma once

#include "engine/model.h"
#include "explain/explained.h"
#include "otlp/settings.h"

/* Why a request is kept. At a full queue, those before KEPT_BY_CALLER push out the others. */
enum keep_reason { KEPT_FAILED, KEPT_SLOW, KEPT_BY_CALLER, KEPT_BY_RATIO, NOT_KEPT };

extern const char *const KEEP_REASON_NAMES[NOT_KEPT];

/* All zeros but the settings is a new one. */
struct sampling {
    const struct otlp_settings *settings;
    struct usual_times *usual; /* by model */
};

/* Each request must be judged once, since later ones are compared with it. */
enum keep_reason sampling_judge(struct sampling *sampling, const struct model *model, const struct explained *request);

/* For one to which an earlier leg has been joined since. */
enum keep_reason sampling_judge_again(const struct sampling *sampling, const struct explained *request,
                                      enum keep_reason before);

void sampling_free(struct sampling *sampling);
