// Lines through a model's formulas: their tangent, which is exact for a linear model, or their
// regression on sigma points if UNSCENTED is 1.
#pragma once

#include "steps.h"

#ifndef BRANCH
#define BRANCH(row) NULL  // which of a switching model's formulas to take
#endif

// Writes the mean, the covariance and, unless UNSCENTED, the Jacobian of the mean.
ROUTINE void evaluate(enum Part part, Row row, const double *x, double *out) {
    if (part == TRANSITION) transition(row, x, BRANCH(row), out);
    else observation(row, x, BRANCH(row), out);
}

// Writes at least the mean. Noise is ADDITIVE if it is the same at every sigma point.
ROUTINE void evaluate_mean(enum Part part, Row row, const double *x, double *out) {
#if INVARIANT || ADDITIVE
    if (part == TRANSITION) transition_mean(row, x, BRANCH(row), out);
    else observation_mean(row, x, BRANCH(row), out);
#else
    evaluate(part, row, x, out);
#endif
}

#if UNSCENTED

// There are 2N + 1 sigma points, with kappa = max(3 - N, 0) so that no weight is negative.
#define SIGMA_SCALE (N < 3 ? 3. : N)

// What the line leaves unexplained joins the noise.
ROUTINE void linearise(enum Part part, Row row, const Gaussian *x, UNUSED bool mean_only,
                       Linear *z) {
    const int m = size_of(part);
    const double scale = SIGMA_SCALE, centre_weight = 1 - N / scale;
    SCRATCH double centre[WIDTH * (1 + WIDTH)], up[WIDTH * (1 + WIDTH)], down[WIDTH * (1 + WIDTH)];
    SCRATCH Matrix rises, bends;
    double shift[STRIDE] = {0};
    evaluate(part, row, x->mean, centre);
    FOR(i, m) {
        clear_row(m, z->noise[i]);
        FOR(k, m) z->noise[i][k] = (ADDITIVE ? 1 : centre_weight) * centre[m + i * m + k];
    }
    UNROLL for (int j = N - 1; j >= 0; j--) {
        const double stride = sqrt(scale * x->spread.weight[j]);
        const double *direction = x->spread.direction[j];
        double above[N], below[N];
        EACH(i) {
            const double offset = i < j ? 0 : stride * direction[i];
            above[i] = x->mean[i] + offset, below[i] = x->mean[i] - offset;
        }
        evaluate_mean(part, row, above, up);
        evaluate_mean(part, row, below, down);
        clear_row(m, rises[j]), clear_row(m, bends[j]);
        FOR(i, m) {
            double high = up[i] - centre[i], low = down[i] - centre[i];
            // An angle that jumps by a turn does so on one side, which leaves the pair lopsided.
            const double jump = high + low - wrap(part, i, high + low);
            if (fabs(high) > fabs(low)) high -= jump;
            else low -= jump;
            rises[j][i] = stride > 0 ? (high - low) / (2 * stride) : 0;
            // After a wide start, the rounding error of a straight line would pass for a bend.
            bends[j][i] = fabs(high + low) < SINGULAR * fabs(high) ? 0 : (high + low) / 2;
            shift[i] += bends[j][i] / scale;
            if (ADDITIVE) continue;
            FOR(k, m) z->noise[i][k] += (up[m + i * m + k] + down[m + i * m + k]) / (2 * scale);
        }
        // From the rise along direction j to that along component j.
        for (int k = j + 1; k < N; k++) add_scaled(0, m, rises[j], -direction[k], rises[k], false);
    }
    transpose_part(N, m, z->slope, *rises, STRIDE);
    double weights[N];
    EACH(j) {
        weights[j] = 1 / scale;
        add_scaled(0, m, bends[j], -1, shift, false);
    }
    add_covariance(m, z->noise, weights, bends);
    FOR(i, m) {
        z->mean[i] = centre[i] + shift[i];
        add_scaled(0, m, z->noise[i], centre_weight * shift[i], shift, false);
    }
}

#else

ROUTINE void linearise(enum Part part, Row row, const Gaussian *x, UNUSED bool mean_only,
                       Linear *z) {
    const int m = size_of(part);
    if (INVARIANT && mean_only) {
        evaluate_mean(part, row, x->mean, z->mean);
        return;
    }
    SCRATCH double out[WIDTH * (1 + WIDTH + N)];
    evaluate(part, row, x->mean, out);
    load_row(m, out, z->mean);
    FOR(i, m) {
        load_row(m, out + m + i * m, z->noise[i]);
        load_row(N, out + m + m * m + i * N, z->slope[i]);
    }
}

#endif

INLINE void initial_moments(Row row, double *out) { initial(row, NULL, BRANCH(row), out); }
