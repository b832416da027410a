/* The mean and variance of a weighted sample. A particle of weight zero counts for nothing, even if
 * its value is not finite. */
#pragma once

#include "cloud.h"

typedef struct {
    int64_t width; /* a whole number of vectors */
    const double *weight;
    double total;
    int64_t typical; /* a particle that was drawn by weight */
} Sample;

/* The weight of the vector of particles at i, times a value for each. */
INLINE vdouble weighted(const Sample *s, int64_t i, vdouble value) {
    const vdouble w = vload(s->weight + i);
    return vonly(MASK(w > 0), w * value);
}

/* The mean direction of some angles, on the same turn as the typical one. */
static UNUSED double mean_direction(const Sample *s, const double *angles, double period) {
    const double origin = angles[s->typical], radians = 2 * M_PI / period;
    vdouble sine = vsplat(0), cosine = vsplat(0);
    for (int64_t i = 0; i < s->width; i += DOUBLE_LANES) {
        const vdouble angle = (vload(angles + i) - origin) * radians;
        sine += weighted(s, i, vsin(angle)), cosine += weighted(s, i, vcos(angle));
    }
    return origin + atan2(vsum(sine), vsum(cosine)) / radians;
}

/* Move each angle by whole turns, to within half a turn of `centre`. */
static UNUSED void unwrap(double *angles, int64_t width, double centre, double period) {
    for (int64_t i = 0; i < width; i++) angles[i] -= period * rint((angles[i] - centre) / period);
}

/* The moments of a mixture, given those of its parts (NULL for no variances). Angles, whose `period`
 * is not 0, are unwrapped in place. One pass is enough, since deviations from a typical particle
 * keep their digits. */
INLINE void find_moments(const Sample *s, double *means, const double *variances, double period,
                         double *mean, double *variance) {
    if (period) unwrap(means, s->width, mean_direction(s, means, period), period);
    const double origin = means[s->typical];
    vdouble sum = vsplat(0), squares = vsplat(0);
    for (int64_t i = 0; i < s->width; i += DOUBLE_LANES) {
        const vdouble d = vload(means + i) - origin;
        sum += weighted(s, i, d);
        squares += weighted(s, i, variances ? d * d + vload(variances + i) : d * d);
    }
    const double shift = vsum(sum) / s->total, spread = vsum(squares) / s->total - shift * shift;
    *mean = origin + shift, *variance = spread < 0 ? 0 : spread;
}
