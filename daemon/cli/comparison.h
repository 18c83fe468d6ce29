/* Two sides being compared. The stages are compare_totals.c (or compare_history.c), compare_pairs.c,
 * compare_rows.c and compare_report.c. The other compare_*.c files make rows: see compare_rows.h. */
#pragma once

#include "cli/commands.h"
#include "cli/results.h"

/* Subjects that are compared with each other. Several on one side count together. */
struct pair {
    struct buffer members[SIDES]; /* of struct member */
    struct subject side[SIDES];   /* their sum, which has no title if there are none */
    struct buffer blocks;         /* of struct subject: the earlier members in each block of their span */
    bool is_required;             /* that there be figures after */
    bool is_all_models;           /* and then only failures are compared */
};

struct member {
    const struct subject *subject;
};

enum verdict {
    VERDICT_NO_NEW_SAMPLES,
    VERDICT_ONLY_BEFORE,
    VERDICT_ONLY_AFTER,
    VERDICT_NOT_TESTED,
    VERDICT_TOO_FEW,
    VERDICT_NOT_SIGNIFICANT,
    VERDICT_BELOW_THRESHOLD,
    VERDICT_HIGHER,
    VERDICT_LOWER,
    VERDICT_BETTER,
    VERDICT_WORSE,
    VERDICT_MORE_LOAD,
    VERDICT_LESS_LOAD,
    VERDICT_MAYBE_LOAD,
    VERDICT_MORE_FAILED
};

struct row {
    const char *name;
    const char *unit; /* "%" for a share */
    enum goal goal;
    double value[SIDES];
    const char *bound[SIDES]; /* "<" or ">" if the value is only a bound */
    struct significance test; /* the interval is of the speed-up */
    enum verdict verdict;
    bool is_certain;   /* the change needs no test */
    bool follows_load; /* an equal build has it worse under more load */
    bool is_missing;   /* the gate needs it, and could not test it */
};

struct comparison {
    const struct arguments *arguments;
    struct results results[SIDES];
    struct buffer blocks; /* of struct results: the earlier span of history, in parts */
    struct buffer pairs;
    struct buffer rows;
    struct buffer notes;  /* lines that follow the table */
    struct buffer doubts; /* lines on why a regression could have gone unseen */
    const char *heading;
    bool shares_totals;
};

static inline enum results_kind comparison_kind(const struct comparison *comparison) {
    return comparison->results[BEFORE].kind;
}

/* History has dozens of rows, so one of them would nearly always differ by chance. */
static inline bool comparison_is_familywise(const struct comparison *comparison) {
    return comparison->arguments->familywise || comparison_kind(comparison) == RESULTS_HISTORY;
}

/* Takes what the earlier of two snapshots had counted out of the later. */
void compare_separate_totals(struct comparison *comparison);

void compare_make_pairs(struct comparison *comparison);
void compare_free_pairs(struct comparison *comparison);

void compare_make_rows(struct comparison *comparison);

/* Prints the table and its notes, and returns the exit status. */
int compare_report(struct comparison *comparison);

/* Fills in both sides from a daemon's history. Returns false, having complained. */
bool compare_read_history(struct comparison *comparison);
