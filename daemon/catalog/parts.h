/* Every moment of a request belongs to exactly one part. docs/explain.md says what each means. */
#pragma once

/* Where two overlap, the earlier one wins. */
enum part {
    PART_QUEUE,
    PART_PREEMPTED,
    PART_TRANSFER,
    PART_PAUSE,
    PART_CPU_WAIT,
    PART_STRAGGLER,
    PART_PREFILL,
    PART_DECODE,
    PART_OTHER_PREFILL,
    PART_OTHER_DECODE,
    PART_SLOW_STEP,
    PART_BETWEEN_STEPS,
    PART_OTHER,
    PART_COUNT,
    PART_NONE = PART_COUNT
};
