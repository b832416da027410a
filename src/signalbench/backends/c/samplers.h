/* Exact samplers, a vector at a time. Each lane has its own arguments, and a lane whose arguments
 * are impossible gives NaN. A rejection sampler goes on until every lane has accepted a value. */
#pragma once

#include "lanes.h"
#include "random.h"

#define SAMPLER static __attribute__((noinline, unused)) vdouble
#define WHERE(test) ((vlong)(test))

/* Counts with a smaller mean come from inversion, and others from rejection. Nine standard
 * deviations above it lies LONGEST_SEARCH, whose factorial a double still holds. */
#define SMALL_MEAN 64
#define LONGEST_SEARCH 160
#define LEAST_REJECTED 20 /* rejection is exact from this mean up */

INLINE vdouble vonly(vlong where, vdouble x) { return (vdouble)(where & (vlong)x); }

INLINE vdouble random_normal(Random *random) {
    const vdouble radius = vsqrt(-2 * vlog(random_uniform(random)));
    return radius * vsin(M_PI * (random_uniform(random) - 0.5));
}

/* The lanes that take rejection. Once it is needed for one, it serves all that it can. */
INLINE vlong rejected_lanes(vdouble mean) {
    return WHERE(mean >= (vany(WHERE(mean >= SMALL_MEAN)) ? LEAST_REJECTED : SMALL_MEAN));
}

/* Search upwards from a count of zero, whose probability is `first`, for a distribution in which
 * P(k + 1) / P(k) = (ratio - k decline) / (k + 1). Keeping the probabilities and what is left of
 * the uniform level multiplied by k! spares a division in each pass. */
INLINE vdouble by_inversion(vdouble level, vdouble first, vdouble ratio, vdouble decline) {
    vdouble left = level - first, term = first, k = vsplat(0);
    vlong count = {0};
    while (vany(WHERE(left > 0)) && k[0] < LONGEST_SEARCH)
        for (int pass = 0; pass < 4; pass++) {
            count -= WHERE(left > 0);
            term *= ratio - k * decline;
            k += 1;
            left = left * k - term;
        }
    return (vdouble)(count | (vlong)vsplat(0x1p52)) - 0x1p52;
}

/* log(k!) less Stirling's approximation, given 1 / (k + 1). */
INLINE vdouble stirling_tail(vdouble inverse) {
    const vdouble square = inverse * inverse;
    return inverse * (1 / 12. - square * (1 / 360. - square * (1 / 1260.)));
}

/* Hörmann's (1993) transformed rejection, BTRS, for the `open` lanes. p is at most 1/2. */
INLINE vdouble binomial_by_rejection(Random *random, vlong open, vdouble n, vdouble p) {
    const vdouble sd = vsqrt(n * p * (1 - p)), b = 1.15 + 2.53 * sd, inverse = 1 / b;
    const vdouble a = -0.0873 + 0.0248 * b + 0.01 * p, centre = n * p + 0.5;
    const vdouble alpha = (2.83 + 5.1 * inverse) * sd, squeeze = 0.92 - 4.2 * inverse;
    const vdouble mode = vfloor((n + 1) * p), rest = n - mode + 1;
    const vdouble over_mode = 1 / (mode + 1), over_rest = 1 / rest;
    const vdouble tails = stirling_tail(over_mode) + stirling_tail(over_rest);
    const vdouble slope = vlog(p * rest * over_mode / (1 - p));
    vdouble count = vsplat(0);
    while (vany(open)) {
        const vdouble u = random_uniform(random) - 0.5, v = random_uniform(random);
        const vdouble edge = 0.5 - vabs(u), over = 1 / edge;
        const vdouble k = vfloor((2 * a * over + b) * u + centre), gap = k - mode;
        vlong accept = WHERE(edge >= 0.07) & WHERE(v <= squeeze);
        if (vany(open & ~accept)) {
            /* log P(k) / P(mode), arranged so that nothing large cancels however large n is. */
            const vdouble height = gap * slope - (k + 0.5) * vlog1p(gap * over_mode) -
                                   (n - k + 0.5) * vlog1p(-gap * over_rest) + tails -
                                   stirling_tail(1 / (k + 1)) - stirling_tail(1 / (n - k + 1));
            const vlong under = WHERE(v * alpha <= vexp(height) * (a * over * over + b));
            accept |= under & WHERE(k >= 0) & WHERE(k <= n);
        }
        count = vselect(open & accept, k, count);
        open &= ~accept;
    }
    return count;
}

/* Hörmann's (1993) transformed rejection, PTRS, for the `open` lanes. */
INLINE vdouble poisson_by_rejection(Random *random, vlong open, vdouble rate) {
    const vdouble b = 0.931 + 2.53 * vsqrt(rate), a = -0.059 + 0.02483 * b;
    const vdouble alpha = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
    vdouble count = vsplat(0);
    while (vany(open)) {
        const vdouble u = random_uniform(random) - 0.5, v = random_uniform(random);
        const vdouble edge = 0.5 - vabs(u), over = 1 / edge;
        const vdouble k = vfloor((2 * a * over + b) * u + rate + 0.43);
        vlong accept = WHERE(edge >= 0.07) & WHERE(v <= squeeze);
        if (vany(open & ~accept)) {
            const vdouble inverse = 1 / (k + 1), gap = rate - (k + 1);
            const vdouble height = k * vlog1p(gap * inverse) - gap - stirling_tail(inverse);
            const vdouble probability = vexp(height) * vsqrt(inverse * (0.5 * M_1_PI));
            accept |= WHERE(v * alpha <= probability * (a * over * over + b)) & WHERE(k >= 0);
        }
        count = vselect(open & accept, k, count);
        open &= ~accept;
    }
    return count;
}

SAMPLER sample_uniform(uint64_t *stream) {
    Random random = open_stream(stream);
    const vdouble value = random_uniform(&random);
    close_stream(stream, &random);
    return value;
}

SAMPLER sample_normal(uint64_t *stream) {
    Random random = open_stream(stream);
    const vdouble value = random_normal(&random);
    close_stream(stream, &random);
    return value;
}

/* `log_miss` is log(1 - probability). */
SAMPLER sample_binomial(uint64_t *stream, vdouble n, vdouble probability, vdouble log_miss) {
    const vlong valid = WHERE(n >= 0) & WHERE(n < 1e300) & WHERE(probability >= 0) &
                        WHERE(probability <= 1);
    const vlong mirrored = WHERE(probability > 0.5);
    const vdouble p = vselect(mirrored, 1 - probability, probability);
    const vlong large = valid & rejected_lanes(n * p);
    const vlong small = valid & ~large & WHERE(n * p > 0);
    Random random = open_stream(stream);
    vdouble count = vsplat(0);
    if (vany(small)) {
        if (vany(small & mirrored)) log_miss = vlog1p(-p);
        const vdouble none = vselect(small, vexp(n * log_miss), vsplat(1));
        const vdouble odds = vonly(small, p / (1 - p));
        count = vmin(by_inversion(random_uniform(&random), none, n * odds, odds), n);
    }
    if (vany(large)) count += binomial_by_rejection(&random, large, n, p);
    close_stream(stream, &random);
    return vselect(valid, vselect(mirrored, n - count, count), vsplat(NAN));
}

SAMPLER sample_poisson(uint64_t *stream, vdouble rate) {
    /* Past 1e30 the standard deviation is lost in the count's last digits. */
    const vlong huge = WHERE(rate > 1e30), large = rejected_lanes(rate) & ~huge;
    const vlong small = WHERE(rate >= 0) & ~large & ~huge;
    Random random = open_stream(stream);
    const vdouble mean = vonly(small, rate);
    vdouble count = vsplat(0);
    if (vany(small)) count = by_inversion(random_uniform(&random), vexp(-mean), mean, vsplat(0));
    if (vany(large)) count += poisson_by_rejection(&random, large, rate);
    close_stream(stream, &random);
    return vselect(small | large, count, vselect(huge, rate, vsplat(NAN)));
}

/* `poisson_quantile` on vectors, which leaves to it only the odd lane. For small counts the normal
 * probability is good to 1e-7 (Abramowitz and Stegun, 26.2.17), as single-precision noise is. */
SAMPLER poisson_quantiles(vdouble rate, vdouble z) {
    const vdouble square = z * z;
    vdouble count = vsplat(0);
    vlong done = WHERE(rate > 4) & WHERE(square < 9);
    if (vany(done)) {
        const vdouble root = vsqrt(rate), inverse = 1 / root;
        const vdouble guess = rate + root * z + (2 + square) * (1 / 6. - z * inverse * (1 / 72.));
        const vdouble bound = 1 / 40. + square * (1 / 80. + square * (1 / 160.));
        const vdouble error = bound * inverse * inverse;
        count = vfloor(guess + error);
        done &= WHERE(guess > 10) & WHERE(count <= guess - error);
    }
    const vlong small = ~done & WHERE(rate >= 0) & WHERE(rate < SMALL_MEAN) & WHERE(square < 16);
    if (vany(small)) {
        const vdouble t = 1 / (1 + 0.2316419 * vabs(z)), mean = vonly(small, rate);
        const vdouble high = 1.781477937 + t * (-1.821255978 + t * 1.330274429);
        const vdouble series = t * (0.319381530 + t * (-0.356563782 + t * high));
        const vdouble tail = series * vexp(-square / 2) * (M_2_SQRTPI * M_SQRT1_2 / 2);
        const vdouble level = vonly(small, vselect(WHERE(z < 0), tail, 1 - tail));
        count = vselect(small, by_inversion(level, vexp(-mean), mean, vsplat(0)), count);
        done |= small;
    }
    if (!vany(~done)) return count;
    return EACH_LANE(done[lane] ? count[lane] : poisson_quantile(rate[lane], z[lane]));
}

/* The logarithm of a gamma draw of scale 1, by Marsaglia and Tsang's (2000) method. */
SAMPLER sample_log_gamma(uint64_t *stream, vdouble shape) {
    const vlong valid = WHERE(shape > 0) & WHERE(shape < INFINITY), boosted = WHERE(shape < 1);
    const vdouble d = vselect(boosted, shape + 1, shape) - 1 / 3., c = 1 / (3 * vsqrt(d));
    Random random = open_stream(stream);
    vdouble value = vsplat(NAN);
    for (vlong open = valid; vany(open);) {
        const vdouble z = random_normal(&random), w = c * z, log_cube = 3 * vlog1p(w);
        /* For a tiny w the terms of the height cancel, and its series takes over. */
        const vdouble direct = z * z / 2 + d * (log_cube - w * (3 + w * (3 + w)));
        const vdouble series = d * w * w * w * w * (-0.75 + w * (0.6 - w * 0.5));
        const vdouble height = vselect(WHERE(vabs(w) < 1e-3), series, direct);
        const vlong accept = open & WHERE(random_uniform(&random) < vexp(height));
        value = vselect(accept, log_cube, value);
        open &= ~accept;
    }
    value += vlog(d);
    if (vany(boosted)) value += vonly(boosted, vlog(random_uniform(&random)) / shape);
    close_stream(stream, &random);
    return value;
}
