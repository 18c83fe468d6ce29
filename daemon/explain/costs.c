#include "explain/costs.h"

#include "base/alloc.h"
#include "base/array.h"
#include "explain/times.h"

#include <math.h>

enum { MOST_BANDS = 1024, SLOT_BITS = 11, SLOTS = 1 << SLOT_BITS };

/* Noise only ever adds time. So while a band is this young, a step this much faster shows that those
 * before it were warming up or held up. */
enum { STEPS_IN_DOUBT = 8 };
#define FAR_FASTER 3.0

/* In the fit, no band counts for more than this many steps, or the commonest batches would hide the rest. */
#define MOST_WEIGHT 16.0

/* Contexts far shorter than this cost much the same. */
#define SHORT_CONTEXT 256.0F

static struct cost_band *items_of(const struct costs *costs) {
    return ARRAY_ITEMS(struct cost_band, costs->bands);
}

static size_t count_of(const struct costs *costs) {
    return ARRAY_COUNT(struct cost_band, costs->bands);
}

/* A float's leading bits are its logarithm: each doubling has 2^`fine_bits` of these. Below 1 it is 0. */
static uint32_t bin_of(float value, unsigned fine_bits, uint32_t most) {
    enum { FRACTION_BITS = 23, BITS_OF_1 = 0x3f800000 };
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t bin = value >= 1 ? 1 + ((bits - BITS_OF_1) >> (FRACTION_BITS - fine_bits)) : 0;
    return bin < most ? bin : most;
}

/* Steps that only decode are most of all steps, so their bands can be narrow. Engines pad a batch up to
 * a round size, which is so the last of its band. */
static uint32_t key_of(const struct work *work) {
    const float *sizes = work->sizes;
    unsigned fine_bits = work->kind == WORK_DECODES ? 2 : 0;
    uint32_t key = 1 + work->kind;
    if (work->kind != WORK_PREFILLS) {
        float each = 1 / sizes[SIZE_DECODES];
        key |= bin_of(sizes[SIZE_DECODES] - 0.999F, fine_bits, 127) << 2;
        key |= bin_of(1 + sizes[SIZE_CONTEXT] * each / SHORT_CONTEXT, fine_bits / 2, 63) << 9;
        key |= bin_of(sizes[SIZE_DRAFTS] * each + 0.5F, 0, 15) << 15;
    }
    if (work->kind != WORK_DECODES) {
        key |= bin_of(sizes[SIZE_PREFILL] - 1, 1, 63) << 19;
        key |= bin_of(1 + sizes[SIZE_ATTENTION] / (sizes[SIZE_PREFILL] * SHORT_CONTEXT), 0, 31) << 25;
    }
    return key;
}

/* The slot that has the key, or else the empty one where it belongs. */
static uint16_t *slot_of(const struct costs *costs, uint32_t key) {
    size_t at = key * 0x9e3779b1U >> (32 - SLOT_BITS);
    while (costs->slots[at] && items_of(costs)[costs->slots[at] - 1].key != key)
        at = (at + 1) % SLOTS;
    return &costs->slots[at];
}

static struct cost_band *find_band(const struct costs *costs, uint32_t key) {
    uint16_t slot = costs->slots ? *slot_of(costs, key) : 0;
    return slot ? &items_of(costs)[slot - 1] : NULL;
}

static double cost_by_band(const struct costs *costs, const struct cost_band *band, const struct work *work) {
    return band->ns * fit_cost(&costs->fit, work) / band->fitted_ns;
}

static double reach_of(const struct costs *costs, const struct work *work) {
    double reach = 1;
    for (size_t i = 0; i < WORK_SIZES; i++)
        if (work->sizes[i] > costs->largest[i])
            reach = greater(reach, work->sizes[i] / greater(costs->largest[i], 1));
    return reach;
}

struct estimate costs_estimate(const struct costs *costs, const struct work *work) {
    struct cost_band *band = find_band(costs, key_of(work));
    if (band && band->step_count >= STEPS_TO_KNOW)
        return (struct estimate){cost_by_band(costs, band, work), 1, band, true};
    double ns = costs->has_kind[work->kind] ? fit_cost(&costs->fit, work) : 0;
    return (struct estimate){ns, reach_of(costs, work), band, false};
}

/* A batch of one often runs on other code than the rest, so any such step says more than the fit does. */
double costs_solo_decode(const struct costs *costs, const struct work *work) {
    struct work solo = work_decodes(work, 1 / work->sizes[SIZE_DECODES]);
    const struct cost_band *band = find_band(costs, key_of(&solo));
    if (!band || band->step_count < STEPS_TO_KNOW)
        band = find_band(costs, costs->solo_key);
    if (band)
        return cost_by_band(costs, band, &solo);
    return costs->has_kind[WORK_DECODES] ? fit_cost(&costs->fit, &solo) : 0;
}

static void refit(struct costs *costs) {
    struct fit_sums sums = {0};
    struct cost_band *end = items_of(costs) + count_of(costs);
    for (const struct cost_band *band = items_of(costs); band < end; band++)
        fit_sums_add(&sums, &band->centre, band->ns, lesser(band->step_count, MOST_WEIGHT));
    costs->fit = fit_solve(&sums);
    for (struct cost_band *band = items_of(costs); band < end; band++) {
        band->fitted_ns = fit_cost(&costs->fit, &band->centre);
        costs->has_kind[band->centre.kind] = true;
        for (size_t i = 0; i < WORK_SIZES; i++)
            costs->largest[i] = (float)greater(costs->largest[i], band->centre.sizes[i]);
    }
    costs->fitted_count = costs->step_count;
    costs->has_new_band = false;
}

/* Often at first, and then seldom enough that its cost for each step is small. */
static bool is_due_for_fit(const struct costs *costs) {
    enum { FEW_BANDS = 16, LONGEST_WAIT = 256 };
    uint64_t waited = costs->step_count - costs->fitted_count;
    if (costs->has_new_band && (count_of(costs) <= FEW_BANDS || waited >= count_of(costs) / 2))
        return true;
    return waited >= costs->step_count / 4 || waited >= LONGEST_WAIT + count_of(costs);
}

/* The rarest go, so that a workload that changes finds room. */
static void make_room(struct costs *costs) {
    struct cost_band *items = items_of(costs);
    for (uint64_t fewest = 2; count_of(costs) > MOST_BANDS * 3 / 4; fewest *= 2) {
        size_t kept = 0;
        for (size_t i = 0; i < count_of(costs); i++)
            if (items[i].step_count >= fewest)
                items[kept++] = items[i];
        costs->bands.size = kept * sizeof *items;
    }
    memset(costs->slots, 0, SLOTS * sizeof *costs->slots);
    for (size_t i = 0; i < count_of(costs); i++)
        *slot_of(costs, items[i].key) = (uint16_t)(i + 1);
}

static struct cost_band *add_band(struct costs *costs, const struct work *work) {
    if (!costs->slots)
        costs->slots = alloc_zeroed(SLOTS * sizeof *costs->slots);
    if (count_of(costs) == MOST_BANDS)
        make_room(costs);
    struct cost_band *band = ARRAY_APPEND(struct cost_band, costs->bands);
    *band = (struct cost_band){.key = key_of(work)};
    *slot_of(costs, band->key) = (uint16_t)count_of(costs);
    return band;
}

static void start_band(struct costs *costs, struct cost_band *band, const struct work *work, double ns) {
    *band = (struct cost_band){
        .key = band->key, .step_count = 1, .centre = *work, .ns = ns, .fitted_ns = fit_cost(&costs->fit, work)};
    costs->has_new_band = true;
}

static void move_band(const struct costs *costs, struct cost_band *band, const struct cost_sample *sample,
                      double ratio) {
    band->step_count += band->step_count < UINT32_MAX;
    double gain = 1.0 / band->step_count;
    double deviation = greater(lesser(log(ratio), sample->widest), -sample->widest);
    for (size_t i = 0; i < WORK_SIZES; i++)
        band->centre.sizes[i] += (float)gain * (sample->work->sizes[i] - band->centre.sizes[i]);
    double fitted_ns = fit_cost(&costs->fit, &band->centre);
    band->ns *= exp(gain * deviation) * fitted_ns / band->fitted_ns;
    band->fitted_ns = fitted_ns;
}

void costs_learn(struct costs *costs, const struct estimate *estimate, const struct cost_sample *sample) {
    struct cost_band *band = estimate->band;
    double ratio = band ? sample->ns / cost_by_band(costs, band, sample->work) : 0;
    if (!band) {
        double most_ns = estimate->ns > 0 ? estimate->ns * estimate->reach * exp(sample->widest) : INFINITY;
        band = add_band(costs, sample->work);
        start_band(costs, band, sample->work, lesser(sample->ns, most_ns));
    } else if (band->step_count < STEPS_IN_DOUBT && ratio * FAR_FASTER < 1) {
        start_band(costs, band, sample->work, sample->ns);
    } else {
        move_band(costs, band, sample, ratio);
    }
    float gain = 1 / (float)band->step_count;
    for (size_t i = 0; sample->phase_shares && i < MOST_NAMES; i++)
        band->phase_shares[i] += gain * (sample->phase_shares[i] - band->phase_shares[i]);
    uint32_t second = (uint32_t)(sample->time_ns / NS_PER_SECOND);
    band->seconds_seen += second != band->last_second;
    band->last_second = second;
    if (band->centre.kind == WORK_DECODES && band->centre.sizes[SIZE_DECODES] == 1 &&
        (band->step_count >= STEPS_TO_KNOW || !costs->solo_key))
        costs->solo_key = band->key;
    costs->step_count++;
    if (is_due_for_fit(costs))
        refit(costs);
}

struct costs costs_copy(const struct costs *costs) {
    struct costs copy = *costs;
    copy.bands = (struct buffer){0};
    buffer_add(&copy.bands, costs->bands.bytes, costs->bands.size);
    copy.slots = costs->slots ? copy_bytes(costs->slots, SLOTS * sizeof *costs->slots) : NULL;
    return copy;
}

void costs_free(struct costs *costs) {
    buffer_free(&costs->bands);
    free(costs->slots);
    *costs = (struct costs){0};
}
