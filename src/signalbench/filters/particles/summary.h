/* The mean, variance and central 95% band of a weighted sample. */
#pragma once

#include "cloud.h"

#define TAIL 0.025
#define FIRST_STEP 0.2 /* standard deviations, from a guess at the end of a band */
#define NARROW 0.02    /* the share of the weight within a bracket that is narrow enough */
#define FEW 48         /* values that are quicker to rank than to partition */
#define COUNT_SD 12    /* whole numbers with less spread have too many ties for a bracket */

typedef struct {
    long width; /* a whole number of vectors */
    const double *weight;
    double total;
    long typical;    /* a particle that was drawn by weight */
    double *scratch; /* (2, width); only bands need it */
    double tail;     /* the share of the weight beyond each end of a band */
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

/* The weight of the values that, times `sign`, are below `pivot`; and `through` it. */
static double weight_below(Subset s, double sign, double pivot, double *through) {
    vdouble below = vsplat(0), equal = vsplat(0);
    for (long i = 0; i < s.count; i += DOUBLE_LANES) {
        const vdouble v = sign * vload(s.value + i), w = vload(s.weight + i);
        below += vonly((vlong)(v < pivot), w), equal += vonly((vlong)(v == pivot), w);
    }
    *through = vsum(below) + vsum(equal);
    return vsum(below);
}

/* The least value at or below which lies `mass`, by comparing every pair. There is no branch. */
static double quantile_of_few(Subset s, double mass) {
    vdouble highest = vsplat(-INFINITY); /* of those with less than `mass` below them */
    for (long i = 0; i < s.count; i += DOUBLE_LANES) {
        const vdouble v = vload(s.value + i);
        vdouble even = vsplat(0), odd = vsplat(0); /* two sums, which need not wait for each other */
        for (long j = 0; j < s.count; j += 2) {
            even += vonly((vlong)(s.value[j] < v), vsplat(s.weight[j]));
            odd += vonly((vlong)(s.value[j + 1] < v), vsplat(s.weight[j + 1]));
        }
        highest = vselect((vlong)(even + odd < mass), vmax(v, highest), highest);
    }
    return vlargest(highest);
}

/* The same for any number of values, by Hoare's selection, which destroys the set. */
static double quantile(Subset s, double mass, double pivot) {
    for (;;) {
        double through;
        const double under = weight_below(s, 1, pivot, &through);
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

/* The weight of the particles whose value, times `sign`, is below `pivot`. */
INLINE double tail_weight(const Sample *s, const double *value, double sign, double pivot) {
    vdouble sums[2] = {{0}};
    for (long i = 0; i < s->width; i += 2 * DOUBLE_LANES)
        for (int k = 0; k < 2; k++) {
            const vdouble v = vload(value + i + k * DOUBLE_LANES);
            const vlong below = sign > 0 ? (vlong)(v < pivot) : (vlong)(v > -pivot);
            sums[k] += vonly(below, vload(s->weight + i + k * DOUBLE_LANES));
        }
    return vsum(sums[0] + sums[1]);
}

/* Gather the particles whose value, times `sign`, is from `low` to below `high`. A pass on vectors
 * notes them as the bits of a word for each lane. */
INLINE Subset gather_between(const Sample *s, const double *value, double sign, double low,
                             double high) {
    const long width = s->width;
    Subset found = {0, s->scratch, s->scratch + width};
    const double from = sign > 0 ? low : nextafter(-high, INFINITY);
    const double through = sign > 0 ? nextafter(high, -INFINITY) : -low;
    for (long first = 0; first < width; first += 64 * DOUBLE_LANES) {
        const long last = first + 64 * DOUBLE_LANES < width ? first + 64 * DOUBLE_LANES : width;
        vulong bits = {0};
#pragma GCC unroll 2
        for (long i = last - DOUBLE_LANES; i >= first; i -= DOUBLE_LANES) {
            const vdouble v = vload(value + i);
            bits += bits - (vulong)((v >= from) & (v <= through)); /* a mask is minus one */
        }
        /* One loop for all lanes, since the end of each loop is a branch that is hard to predict. */
        uint64_t words[DOUBLE_LANES];
        unsigned lanes = 0;
        for (int lane = 0; lane < DOUBLE_LANES; lane++)
            words[lane] = bits[lane], lanes |= (unsigned)(bits[lane] != 0) << lane;
        for (; lanes; found.count++) {
            const int lane = __builtin_ctz(lanes);
            const long i = first + __builtin_ctzll(words[lane]) * DOUBLE_LANES + lane;
            found.value[found.count] = sign * value[i], found.weight[found.count] = s->weight[i];
            words[lane] &= words[lane] - 1;
            lanes ^= (unsigned)!words[lane] << lane;
        }
    }
    return padded(found);
}

/* Count up or down from `whole` to the value, times `sign`, at which the weight reaches `mass`.
 * NaN if it is not a whole number nearby. */
static double whole_quantile(const Sample *s, const double *value, double sign, double mass,
                             double whole) {
    const Subset all = {s->width, (double *)value, (double *)s->weight};
    for (int tries = 0; tries < 8; tries++) {
        double through;
        if (weight_below(all, sign, whole, &through) >= mass) whole--;
        else if (through < mass) whole++;
        else return sign * (sign * whole + 0.); /* so that no band ends at minus zero */
    }
    return NAN;
}

/* The lower end of the band of `sign` times the values, which have that `mean` and `sd`. Cheap
 * passes bracket it, from `guess` standard deviations off the mean, until few particles are left. */
static double band_end(const Sample *s, const double *value, double sign, double mean, double sd,
                       double guess) {
    const double mass = s->tail * s->total;
    /* With equal weights the 25th of 1,000 is a tie, which rounding breaks. Stored bands rest on
     * how this search of all the particles breaks it. */
    if (fabs(mass - rint(mass)) < 1e-9) {
        const Subset all = {s->width, s->scratch, s->scratch + s->width};
        for (long i = 0; i < s->width; i++)
            all.value[i] = sign * value[i], all.weight[i] = s->weight[i] * (1 / s->total);
        return quantile(all, s->tail, mean - 1.5 * sd);
    }
    double pivot = mean + guess * sd, step = FIRST_STEP * sd;
    if (sd < COUNT_SD && value[s->typical] == rint(value[s->typical])) {
        const double end = whole_quantile(s, value, sign, mass, rint(pivot));
        if (end == end) return end;
    }
    double low = -INFINITY, high = INFINITY, under = 0, through = s->total;
    for (int passes = 0; passes < 10 && through - under > NARROW * s->total; passes++, step *= 3) {
        const double below =
            sign > 0 ? tail_weight(s, value, 1, pivot) : tail_weight(s, value, -1, pivot);
        if (below < mass) low = pivot, under = below;
        else high = pivot, through = below;
        pivot = high == INFINITY ? low + step : low == -INFINITY ? high - step : (low + high) / 2;
    }
    const Subset near = gather_between(s, value, sign, low, high);
    if (!near.count) return pivot; /* the values are not finite */
    if (near.count <= FEW) return quantile_of_few(near, mass - under);
    return quantile(near, mass - under, pivot);
}

/* The weighted mean of f(i), a vector of values. A particle of weight zero counts for nothing,
 * even if its value is not finite. */
#define WEIGHTED_MEAN(s, f)                                         \
    ({                                                              \
        vdouble sum = vsplat(0);                                    \
        for (long i = 0; i < (s)->width; i += DOUBLE_LANES) {       \
            const vdouble w = vload((s)->weight + i);               \
            sum += vonly((vlong)(w > 0), w * (f));                  \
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
        sum += vonly(counts, w * d);
        squares += vonly(counts, w * (variances ? d * d + vload(variances + i) : d * d));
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
 * Angles, whose `period` is not 0, are unwrapped in place. `guesses` holds where the band's ends
 * have lately been, in standard deviations outwards from Gaussian ones; it changes only the speed. */
INLINE void summarise(const Sample *s, double *means, const double *variances, double *draws,
                      double period, double *guesses, double *out, long stride) {
    if (period) {
        const double direction = mean_direction(s, means, period);
        unwrap(means, s->width, direction, period);
        if (draws) unwrap(draws, s->width, direction, period);
    }
    find_moments(s, means, variances, out, out + stride);
    const double sd = isfinite(out[stride]) ? sqrt(out[stride]) : 0;
    for (int side = 0; draws && side < 2; side++) {
        const double sign = side ? -1 : 1, guess = -1.96 - guesses[side];
        const double end = band_end(s, draws, sign, sign * out[0], sd, guess);
        const double miss = guess - (end - sign * out[0]) / sd;
        if (fabs(miss) < 4) guesses[side] += miss / 8;
        out[(2 + side) * stride] = sign * end;
    }
}
