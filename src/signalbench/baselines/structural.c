// The Kalman filter of one series whose sensor's row changes with its inputs; see structural.py.
// "generated.h" defines STATES, to which a model is padded so that a few builds serve them all.
#include "../filters/gaussian/tuning.h"

#include "generated.h"

#define OBSERVED 1
#define STATE_PERIODS 0
#define OBSERVED_PERIODS 0

#include "../filters/gaussian/steps.h"

// The lines are given as matrices.
ROUTINE void linearise(UNUSED enum Part part, UNUSED Row row, UNUSED const Gaussian *x,
                       UNUSED bool mean_only, UNUSED Linear *z) {}

// `variances` are the noise's and then each state's shock's. `state` is the belief about the next
// row, as its mean, weights and directions. Each row gets its innovation with that one's variance,
// and unless `moments` is null, the mean and the covariance of the state in the row after it.
void filter(int64_t steps, const double *transition, const double *variances, const double *design,
            const double *y, double *state, double *innovations, double *moments) {
    SCRATCH Gaussian x;
    SCRATCH Linear move, sensor;
    load_row(N, state, x.mean);
    load_row(N, state + N, x.spread.weight);
    EACH(i) {
        load_row(N, state + (2 + i) * N, x.spread.direction[i]);
        load_row(N, transition + i * N, move.slope[i]);
        clear_row(N, move.noise[i]);
        move.noise[i][i] = variances[1 + i];
    }
    for (int64_t t = 0; t < steps; t++) {
        double signal[STRIDE];
        load_row(N, design + t * N, sensor.slope[0]);
        load_row(M, variances, sensor.noise[0]);
        sensor.mean[0] = inner(0, N, sensor.slope[0], x.mean, false);
        signal_variances(&x.spread, &sensor, signal);
        innovations[2 * t] = y[t] - sensor.mean[0];
        innovations[2 * t + 1] = signal[0] + variances[0];
        if (!is_blank(y + t)) gaussian_update(&x, &sensor, y + t);
        EACH(i) move.mean[i] = inner(0, N, move.slope[i], x.mean, false);
        predict(&x, &move, 1, false);
        if (!moments) continue;
        EACH(i) moments[t * (1 + N) * N + i] = x.mean[i];
        covariance_of(&x.spread, moments + (t * (1 + N) + 1) * N);
    }
    EACH(i) {
        state[i] = x.mean[i], state[N + i] = x.spread.weight[i];
        EACH(j) state[(2 + i) * N + j] = x.spread.direction[i][j];
    }
}
