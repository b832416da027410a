/* The mean, variance and central 95% band of a weighted sample. */
#pragma once

#include "lanes.h"

/* Scratch space. Each array has `width` entries, a whole number of vectors. */
typedef struct {
    long width;
    double *weight; /* sums to 1 */
    double *kept_value, *kept_weight;
} Sample;

/* The least value at or below which lies `mass`, of sign times the values. This is Hoare's
 * selection; a first pivot just above the answer leaves little after one pass. */
static double quantile(const Sample *s, const double *value, double sign, double mass,
                       double pivot) {
    const double *weight = s->weight;
    for (long count = s->width;;) {
        vdouble below = vsplat(0), equal = vsplat(0);
        for (long i = 0; i < count; i += DOUBLE_LANES) {
            vdouble v = sign * vload(value + i), w = vload(weight + i);
            below += (vdouble)((vlong)(v < pivot) & (vlong)w);
            equal += (vdouble)((vlong)(v == pivot) & (vlong)w);
        }
        const double under = vsum(below), through = under + vsum(equal);
        if (under < mass && mass <= through) return pivot;
        const double side = under < mass ? -1 : 1, bound = side * pivot;
        mass -= under < mass ? through : 0;
        double *kept_value = s->kept_value, *kept_weight = s->kept_weight;
        long kept = 0;
        for (long i = 0; i < count; i++) {
            const double v = sign * value[i];
            kept_weight[kept] = weight[i], kept_value[kept] = v;
            kept += side * v < bound;
        }
        if (!kept) return pivot; /* only rounding, or NaN, leaves mass over */
        pivot = kept_value[kept / 2];
        for (count = kept; count % DOUBLE_LANES; count++)
            kept_value[count] = NAN, kept_weight[count] = 0;
        value = kept_value, weight = kept_weight, sign = 1;
    }
}

/* A particle of weight zero counts for nothing, even if its value is not finite. */
INLINE vdouble weighted(const Sample *s, long i, vdouble value) {
    vdouble w = vload(s->weight + i);
    return (vdouble)((vlong)(w > 0) & (vlong)(w * value));
}

/* Summarise a mixture, given each part's mean and variance (NULL for none) and a draw from it.
 * The mean, variance, lower and upper limit go to `out`, `stride` apart. */
static void summarise(const Sample *s, const double *mean, const double *variance,
                      const double *draw, double *out, long stride) {
    vdouble sum = vsplat(0), squares = vsplat(0);
    for (long i = 0; i < s->width; i += DOUBLE_LANES) sum += weighted(s, i, vload(mean + i));
    const double centre = vsum(sum);
    for (long i = 0; i < s->width; i += DOUBLE_LANES) {
        vdouble d = vload(mean + i) - centre;
        squares += weighted(s, i, variance ? d * d + vload(variance + i) : d * d);
    }
    const double spread = vsum(squares), reach = isfinite(spread) ? 1.5 * sqrt(spread) : 0;
    out[0] = centre;
    out[stride] = spread;
    out[2 * stride] = quantile(s, draw, 1, 0.025, centre - reach);
    out[3 * stride] = -quantile(s, draw, -1, 0.025, -centre - reach);
}
