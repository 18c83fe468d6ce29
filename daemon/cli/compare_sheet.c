/* What every kind of row is judged by. */
#include "cli/compare_rows.h"

#include <math.h>

static enum verdict verdict_of(const struct sheet *sheet, const struct row *row, double alpha) {
    double before = row->value[BEFORE];
    double after = row->value[AFTER];
    if (isnan(before) || isnan(after))
        return isnan(after) ? VERDICT_ONLY_BEFORE : VERDICT_ONLY_AFTER;
    if (!row->is_certain && isnan(row->test.p))
        return VERDICT_NOT_TESTED;
    if (!row->is_certain && row->test.p >= alpha)
        return VERDICT_NOT_SIGNIFICANT;
    if (fabs(after - before) < sheet->arguments->threshold * fabs(before))
        return VERDICT_BELOW_THRESHOLD;
    if (row->goal == GOAL_NONE)
        return after > before ? VERDICT_HIGHER : VERDICT_LOWER;
    return (after > before) == (row->goal == GOAL_HIGHER) ? VERDICT_BETTER : VERDICT_WORSE;
}

struct row *sheet_add(struct sheet *sheet, struct row row, double alpha) {
    row.verdict = verdict_of(sheet, &row, alpha);
    struct row *added = ARRAY_APPEND(struct row, sheet->rows);
    *added = row;
    return added;
}

struct significance sheet_test_means(const struct sheet *sheet, enum goal goal, const struct sample *samples) {
    enum side over = goal == GOAL_HIGHER ? AFTER : BEFORE;
    return welch_test(samples[over], samples[!over], 1 - sheet->alpha);
}
