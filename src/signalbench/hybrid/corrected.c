// The Kalman recursions on the tangent of a model with learned corrections; see model.py.
#include "../filters/gaussian/tuning.h"

#include "row.h"

#include "generated.h"

#include "../filters/gaussian/recursions.h"

#define FARTHEST_FEATURE 5.0
#define DRAWS 8
#define ASTRAY 1e12  // a squared distance from the training rows, in their variances

// What follows the model's own parameters in `row.p`. gaussian.py writes it.
typedef struct {
    double restarted;  // the first row at which a part had no usable value, or 0; set here
    double features, units[2], has_first;
    double numbers[];
} Block;

typedef struct {
    int features, units, width;
    const double *sources, *angular, *centre, *gain;
    const double *hidden, *weights, *draws, *scale, *noise, *noise_slopes, *usual, *first;
} Correction;

INLINE Block *block_of(Row row) { return (Block *)(row.p + PARAMETERS); }

INLINE const double *take(const double **next, int count) { return (*next += count) - count; }

INLINE Correction correction_of(enum Part part, Row row) {
    const Block *block = block_of(row);
    const double *next = block->numbers;
    const int features = block->features;
    Correction c = {.features = features}, wanted = c;
    c.sources = take(&next, features), c.angular = take(&next, features);
    c.centre = take(&next, features), c.gain = take(&next, features);
    for (enum Part each = TRANSITION; each <= OBSERVATION; each++) {
        const int m = size_of(each);
        c.units = block->units[each], c.width = 1 + features + c.units;
        c.hidden = take(&next, (1 + features) * c.units), c.weights = take(&next, m * c.width);
        c.draws = take(&next, m * DRAWS * c.width);
        c.scale = take(&next, m), c.noise = take(&next, m * m);
        c.noise_slopes = take(&next, m * features), c.usual = take(&next, m + m * m);
        if (each == part) wanted = c;
    }
    wanted.first = block->has_first ? next : NULL;
    return wanted;
}

// The count of units is a whole number of vectors.
INLINE double sum_of_products(int units, const double *a, const double *b) {
    vdouble sums = {0};
    for (int u = 0; u < units; u += DOUBLE_LANES) sums += vload(a + u) * vload(b + u);
    return vsum(sums);
}

// What the weights' uncertainty adds to one mean's variance. The draws' sums run side by side.
INLINE double variance_of_draws(const Correction *c, const double *draws, const double *basis) {
#define EACH_DRAW _Pragma("GCC unroll 8") for (int d = 0; d < DRAWS; d++)
    vdouble sums[DRAWS] = {0};
    for (int u = 1 + c->features; u < c->width; u += DOUBLE_LANES)
        EACH_DRAW sums[d] += vload(draws + d * c->width + u) * vload(basis + u);
    double errors[DRAWS], variance = 0;
    EACH_DRAW errors[d] = vsum(sums[d]);
    for (int k = 0; k <= c->features; k++) EACH_DRAW errors[d] += draws[d * c->width + k] * basis[k];
    EACH_DRAW variance += errors[d] * errors[d] / DRAWS;
    return variance;
}

// Correct the m means, the covariance and the Jacobian in `out`, and write the basis at x.
AUTO_VECTORISED void add_correction(const Correction *c, int m, Row row, const double *x,
                                    double *out, double *basis) {
    const int features = c->features, units = c->units;
    double *z = basis + 1, *activations = z + features, *noise = out + m, *slope = noise + m * m;
    double rates[features + 1], steepness[units + 1], weighted[units + 1], spread[WIDTH];
    basis[0] = 1;
    for (int k = 0; k < features; k++) {
        const int source = c->sources[k];
        z[k] = ((source < N ? x[source] : row.u[source - N]) - c->centre[k]) * c->gain[k];
        rates[k] = c->gain[k];
        if (c->angular[k]) rates[k] *= cos(z[k]), z[k] = sin(z[k]);
    }
    for (int u = 0; u < units; u += DOUBLE_LANES) {
        vdouble sum = {0};
        for (int k = 0; k <= features; k++) sum += basis[k] * vload(c->hidden + k * units + u);
        const vdouble inverse = 1 / vsqrt(1 + sum * sum);
        vstore(activations + u, sum * inverse), vstore(steepness + u, inverse * inverse * inverse);
    }
    for (int i = 0; i < m; i++) {
        const double *affine = c->weights + i * c->width, *weights = affine + 1 + features;
        for (int u = 0; u < units; u += DOUBLE_LANES)
            vstore(weighted + u, vload(weights + u) * vload(steepness + u));
        double shift = affine[0] + sum_of_products(units, weights, activations), exponent = 0;
        for (int k = 0; k < features; k++) {
            shift += affine[1 + k] * z[k];
            const double growth = c->noise_slopes[i * features + k];
            if (growth) exponent += growth * fmax(-FARTHEST_FEATURE, fmin(z[k], FARTHEST_FEATURE));
            if (c->sources[k] >= N) continue;
            const double curved = sum_of_products(units, weighted, c->hidden + (1 + k) * units);
            slope[i * N + (int)c->sources[k]] += (affine[1 + k] + curved) * rates[k];
        }
        out[i] += shift, spread[i] = exponent ? exp(exponent) : 1;
    }
    for (int i = 0; i < m; i++)
        for (int k = 0; k < m; k++) {
            const double scale = c->scale[i] * c->scale[k];
            noise[i * m + k] = (scale ? scale * noise[i * m + k] : 0) +
                               spread[i] * spread[k] * c->noise[i * m + k];
        }
    for (int i = 0; i < m; i++)
        noise[i * (m + 1)] += variance_of_draws(c, c->draws + i * DRAWS * c->width, basis);
    for (double *variance = noise; variance < slope; variance += m + 1)
        if (*variance > 0 && *variance < 1e-200) *variance = 1e-200;  // or its inverse overflows
}

// Whether `out` is finite, and neither it nor the spread of x is astray.
INLINE bool usable(const Correction *c, enum Part part, const Gaussian *x, const double *out) {
    const int m = size_of(part);
    double zero = 0;
    for (int i = 0; i < m * (1 + m + N); i++) zero += 0 * out[i];
    for (int i = 0; i < m; i++) {
        const double distance = out[i] - c->usual[i], variance = c->usual[m + i * m + i];
        const double spread = part == TRANSITION ? x->spread.weight[i] : 0;
        if (out[m + i * m + i] < 0) return false;
        if (variance && (distance * distance > ASTRAY * variance || spread > ASTRAY * ASTRAY * variance))
            return false;
    }
    return zero == 0;
}

// Write the mean, the covariance and the Jacobian, and the basis that the weights multiply.
static __attribute__((noinline)) void evaluate(enum Part part, Row row, const Gaussian *x,
                                               double *out, double *basis) {
    const Correction c = correction_of(part, row);
    const int m = size_of(part);
    const double *fixed = part == TRANSITION && row.index == 1 ? c.first : NULL;
    if (!fixed) {
        if (part == TRANSITION) transition(row, x->mean, NULL, out);
        else observation(row, x->mean, NULL, out);
        add_correction(&c, m, row, x->mean, out, basis);
        if (usable(&c, part, x, out)) return;
        if (!block_of(row)->restarted) block_of(row)->restarted = row.index;
        fixed = c.usual;
    }
    memcpy(out, fixed, (m + m * m) * sizeof(double));
    memset(out + m + m * m, 0, m * N * sizeof(double));
    memset(basis, 0, c.width * sizeof(double));
}

INLINE int width_of(enum Part part, Row row) {
    return 1 + block_of(row)->features + block_of(row)->units[part];
}

INLINE void tangent(enum Part part, Row row, const Gaussian *x, Linear *z, double *basis) {
    const int m = size_of(part);
    SCRATCH double out[WIDTH * (1 + WIDTH + N)];
    evaluate(part, row, x, out, basis);
    load_row(m, out, z->mean);
    FOR(i, m) {
        load_row(m, out + m + i * m, z->noise[i]);
        load_row(N, out + m + m * m + i * N, z->slope[i]);
    }
}

ROUTINE void linearise(enum Part part, Row row, const Gaussian *x, UNUSED bool mean_only,
                       Linear *z) {
    double basis[width_of(part, row)];
    tangent(part, row, x, z, basis);
}

INLINE void initial_moments(Row row, double *out) { initial(row, NULL, NULL, out); }

#if !FILTERING

// For the rows of a filtered track from `begin` up to `end`, and for each observed component: the
// derivative of its whitened prediction in every weight of one part, and then its whitened error.
// The gain is held fixed. `carried` has the state's derivative in each weight, and starts at zero.
long sensitivities(const Series *series, const double *inflation, long *from, long learned,
                   double (*carried)[N], double *table, long begin, long end) {
    const Track in = track_in(series, from);
    const Row first = row_of(series, 0);
    const int width = width_of(learned, first), count = size_of(learned) * width;
    double moving[width_of(TRANSITION, first)], seeing[width_of(OBSERVATION, first)];
    SCRATCH Gaussian x;
    SCRATCH Linear f, h;
    SCRATCH Update update;
    if (!PADDED) update = (Update){0};
    for (long t = begin; t < end; t++, table += M * (count + 1)) {
        const Row row = row_of(series, t);
        const double *y = series->y + t * M;
        read_gaussian(in, t, &x);
        tangent(TRANSITION, row, &x, &f, moving);
        move(row, &x, inflation_at(series, t, *inflation), false);
        tangent(OBSERVATION, row, &x, &h, seeing);
        prepare_update(y, &x.spread, &h, &update);
        double whitening[M];
        FOR(i, M) whitening[i] = sqrt(update.precision[i]);
        for (int p = 0, output = 0, k = 0; p <= count; p++, k++) {
            if (k == width) output++, k = 0;
            double ahead[N] = {0}, change[STRIDE] = {0}, shift[STRIDE];
            if (p == count) {
                FOR(i, M) change[i] = wrap(OBSERVATION, i, y[i] - h.mean[i]);
            } else {
                EACH(i) ahead[i] = learned == TRANSITION && i == output ? moving[k] : 0;
                FOR(i, M) change[i] = learned == OBSERVATION && i == output ? seeing[k] : 0;
                EACH(i) EACH(j) ahead[i] += f.slope[i][j] * carried[p][j];
                FOR(i, M) EACH(j) change[i] += h.slope[i][j] * ahead[j];
            }
            FOR(i, M) if (isnan(y[i])) change[i] = 0;
            correct(M, &update.conditioning, change, shift);
            if (p < count) EACH(i) carried[p][i] = ahead[i] - shift[i];
            FOR(i, M) table[i * (count + 1) + p] = change[i] * whitening[i];
        }
    }
    return 0;
}

#endif
