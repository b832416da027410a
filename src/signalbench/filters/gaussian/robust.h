// The update for sensors whose noise has heavy tails, or whose readings are clipped.
//
// Readings are taken one at a time. Each leaves the Gaussian that has the exact mean and variance
// of its posterior (Masreliez 1975). So an outlier moves the state little, and the log density is
// that of the heavy tails.
//
// The noise is Student's t if the model says so. Otherwise it is the model's Gaussian, but for a
// share of outliers from a wide t. That share is learned as the rows come, for each side apart:
// clean readings then lose nothing, and echoes, which all err one way, do not drag the state along.
//
// A filter that is wrong and sure would take every reading for an outlier. So once a sensor has
// missed on one side for long, the state is blamed instead, and its variance doubles at each miss.
#pragma once

#include "effect.h"
#include "steps.h"

#define OUTLIER_SCALE 5  // in the sensor's standard deviations
#define OUTLIER_DEGREES 2
#define FIRST_SHARE 0.1
#define LEAST_SHARE 0.001
#define MEMORY 100        // readings on one side, over which the share is learned
#define BURST_MISS 3      // standard deviations
#define LONGEST_BURST 20  // misses that may still be the sensor's fault; mirrored in noise.py

// What is known of one sensor's outliers. It starts as zeros.
typedef struct {
    double share[2];  // below and above, less FIRST_SHARE
    double burst;     // its recent misses, with their sign
} Outliers;

// Below, a `side` of -1 or 1 says that the reading was clipped at its lower or upper limit.
//
// A t is a Gaussian whose precision has a factor exp(u), of a gamma distribution. The trapezoid
// rule in u converges geometrically. It goes from beyond the largest likely u to below the least.
RARE Effect student_effect(double innovation, double signal, double noise, double degrees,
                           double side) {
    const double a = degrees / 2, square = innovation * innovation, h = 1 / sqrt(a + 0.5);
    const double last_mode = (degrees + 1) / (degrees + square / noise), fall = exp(-h);
    double u = log(1 + 7 / sqrt(a) + 18 / a), factor = exp(u);
    double top = -INFINITY, total = 0, mean = 0, squares = 0, precision = 0, kept = 0;
    for (; factor > 1e-300; u -= h, factor *= fall) {
        const double own = noise / factor, inverse = 1 / (signal + own);
        const Effect e = side != 0 ? clipped_effect(innovation, signal, own, side)
                                   : (Effect){-square * inverse / 2, innovation * inverse, inverse,
                                              own * inverse};
        const double exponent = a * (u - factor + 1) + e.log_density;
        double weight = exp(-fabs(exponent - top));
        if (exponent > top) {
            total *= weight, squares *= weight, precision *= weight, kept *= weight;
            top = exponent, weight = 1;
        }
        if (side == 0) weight *= sqrt(inverse) / ROOT_TWO_PI;
        if (!(weight > 1e-10 * total) && factor < last_mode) break;
        if (!(weight > 0)) continue;
        const double gap = e.score - mean;
        total += weight, precision += weight * e.information, kept += weight * e.kept;
        mean += gap * weight / total, squares += weight * gap * (e.score - mean);
    }
    const double constant = a * (log(a) - 1) - lgamma(a) + log(h);
    return (Effect){constant + top + log(total), mean, (precision - squares) / total,
                    (kept + signal * squares) / total};
}

// The share passes smoothly from one side's to the other's. That change is odd in the innovation,
// and both densities are even, so their mixture still integrates to 1. Doubt about whether a
// reading is an outlier is not added to the variance: real ones last, and would soon be believed.
INLINE Effect contaminated_effect(double innovation, double signal, double noise, double side,
                                  Outliers *own) {
    const double variance = signal + noise, score = innovation / variance;
    const double above = 1 / (1 + exp(-8 * innovation / sqrt(variance)));
    const double sides[2] = {1 - above, above};
    const double learned = FIRST_SHARE + sides[0] * own->share[0] + sides[1] * own->share[1];
    const double share = LEAST_SHARE + (1 - 2 * LEAST_SHARE) * learned;
    const double wide = OUTLIER_SCALE * OUTLIER_SCALE * noise;
    const Effect t = student_effect(innovation, signal, wide, OUTLIER_DEGREES, side);
    const Effect g = side != 0 ? clipped_effect(innovation, signal, noise, side)
                               : (Effect){-(log(TWO_PI * variance) + innovation * score) / 2, score,
                                          1 / variance, noise / variance};
    const double usual = log(1 - share) + g.log_density;
    const double outlying = log(share) + t.log_density, odds = exp(-fabs(usual - outlying));
    const double is = (outlying > usual ? 1 : odds) / (1 + odds);
    const double is_not = (outlying > usual ? odds : 1) / (1 + odds);
    for (int k = 0; k < 2; k++)
        own->share[k] += sides[k] * (is - FIRST_SHARE - own->share[k]) / MEMORY;
    return (Effect){fmax(usual, outlying) + log1p(odds), is * t.score + is_not * g.score,
                    is * t.information + is_not * g.information, is * t.kept + is_not * g.kept};
}

// `degrees` is negative if the tails are to be learned.
RARE Effect effect_of(double innovation, double signal, double noise, double degrees, double side,
                      Outliers *own) {
    const double farthest = 1e100 * sqrt(noise), sign = copysign(1, innovation);
    if (fabs(innovation) > farthest) innovation = sign * farthest;
    Effect e = degrees < 0 ? contaminated_effect(innovation, signal, noise, side, own)
                           : student_effect(innovation, signal, noise, degrees, side);
    const bool far = innovation * innovation > BURST_MISS * BURST_MISS * (signal + noise);
    const bool miss = far && side != -sign;
    own->burst = miss ? own->burst + sign : trunc(own->burst / 2);
    if (miss && sign * own->burst > LONGEST_BURST && signal > 0 && e.kept < 2)
        e.kept = 2, e.information = -1 / signal;
    return e;
}

// Written from `Sensor.tails` in noise.py.
typedef struct {
    double degrees[M], variance_ratio[M], low[M], high[M];
} Tails;

// As `gaussian_update`, where z is the line before any clipping, and each sensor's noise in it is
// the square of its scale. A Gaussian sensor has 0 `degrees`.
ROUTINE double robust_update(Gaussian *x, Linear *z, const double *y, const Tails *tails,
                             Outliers *outliers) {
    SCRATCH Conditioning c;
    if (!PADDED) c = (Conditioning){0};
    double residual[STRIDE] = {0}, shift[STRIDE] = {0}, log_density = 0;
    leave_out_missing(y, z);
    const bool exact = decorrelate(M, &x->spread, z, &c);
    FOR(i, M) residual[i] = isnan(y[i]) ? 0 : wrap(OBSERVATION, i, y[i] - z->mean[i]);
    for (int i = 0; i < M; i++) {
        if (isnan(y[i])) continue;
        const double own = residual[i];
        if (c.correlated) add_scaled(i, M, residual, -own, c.noise.direction[i], false);
        double innovation = own - inner(0, N, c.slope[i], shift, false), noise = c.noise.weight[i];
        double signal = 0;
        EACH(j) {
            const double image = inner(j, N, x->spread.direction[j], c.slope[i], exact);
            signal += x->spread.weight[j] * image * image;
        }
        const double variance = signal + noise, square = innovation * innovation;
        const double side = clipped_side(y[i], tails->low[i], tails->high[i]);
        if (variance < 1e-300 || isnan(side)) {
            if (!(side * innovation < 0) && contradicts(innovation, y[i], z->mean[i]))
                log_density = -INFINITY;
            continue;
        }
        const double degrees = tails->degrees[i];
        const bool heavy = degrees != 0 && degrees < 1e7 && noise > 0;
        if (!heavy && side == 0) {
            log_density -= (log(TWO_PI * variance) + square / variance) / 2;
        } else {
            const Effect e = heavy ? effect_of(innovation, signal, noise, degrees, side, outliers + i)
                                   : clipped_effect(innovation, signal, noise, side);
            log_density += e.log_density;
            if (e.information == 0) continue;
            // The Gaussian reading that has the same effect.
            noise = e.kept / e.information, innovation = e.score / e.information;
        }
        absorb(&x->spread, c.slope[i], noise, 0, exact, c.gain[i]);
        add_scaled(0, N, shift, innovation, c.gain[i], false);
    }
    EACH(i) x->mean[i] = wrap(TRANSITION, i, x->mean[i] + shift[i]);
    return log_density;
}
