// What a reading that is not Gaussian does to a Gaussian signal, and the case of a clipped one.
#pragma once

#include <math.h>

#define ROOT_TWO_PI 2.5066282746310002
#define SURE 8  // standard deviations past a limit, where a clipped reading says nothing new

// For a signal of variance s, in terms of the log density's derivatives in the signal's mean: that
// mean moves by s * score, and s falls by s * s * information.
typedef struct {
    double log_density, score, information;
    double kept;  // 1 - s * information, without the subtraction
} Effect;

// -1 if y lies at the lower limit, 1 if at the upper, 0 between them, and NaN beyond.
static inline double clipped_side(double y, double low, double high) {
    const double rounding = 1e-12 * fabs(y);
    if (y < low - rounding || y > high + rounding) return NAN;
    return (y >= high - rounding) - (y <= low + rounding);
}

// Of learning only that signal plus Gaussian noise is past a limit, which lies `innovation` from
// its mean. Far out, the normal tail comes from Laplace's continued fraction.
static inline Effect clipped_effect(double innovation, double signal, double noise, double side) {
    const double variance = signal + noise, z = side * innovation / sqrt(variance);
    double hazard, left, log_tail;  // of a standard normal past z; `left` is its variance
    if (z < -SURE) return (Effect){0, 0, 0, 1};
    if (z < 5) {
        const double tail = erfc(z / sqrt(2)) / 2;
        hazard = exp(-z * z / 2) / (ROOT_TWO_PI * tail);
        left = 1 - hazard * (hazard - z), log_tail = log(tail);
    } else {
        double inner = z;
        for (int k = 40; k > 2; k--) inner = z + k / inner;
        const double outer = z + 2 / inner;
        hazard = z + 1 / outer, left = (2 / inner - 1 / outer) / outer;
        log_tail = -z * z / 2 - log(ROOT_TWO_PI * hazard);
    }
    return (Effect){log_tail, side * hazard / sqrt(variance), (1 - left) / variance,
                    (noise + signal * left) / variance};
}

// Turn a Gaussian's mean and variance into those of its value after clipping.
static inline void clip_moments(double low, double high, double *mean, double *variance) {
    const double deviation = sqrt(*variance), centre = fmin(fmax(*mean, low), high);
    const double offset = (*mean - centre) / deviation;
    if ((isinf(low) && isinf(high)) || !isfinite(offset)) {
        if (deviation == 0) *mean = centre;
        return;
    }
    // About `centre`, so that nothing cancels far past a limit.
    const double a = (low - *mean) / deviation, b = (high - *mean) / deviation;
    const double below = erfc(-a / sqrt(2)) / 2, above = erfc(b / sqrt(2)) / 2;
    const double within = a > 0 ? erfc(a / sqrt(2)) / 2 - above : erfc(-b / sqrt(2)) / 2 - below;
    double first = offset * within, second = (1 + offset * offset) * within;
    for (int side = -1; side <= 1; side += 2) {
        const double z = side < 0 ? a : b, tail = side < 0 ? below : above;
        if (isinf(z)) continue;
        const double density = side * exp(-z * z / 2) / ROOT_TWO_PI;
        first += (z + offset) * tail - density;
        second += (z + offset) * (z + offset) * tail - (z + 2 * offset) * density;
    }
    *mean = centre + deviation * first, *variance *= fmax(second - first * first, 1e-10);
}
