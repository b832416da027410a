// The lines of a model that is given as matrices.
#pragma once

#include "steps.h"

// row.p is a table whose rows are padded to this length; mirrored in kernel.py. For each part it
// holds the transposed matrices on the state and on the inputs, and the noise covariance. Then
// come the mean and the covariance of x_0.
#define LENGTH ((WIDTH + 7) / 8 * 8)

INLINE void initial_moments(Row row, double *out) {
    const double *first = row.p + (3 * N + 2 * INPUTS + M) * LENGTH;
    FOR(i, 1 + N) memcpy(out + i * N, first + i * LENGTH, N * sizeof(double));
}

ROUTINE void linearise(enum Part part, Row row, const Gaussian *x, bool mean_only, Linear *z) {
    const int m = size_of(part);
    const double *on_state = row.p + (part == TRANSITION ? 0 : (2 * N + INPUTS) * LENGTH);
    const double *on_inputs = on_state + N * LENGTH, *noise = on_inputs + INPUTS * LENGTH;
    clear_row(m, z->mean);
    add_combination(0, m, z->mean, N, x->mean, on_state, LENGTH);
    add_combination(0, m, z->mean, INPUTS, row.u, on_inputs, LENGTH);
    if (mean_only) return;
    transpose_part(N, m, z->slope, on_state, LENGTH);
    FOR(i, m) FOR_LANES(k, 0, m) AT(z->noise[i], k) = AT(noise + i * LENGTH, k);
}

INLINE void tails(UNUSED Row row, UNUSED const double *x, UNUSED const double *value, double *out) {
    FOR(i, M) out[i] = -1, out[M + i] = 1, out[2 * M + i] = -INFINITY, out[3 * M + i] = INFINITY;
}
