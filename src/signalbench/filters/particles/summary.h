/* The mean, variance and central 95% band of a weighted sample. */
#pragma once

#include "cloud.h"

#define TAIL 0.025
#define TAIL_START 1.45 /* standard deviations from the mean; the band usually ends beyond this */

typedef struct {
    long width; /* a whole number of vectors */
    const double *weight;
    double total;
    long typical;    /* a particle that was drawn by weight */
    double *scratch; /* (4, width); only bands need it */
} Sample;

/* Values with their weights. Whole vectors can be read: the rest is NaN, with weight zero. */
typedef struct {
    long count;
    double *value, *weight;
} Subset;

INLINE Subset padded(Subset s) {
    for (long i = s.count; i % DOUBLE_LANES; i++) s.value[i] = NAN, s.weight[i] = 0;
    return s;
}

/* The least value at or below which lies `mass`, by Hoare's selection, which destroys the set. */
static double quantile(Subset s, double mass, double pivot) {
    for (;;) {
        vdouble below = vsplat(0), equal = vsplat(0);
        for (long i = 0; i < s.count; i += DOUBLE_LANES) {
            const vdouble v = vload(s.value + i), w = vload(s.weight + i);
            below += where((vlong)(v < pivot), w), equal += where((vlong)(v == pivot), w);
        }
        const double under = vsum(below), through = under + vsum(equal);
        if (under < mass && mass <= through) return pivot;
        const double side = under < mass ? -1 : 1, bound = side * pivot;
        mass -= under < mass ? through : 0;
        long kept = 0;
        for (long i = 0; i < s.count; i++) {
            const double v = s.value[i];
            s.weight[kept] = s.weight[i], s.value[kept] = v;
            kept += side * v < bound;
        }
        if (!kept) return pivot; /* only rounding, or NaN, leaves mass over */
        if (kept == 1) return s.value[0];
        pivot = s.value[kept / 2], s.count = kept, s = padded(s);
    }
}

/* Write the ends of the band. One pass notes which particles lie in either tail, as bits of a
 * word for each lane, and the ends are then sought among those few. The upper tail is negated. */
static void find_band(const Sample *s, const double *value, double centre, double sd,
                      double *lower, double *upper) {
    const long width = s->width;
    const double reach = TAIL_START * sd, mass = TAIL * s->total;
    double *values = s->scratch, *weights = values + 2 * width;
    long counts[2] = {0};
    for (long first = 0; first < width; first += 64 * DOUBLE_LANES) {
        const long last = first + 64 * DOUBLE_LANES < width ? first + 64 * DOUBLE_LANES : width;
        vulong bits = {0};
        for (long i = last - DOUBLE_LANES; i >= first; i -= DOUBLE_LANES)
            bits += bits - (vulong)(vabs(vload(value + i) - centre) > reach);
        for (int lane = 0; lane < DOUBLE_LANES; lane++)
            for (uint64_t word = bits[lane]; word; word &= word - 1) {
                const long i = first + __builtin_ctzll(word) * DOUBLE_LANES + lane;
                const double v = value[i], w = s->weight[i];
                values[counts[0]] = v, weights[counts[0]] = w;
                values[width + counts[1]] = -v, weights[width + counts[1]] = w;
                counts[0] += v < centre, counts[1] += v > centre;
            }
    }
    for (int side = 0; side < 2; side++) {
        const double sign = side ? -1 : 1;
        Subset tail = padded((Subset){counts[side], values + side * width, weights + side * width});
        vdouble held = vsplat(0);
        for (long i = 0; i < tail.count; i += DOUBLE_LANES) held += vload(tail.weight + i);
        double *end = side ? upper : lower;
        /* A short tail calls for all the particles. So do equal weights: the 25th of 1,000 is then
         * a tie, which rounding breaks, and stored bands rest on this order of the sums. */
        if (vsum(held) >= mass && s->total != rint(s->total)) {
            *end = sign * quantile(tail, mass, sign * centre - 1.96 * sd);
        } else {
            for (long i = 0; i < width; i++)
                tail.value[i] = sign * value[i], tail.weight[i] = s->weight[i] * (1 / s->total);
            tail.count = width;
            *end = sign * quantile(tail, TAIL, sign * centre - 1.5 * sd);
        }
    }
}

/* The weighted mean of f(i), a vector of values. A particle of weight zero counts for nothing,
 * even if its value is not finite. */
#define WEIGHTED_MEAN(s, f)                                         \
    ({                                                              \
        vdouble sum = vsplat(0);                                    \
        for (long i = 0; i < (s)->width; i += DOUBLE_LANES) {       \
            const vdouble w = vload((s)->weight + i);               \
            sum += where((vlong)(w > 0), w * (f));                  \
        }                                                           \
        vsum(sum) / (s)->total;                                     \
    })

/* Write the mean and variance of a mixture, given those of its parts (NULL for no variance). One
 * pass is enough, since deviations from a typical particle keep their digits. */
INLINE void find_moments(const Sample *s, const double *means, const double *variances,
                         double *mean, double *variance) {
    const double origin = means[s->typical];
    vdouble sum = vsplat(0), squares = vsplat(0);
    for (long i = 0; i < s->width; i += DOUBLE_LANES) {
        const vdouble w = vload(s->weight + i), d = vload(means + i) - origin;
        const vlong counts = (vlong)(w > 0);
        sum += where(counts, w * d);
        squares += where(counts, w * (variances ? d * d + vload(variances + i) : d * d));
    }
    const double shift = vsum(sum) / s->total, spread = vsum(squares) / s->total - shift * shift;
    *mean = origin + shift, *variance = spread < 0 ? 0 : spread;
}

/* The mean direction of some angles, on the same turn as the typical one. */
static UNUSED double mean_direction(const Sample *s, const double *angles, double period) {
    const double origin = angles[s->typical], radians = 2 * M_PI / period;
    const double sine = WEIGHTED_MEAN(s, vsin((vload(angles + i) - origin) * radians));
    const double cosine = WEIGHTED_MEAN(s, vcos((vload(angles + i) - origin) * radians));
    return origin + atan2(sine, cosine) / radians;
}

/* Move each angle by whole turns, to within half a turn of `centre`. */
static UNUSED void unwrap(double *angles, long width, double centre, double period) {
    for (long i = 0; i < width; i++) angles[i] -= period * rint((angles[i] - centre) / period);
}

/* Summarise a mixture, given each part's mean and variance (NULL for none) and a draw from it
 * (NULL for no band). The mean, variance, lower and upper limit go to `out`, `stride` apart.
 * Angles, whose `period` is not 0, are unwrapped in place. */
INLINE void summarise(const Sample *s, double *means, const double *variances, double *draws,
                      double period, double *out, long stride) {
    if (period) {
        const double direction = mean_direction(s, means, period);
        unwrap(means, s->width, direction, period);
        if (draws) unwrap(draws, s->width, direction, period);
    }
    find_moments(s, means, variances, out, out + stride);
    if (draws) {
        const double sd = isfinite(out[stride]) ? sqrt(out[stride]) : 0;
        find_band(s, draws, out[0], sd, out + 2 * stride, out + 3 * stride);
    }
}
