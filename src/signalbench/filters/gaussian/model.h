// The steps, on the model that kernel.py has printed. Besides its formulas, that says
//   MATRICES   whether it is given as numbers instead
//   INVARIANT  whether its slopes and noises depend on nothing but the parameters and row.dt
//   CURVED     whether the transition's mean is other than affine
//   ROBUST     whether any sensor has heavy tails or is clipped. Then `tails` writes their `Tails`.
#pragma once

#include "tuning.h"

#include "row.h"

#include "generated.h"

#if MATRICES
#include "matrices.h"
#else
#include "formulas.h"
#endif
#include "inflation.h"
#include "robust.h"

#define BURST_ALLOWED (ROBUST * LONGEST_BURST)  // for live.h

// The settings are the inflation, whether a start is given, and then its mean and covariance.
static inline int begin_at(Row row, const double *settings, Gaussian *x) {
    SCRATCH double own[N + N * N];
    if (!settings[1]) initial_moments(row, own);
    return load_gaussian(settings[1] ? settings + 2 : own, x) ? OK : NOT_FINITE;
}

#if ROBUST
INLINE Tails tails_at(Row row, const Gaussian *x) {
    double numbers[4 * M];
    Tails own;
    tails(row, x->mean, NULL, numbers);
    return memcpy(&own, numbers, sizeof own), own;
}
#endif

// Each reading's mean and, unless `mean_only`, its variance, through the sensor's line z.
INLINE void forecast(UNUSED Row row, Gaussian *x, Linear *z, bool mean_only, double *mean,
                     double *variance) {
    FOR(i, M) mean[i] = wrap(OBSERVATION, i, z->mean[i]);
    if (mean_only) return;
    double signal[STRIDE];
    signal_variances(&x->spread, z, signal);
#if ROBUST
    const Tails own = tails_at(row, x);
    FOR(i, M) {
        variance[i] = signal[i] + own.variance_ratio[i] * z->noise[i][i];
        clip_moments(own.low[i], own.high[i], mean + i, variance + i);
    }
#else
    FOR(i, M) variance[i] = signal[i] + z->noise[i][i];
#endif
}

// Condition x on y, through the sensor's line z. Returns the log density of y.
INLINE double update(UNUSED Row row, Gaussian *x, Linear *z, const double *y,
                     UNUSED Outliers *outliers) {
#if ROBUST
    const Tails own = tails_at(row, x);
    return robust_update(x, z, y, &own, outliers);
#else
    return gaussian_update(x, z, y);
#endif
}

// The mean, the variances and the covariance. A live filter leaves that as a packed factor, since
// multiplying it out can cost more than a step.
INLINE void describe_gaussian(Gaussian *x, double *out) {
    double variances[STRIDE];
    variances_of(&x->spread, variances);
    EACH(i) out[i] = x->mean[i], out[N + i] = variances[i];
#ifdef FILTERING
    covariance_of(&x->spread, out + 2 * N);
#else
    pack(&x->spread, out + 2 * N);
#endif
}
