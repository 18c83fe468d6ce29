#include "explain/vote.h"

enum { VOTES = 7 };

static const void *field_of(const void *first, size_t item_bytes, size_t index) {
    return (const char *)first + index * item_bytes;
}

static size_t first_reaching(const struct ballot *ballot, size_t low, double total) {
    size_t high = ballot->count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (*(const double *)field_of(ballot->total, ballot->item_bytes, middle) < total)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint16_t vote(struct ballot ballot, double from_total, double to_total) {
    uint16_t votes[VOTES];
    uint16_t winner = 0;
    size_t most = 0;
    size_t index = 0;
    for (size_t i = 0; i < VOTES; i++) {
        index = first_reaching(&ballot, index, from_total + (to_total - from_total) * ((double)i + 0.5) / VOTES);
        votes[i] = *(const uint16_t *)field_of(ballot.owner, ballot.item_bytes, index);
        size_t same = 0;
        for (size_t j = 0; j <= i; j++)
            same += votes[j] == votes[i];
        if (same > most) {
            winner = votes[i];
            most = same;
        }
    }
    return winner;
}
