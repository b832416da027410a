// Many Gaussians, in a block that Python owns; see track.py.
#pragma once

#include "factored.h"

#define FULL (-1)

// Each points to its covariance among the `factors`, which are packed and may be shared.
typedef struct {
    double (*means)[N], (*factors)[N][N];
    int64_t *slots, capacity;
} Track;

// The block holds the count, the capacity, the slots, the means and the factors.
INLINE Track track_in(int64_t *block) {
    double *means = (double *)(block + 2 + block[0]), *factors = means + block[0] * N;
    return (Track){(double (*)[N])means, (double (*)[N][N])factors, block + 2, block[1]};
}

ROUTINE void read_spread(Track track, int64_t k, Factor *x) {
    EACH(j) {
        load_row(N, track.factors[track.slots[k]][j], x->direction[j]);
        x->weight[j] = x->direction[j][j];
        FOR_LANES(i, 0, j + 1) AT(x->direction[j], i) = unit_upper(AT(x->direction[j], i), i - j);
    }
}

INLINE void read_gaussian(Track track, int64_t k, Gaussian *x) {
    load_row(N, track.means[k], x->mean);
    read_spread(track, k, &x->spread);
}

// Store x as number k, with its covariance in the slot after `last` unless that one is `shared`.
// Returns false if there is no room.
ROUTINE bool store(Track track, int64_t k, const Gaussian *x, int64_t last, bool shared) {
    EACH(i) track.means[k][i] = x->mean[i];
    const int64_t slot = track.slots[k] = shared ? last : last + 1;
    if (slot == track.capacity) return false;
    if (!shared) pack(&x->spread, (double *)(track.factors + slot));
    return true;
}

// Replace N standard normals by a draw with this mean and spread.
INLINE void draw_from(const double *mean, const Factor *x, double *normals) {
    double drawn[N];
    EACH(i) drawn[i] = mean[i];
    EACH(j) {
        const double length = sqrt(x->weight[j]) * normals[j];
        for (int i = j; i < N; i++) drawn[i] += length * x->direction[j][i];
    }
    EACH(i) normals[i] = drawn[i];
}
