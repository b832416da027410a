/* Quantiles of a weighted sample, at many levels in one pass.
 *
 * The particles are sorted into narrow buckets. Where a level's bucket is light, any particle in it
 * will do. Otherwise, and for the ends of the 95% band, Hoare's selection finds the very one. */
#pragma once

#include "summary.h"

#define TAIL 0.025
#define MOST_LEVELS 32
#define MOST_BUCKETS 2048
#define TALLIES 4
#define FEW_MEMBERS 32
#define LIGHT 10  /* at most this many times the weight of an average bucket */
#define COVERED 5 /* standard deviations on either side; the outermost buckets take the rest */

/* Mirrors `Summary` in summary.py: where to write what is found of each row and component. */
typedef struct {
    int64_t count; /* of the levels, which rise; there may be none */
    const double *levels;
    double *mean, *variance, *quantiles;
} Summary;

/* Values with their weights. Whole vectors can be read: the rest is NaN, with weight zero. */
typedef struct {
    int64_t count;
    double *value, *weight;
} Subset;

INLINE Subset padded(Subset s) {
    for (int64_t i = s.count; i % DOUBLE_LANES; i++) s.value[i] = NAN, s.weight[i] = 0;
    return s;
}

/* The least value at or below which lies `mass`. It destroys the set. */
static double select_value(Subset s, double mass, double pivot) {
    for (;;) {
        vdouble below = vsplat(0), equal = vsplat(0);
        for (int64_t i = 0; i < s.count; i += DOUBLE_LANES) {
            const vdouble v = vload(s.value + i), w = vload(s.weight + i);
            below += vonly(MASK(v < pivot), w), equal += vonly(MASK(v == pivot), w);
        }
        const double under = vsum(below), through = under + vsum(equal);
        if (under < mass && mass <= through) return pivot;
        const double side = under < mass ? -1 : 1, bound = side * pivot;
        mass -= under < mass ? through : 0;
        int64_t kept = 0;
        for (int64_t i = 0; i < s.count; i++) {
            const double v = s.value[i];
            s.weight[kept] = s.weight[i], s.value[kept] = v;
            kept += side * v < bound;
        }
        if (!kept) return pivot; /* only rounding, or NaN, leaves mass over */
        if (kept == 1) return s.value[0];
        pivot = s.value[kept / 2], s.count = kept, s = padded(s);
    }
}

/* With equal weights the 25th of 1,000 is a tie, which rounding breaks. Stored bands rest on how
 * this search of all the particles breaks it. */
static double tied_band_end(const Sample *s, const double *value, double sign, double pivot,
                            Subset all) {
    for (int64_t i = 0; i < s->width; i++)
        all.value[i] = sign * value[i], all.weight[i] = s->weight[i] * (1 / s->total);
    return sign * select_value(all, TAIL, pivot);
}

/* One more bucket than the `count` takes the particles that have no weight or no value. */
typedef struct {
    int32_t count, *previous;       /* for each particle, the one before it in its bucket, or -1 */
    int32_t last[MOST_BUCKETS + 1]; /* the last particle in each bucket, or -1 */
    double through[TALLIES * (MOST_BUCKETS + 8)]; /* the weight in each bucket and those below it */
} Buckets;

/* Counts fall in so few buckets that each sum would wait for the last. So particles take turns among
 * some `tallies`. */
INLINE void fill_buckets(Buckets *b, const Sample *s, const double *value, double mean, double scale,
                         int tallies) {
    const double top = b->count - 1, middle = b->count / 2, *weight = s->weight;
    const int64_t width = s->width & -16; /* tells the compiler that it is padded */
    const int32_t spare = b->count, size = b->count + 8;
    int32_t *restrict of = b->previous; /* at first, each particle's bucket */
    for (int64_t i = 0; i < width; i++) {
        const double place = (value[i] - mean) * scale + middle, above = place > 0 ? place : 0;
        const int32_t inside = (int32_t)(above < top ? above : top);
        of[i] = ((weight[i] > 0) & (place == place)) ? inside : spare;
    }
    memset(b->through, 0, tallies * size * sizeof *b->through);
    memset(b->last, -1, (b->count + 1) * sizeof *b->last);
    for (int64_t first = 0; first < width; first += 16) UNROLLED for (int k = 0; k < 16; k++) {
        const int64_t i = first + k, at = of[i];
        b->through[k % tallies * size + at] += weight[i];
        of[i] = b->last[at], b->last[at] = (int32_t)i;
    }
    for (int k = 1; k < tallies; k++)
        for (int32_t i = 0; i < b->count; i++) b->through[i] += b->through[k * size + i];
    vdouble before = vsplat(0);
    for (int32_t i = 0; i < b->count; i += DOUBLE_LANES) {
        const vdouble running = vrunning_sum(vload(b->through + i));
        vstore(b->through + i, before + running), before += vlast(running);
    }
}

/* For each of some masses, the first bucket through which it lies: which sixteenth of them it is in,
 * and then by bisection. There is no branch. Both arrays have room for MOST_LEVELS. */
INLINE void find_buckets(const Buckets *b, int64_t count, const double *mass, int32_t *at) {
    const int32_t span = b->count / 16;
    for (int64_t k = 0; k < count; k += DOUBLE_LANES) {
        vlong passed = {0};
        UNROLLED for (int part = 1; part < 16; part++)
            passed -= MASK(b->through[part * span - 1] < vload(mass + k));
        const vindex first = __builtin_convertvector(passed, vindex) * span;
        memcpy(at + k, &first, sizeof first);
    }
    for (int32_t half = span / 2; half; half /= 2)
        for (int64_t k = 0; k < count; k++) at[k] += half & -(b->through[at[k] + half - 1] < mass[k]);
}

/* `select_value` among one bucket's particles. A few are ranked against each other, with no branch. */
static double select_in(const Buckets *b, int32_t at, const Sample *s, const double *value, double mass,
                        Subset own) {
    own.count = 0;
    for (int32_t i = b->last[at]; i >= 0; i = b->previous[i])
        own.value[own.count] = value[i], own.weight[own.count++] = s->weight[i];
    if (!own.count) return NAN;
    if (padded(own).count > FEW_MEMBERS) return select_value(own, mass, own.value[0]);
    vdouble least = vsplat(INFINITY);
    for (int64_t i = 0; i < own.count; i += DOUBLE_LANES) {
        const vdouble v = vload(own.value + i);
        vdouble through = vsplat(0);
        for (int64_t k = 0; k < own.count; k++) through += vonly(MASK(own.value[k] <= v), vsplat(own.weight[k]));
        least = vselect(MASK(through >= mass) & MASK(v < least), v, least);
    }
    const double found = -vlargest(-least);
    return found < INFINITY ? found : select_value(own, mass, own.value[0]);
}

static int all_whole(const Sample *s, const double *value) {
    if (value[s->typical] != rint(value[s->typical])) return 0;
    int64_t broken = 0;
    for (int64_t i = 0; i < s->width; i++) broken += value[i] != rint(value[i]) && s->weight[i] > 0;
    return !broken;
}

/* `mean` and `sd` place the buckets, and `scratch` is (3, width). The upper levels are counted from
 * the top, so that both tails treat a tie alike. */
static void find_quantiles(const Sample *s, const double *value, double mean, double sd,
                           const Summary *wanted, int as_stored, double *scratch, double *out) {
    const Subset room = {s->width, scratch, scratch + s->width};
    const double pivots[2] = {mean - 1.5 * sd, -mean - 1.5 * sd}, tail = TAIL * s->total;
    if (!isfinite(mean)) mean = value[s->typical];
    if (!sd) sd = fabs(value[0] - value[s->width / 2]); /* no variance is known */
    Buckets b;
    for (b.count = 16; b.count < MOST_BUCKETS && 4 * b.count < s->width;) b.count *= 2;
    b.previous = (int32_t *)(scratch + 2 * s->width);
    const double scale = b.count / (2 * COVERED * (sd > 0 ? sd : 1));
    const int alike = scale > 1 && all_whole(s, value); /* within each inner bucket */
    if (alike) fill_buckets(&b, s, value, mean, scale, TALLIES);
    else fill_buckets(&b, s, value, mean, scale, 1);
    const double total = b.through[b.count - 1];
    double masses[MOST_LEVELS] = {0};
    int32_t places[MOST_LEVELS];
    for (int64_t k = 0; k < wanted->count; k++)
        masses[k] = (wanted->levels[k] + (wanted->levels[k] > 0.5 ? 1e-12 : -1e-12)) * total;
    find_buckets(&b, wanted->count, masses, places);
    for (int64_t k = 0; k < wanted->count; k++) {
        const double level = wanted->levels[k], sign = level > 0.5 ? -1 : 1;
        const int32_t at = places[k];
        const double below = at ? b.through[at - 1] : 0;
        const int ends_band = level == TAIL || level == 1 - TAIL;
        const int light = !ends_band && (b.through[at] - below) * b.count < LIGHT * total;
        if (!(total > 0)) {
            out[k] = NAN;
        } else if (ends_band && as_stored && fabs(tail - rint(tail)) < 1e-9) {
            out[k] = tied_band_end(s, value, sign, pivots[sign < 0], room);
        } else if (at && at < b.count - 1 && (alike || light) && b.through[at] - below > 1e-14 * total) {
            out[k] = value[b.last[at]] + 0.; /* so that no band ends at minus zero */
        } else {
            out[k] = select_in(&b, at, s, value, masses[k] - below, room) + 0.;
        }
    }
    /* Two levels that share a bucket may have been found out of order. The band's ends are exact. */
    for (int64_t k = 1; k < wanted->count; k++)
        if (out[k] < out[k - 1] && wanted->levels[k] != TAIL && wanted->levels[k] != 1 - TAIL)
            out[k] = out[k - 1];
    for (int64_t k = wanted->count - 1; k > 0; k--)
        if (out[k - 1] > out[k]) out[k - 1] = out[k];
}

/* Write a mixture's summary at place `at`, given each part's mean and variance (NULL for none) and a
 * draw from it. Angles are unwrapped in place. */
INLINE void summarise(const Sample *s, double *means, const double *variances, double *draws,
                      double period, int as_stored, double *scratch, const Summary *out, int64_t at) {
    find_moments(s, means, variances, period, out->mean + at, out->variance + at);
    if (!out->count) return;
    if (period && draws != means) unwrap(draws, s->width, mean_direction(s, means, period), period);
    const double sd = isfinite(out->variance[at]) ? sqrt(out->variance[at]) : 0;
    find_quantiles(s, draws, out->mean[at], sd, out, as_stored, scratch, out->quantiles + at * out->count);
}
