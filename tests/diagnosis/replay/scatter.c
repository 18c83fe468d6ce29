#include "scatter.h"

#include "script.h"

/* Standard normal. Neighbouring steps share `spell`, which fades in some 10 steps, and `drift`, in some 1,000. */
static double spell, drift, own_spells[MAX_SCATTERED_RANKS];
static double factors[MAX_SCATTERED_RANKS];

static double normal(void) {
    return sqrt(2 * exponential(1)) * cos(2 * M_PI * drand48());
}

static void wander(double *value, double memory) {
    *value = memory * *value + sqrt(1 - memory * memory) * normal();
}

/* As measured on llama-server on a shared machine: 17% of steps are over 1.5 times the median, and 3.5% over twice.
 * The two points lie a little below those shares' z, since waiting for the last of several ranks narrows a step's. */
static double noisy(double z) {
    const double z_of_one_and_a_half = 0.89;
    const double z_of_twice = 1.745;
    if (z < 0)
        return exp(0.2 * z);
    if (z < z_of_one_and_a_half)
        return pow(1.5, z / z_of_one_and_a_half);
    return 1.5 * pow(2 / 1.5, (z - z_of_one_and_a_half) / (z_of_twice - z_of_one_and_a_half));
}

/* A GPU of its own. */
static double tight(double z) {
    return exp(0.02 * z);
}

/* The weights are shares of the variance. */
void scatter_next_step(void) {
    wander(&spell, 0.9);
    wander(&drift, 0.999);
    double shared = sqrt(0.01) * drift + sqrt(0.39) * spell + sqrt(0.45) * normal();
    for (int rank = 0; rank == 0 || rank < script.ranks; rank++) {
        wander(&own_spells[rank], 0.5);
        double z = shared + sqrt(0.15) * own_spells[rank];
        factors[rank] = script.is_noisy ? noisy(z) : tight(z);
    }
}

double scatter_of_rank(int rank) {
    return factors[rank];
}

double scatter_of_phase(void) {
    return 1 + (script.is_noisy ? 0.1 : 0.01) * (2 * drand48() - 1);
}
