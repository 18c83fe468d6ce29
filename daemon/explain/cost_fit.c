#include "explain/cost_fit.h"

#include <math.h>

/* Where the batches so far cannot tell two terms apart, the one with less of this wins. A fixed time comes
 * first, since that blames no other request. */
static const double RIDGE_PENALTY[FIT_TERMS] = {1e-7, 1e-7, 1e-7, 1e-4, 2e-3, 1e-4, 2e-3, 1e-3};

void fit_sums_add(struct fit_sums *sums, const struct work *work, double ns, double weight) {
    double terms[FIT_TERMS] = {0};
    terms[work->kind] = 1 / ns;
    for (size_t i = 0; i < WORK_SIZES; i++)
        terms[WORK_KINDS + i] = work->sizes[i] * terms[work->kind];
    for (size_t i = 0; i < FIT_TERMS; i++) {
        sums->targets[i] += weight * terms[i];
        for (size_t j = 0; j < FIT_TERMS; j++)
            sums->products[i][j] += weight * terms[i] * terms[j];
    }
}

/* By elimination, which needs no pivoting here. A term whose scale is 0 is left out. */
static void solve_scaled(const struct fit_sums *sums, const double *scales, double *solution) {
    double matrix[FIT_TERMS][FIT_TERMS];
    for (size_t i = 0; i < FIT_TERMS; i++) {
        for (size_t j = 0; j < FIT_TERMS; j++)
            matrix[i][j] = sums->products[i][j] * scales[i] * scales[j];
        matrix[i][i] = 1 + RIDGE_PENALTY[i];
        solution[i] = sums->targets[i] * scales[i];
    }
    for (size_t pivot = 0; pivot < FIT_TERMS; pivot++) {
        for (size_t i = pivot + 1; i < FIT_TERMS; i++) {
            double factor = matrix[i][pivot] / matrix[pivot][pivot];
            for (size_t j = pivot; j < FIT_TERMS; j++)
                matrix[i][j] -= factor * matrix[pivot][j];
            solution[i] -= factor * solution[pivot];
        }
    }
    for (size_t i = FIT_TERMS; i--;) {
        for (size_t j = i + 1; j < FIT_TERMS; j++)
            solution[i] -= matrix[i][j] * solution[j];
        solution[i] /= matrix[i][i];
    }
}

/* More work never costs less, so the most negative term is left out until none is. */
struct cost_fit fit_solve(const struct fit_sums *sums) {
    double scales[FIT_TERMS];
    double solution[FIT_TERMS];
    for (size_t i = 0; i < FIT_TERMS; i++)
        scales[i] = sums->products[i][i] > 0 ? 1 / sqrt(sums->products[i][i]) : 0;
    for (;;) {
        size_t least = 0;
        solve_scaled(sums, scales, solution);
        for (size_t i = 1; i < FIT_TERMS; i++)
            least = solution[i] < solution[least] ? i : least;
        if (!(solution[least] < 0))
            break;
        scales[least] = 0;
    }
    struct cost_fit fit;
    for (size_t i = 0; i < WORK_KINDS; i++)
        fit.fixed_ns[i] = solution[i] * scales[i];
    for (size_t i = 0; i < WORK_SIZES; i++)
        fit.unit_ns[i] = solution[WORK_KINDS + i] * scales[WORK_KINDS + i];
    return fit;
}
