/* Exact samplers, a vector at a time. Each lane has its own arguments, and a lane whose arguments
 * are impossible gives NaN. Counts come from inverting their distribution function. */
#pragma once

#include "lanes.h"
#include "random.h"

#define SAMPLER static __attribute__((noinline, unused)) vdouble
#define WHERE(test) ((vlong)(test))

/* Counts with a smaller mean are searched for from zero, and others come from `count_quantile`.
 * Once one lane needs that, it serves all whose mean is at least half as large. */
#define SMALL_MEAN 24
#define LONGEST_SEARCH 120 /* far beyond any such count */

INLINE vdouble vonly(vlong where, vdouble x) { return (vdouble)(where & (vlong)x); }

INLINE vlong large_lanes(vdouble mean) {
    return WHERE(mean >= (vany(WHERE(mean >= SMALL_MEAN)) ? SMALL_MEAN / 2 : SMALL_MEAN));
}

INLINE vdouble random_normal(Random *random) {
    const vdouble radius = vsqrt(-2 * vlog(random_uniform(random)));
    return radius * vsin_near_zero(M_PI * (random_uniform(random) - 0.5));
}

/* Search upwards from a count of zero, whose probability is `first`, for a distribution in which
 * P(k + 1) / P(k) = (ratio - k decline) / (k + 1). Keeping the probabilities and what is left of
 * the uniform level multiplied by k! spares a division in each pass. */
INLINE vdouble by_inversion(vdouble level, vdouble first, vdouble ratio, vdouble decline) {
    vdouble left = level - first, term = first, k = vsplat(0);
    vulong spare = {0}; /* passes after the level was reached, which are counted by a sign bit */
    while (vany(WHERE(left > 0)) && k[0] < LONGEST_SEARCH)
        for (int pass = 0; pass < 4; pass++) {
            spare += (vulong)left >> 63;
            term *= ratio - k * decline;
            k += 1;
            left = left * k - term;
        }
    return k - ((vdouble)(spare | (vulong)vsplat(0x1p52)) - 0x1p52);
}

/* See COUNT_GUESS. Lanes that are not `wanted` give zero. */
INLINE vdouble count_quantile(vlong wanted, vdouble mean, vdouble p, vdouble z) {
    const vdouble sd = vsqrt(mean * (1 - p));
    const vdouble guess = COUNT_GUESS(mean, p, sd, z), error = COUNT_ERROR(sd, z);
    vdouble count = vonly(wanted, vfloor(vmax(vsplat(0), guess + error)));
    const vlong unsure = wanted & WHERE(count > guess - error);
    if (__builtin_expect(vany(unsure), 0))
        for (int i = 0; i < DOUBLE_LANES; i++)
            if (unsure[i])
                count[i] = settled_count(floor(guess[i] - error[i]), count[i], mean[i], p[i], z[i]);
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
    const vlong large = valid & large_lanes(n * p);
    const vlong small = valid & ~large & WHERE(n * p > 0);
    Random random = open_stream(stream);
    vdouble count = vsplat(0);
    if (vany(small)) {
        if (vany(small & mirrored)) log_miss = vlog1p(-p);
        const vdouble none = vselect(small, vexp(n * log_miss), vsplat(1));
        const vdouble odds = vonly(small, p / (1 - p));
        count = by_inversion(random_uniform(&random), none, n * odds, odds);
    }
    if (vany(large)) count += count_quantile(large, n * p, p, random_normal(&random));
    close_stream(stream, &random);
    count = vmin(count, n);
    return vselect(valid, vselect(mirrored, n - count, count), vsplat(NAN));
}

SAMPLER sample_poisson(uint64_t *stream, vdouble rate) {
    const vlong large = large_lanes(rate), small = WHERE(rate >= 0) & ~large;
    Random random = open_stream(stream);
    const vdouble mean = vonly(small, rate);
    vdouble count = vsplat(0);
    if (vany(small)) count = by_inversion(random_uniform(&random), vexp(-mean), mean, vsplat(0));
    if (vany(large)) count += count_quantile(large, rate, vsplat(0), random_normal(&random));
    close_stream(stream, &random);
    return vselect(small | large, count, vsplat(NAN));
}

/* `poisson_quantile` on vectors, which leaves to it only the odd lane. For small counts the normal
 * probability is good to 1e-7 (Abramowitz and Stegun, 26.2.17), as single-precision noise is. */
SAMPLER poisson_quantiles(vdouble rate, vdouble z) {
    const vdouble square = z * z;
    vdouble count = vsplat(0);
    vlong done = WHERE(rate >= SMALL_MEAN / 2);
    if (vany(done)) count = count_quantile(done, rate, vsplat(0), z);
    const vlong small = ~done & WHERE(rate >= 0) & WHERE(square < 16);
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
