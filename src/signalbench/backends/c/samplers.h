/* Exact samplers, a vector at a time. Each lane has its own arguments, and a lane whose arguments
 * are impossible gives NaN. Counts come from inverting their distribution function. */
#pragma once

#include "lanes.h"
#include "random.h"

#define SAMPLER OUT_OF_LINE vdouble
#define BLOCK_SAMPLER OUT_OF_LINE void

/* A draw is one long chain of operations, which ends in branches that are hard to predict. So counts
 * are also drawn for a block of vectors, whose chains overlap. */
#ifdef PLAIN_C
#define BLOCK 1
enum { part = 0 };
#define EACH_PART(parts) for (int part = 0 * (parts); part < 1; part++)
#define ANY_PART(parts, test) ((test) != 0)
#else
#define BLOCK 4
#define EACH_PART(parts) _Pragma("GCC unroll 4") for (int part = 0; part < (parts); part++)
#define ANY_PART(parts, test)                     \
    ({                                            \
        vlong any_ = {0};                         \
        EACH_PART(parts) any_ |= MASK(test);      \
        vany(any_);                               \
    })
#endif

/* Counts with a smaller mean are searched for from zero, and others come from `count_quantile`.
 * Once one lane needs that, it serves all whose mean is at least half as large. */
#define SMALL_MEAN 24
#define LONGEST_SEARCH 120 /* far beyond any such count */

INLINE vdouble vonly(vlong where, vdouble x) { return from_bits((vulong)where & to_bits(x)); }

/* By Box and Muller's method, in which two vectors share a radius and an angle. */
INLINE void random_normals(int parts, Random *random, vdouble *z) {
    const int pairs = (parts + 1) / 2;
    vdouble radius[(BLOCK + 1) / 2];
    EACH_PART(pairs) radius[part] = vsqrt(-2 * vlog(random_uniform(random)));
    EACH_PART(pairs) {
        const vdouble angle = M_PI * (random_uniform(random) - 0.5), sine = vsin_near_zero(angle);
        z[part] = radius[part] * sine;
        if (parts == 1) return;
        /* Twice the angle goes round the whole circle. */
        z[pairs + part] = radius[part] - 2 * z[part] * sine;
        z[part] *= 2 * vsin_near_zero(M_PI_2 - vabs(angle));
    }
}

INLINE vdouble random_normal(Random *random) {
    vdouble z[2];
    random_normals(1, random, z);
    return z[0];
}

/* Search upwards from a count of zero, whose probability is `first`, for a distribution in which
 * P(k + 1) / P(k) = (ratio - k decline) / (k + 1). Keeping the probabilities and what is left of
 * the uniform level multiplied by k! spares a division in each pass. */
INLINE void by_inversion(int parts, vdouble *count, const vdouble *level, const vdouble *first,
                         const vdouble *ratio, const vdouble *decline) {
    vdouble left[BLOCK], term[BLOCK], k = vsplat(0);
    vulong spare[BLOCK] = {0}; /* passes after the level was reached, counted by a sign bit */
    EACH_PART(parts) left[part] = level[part] - first[part], term[part] = first[part];
    while (ANY_PART(parts, left[part] > 0) && LANE(k, 0) < LONGEST_SEARCH)
        for (int pass = 0; pass < 4; pass++, k += 1) EACH_PART(parts) {
            spare[part] += to_bits(left[part]) >> 63;
            term[part] *= ratio[part] - k * decline[part];
            left[part] = left[part] * (k + 1) - term[part];
        }
    EACH_PART(parts) count[part] = k - (from_bits(spare[part] | to_bits(vsplat(0x1p52))) - 0x1p52);
}

/* See COUNT_GUESS. Lanes that are not `wanted` give zero. */
INLINE vdouble count_quantile(vlong wanted, vdouble mean, vdouble p, vdouble z) {
    const vdouble sd = vsqrt(mean * (1 - p));
    const vdouble guess = COUNT_GUESS(mean, p, sd, z), error = COUNT_ERROR(sd, z);
    vdouble count = vonly(wanted, vfloor(vmax(vsplat(0), guess + error)));
    const vlong unsure = wanted & MASK(count > guess - error);
    if (UNLIKELY(vany(unsure)))
        for (int i = 0; i < DOUBLE_LANES; i++)
            if (LANE(unsure, i))
                LANE(count, i) = settled_count(floor(LANE(guess - error, i)), LANE(count, i),
                                               LANE(mean, i), LANE(p, i), LANE(z, i));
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

/* Binomial counts with probabilities p <= 1/2, or for p = 0 Poisson ones. `log_none` is the log
 * probability of a zero. A mean of NaN gives zero. */
INLINE void draw_counts(int parts, uint64_t *stream, vdouble *count, const vdouble *mean,
                        const vdouble *p, const vdouble *log_none) {
    const int any_large = ANY_PART(parts, mean[part] >= SMALL_MEAN);
    const double large = any_large ? SMALL_MEAN / 2 : SMALL_MEAN;
    Random random = open_stream(stream);
    EACH_PART(parts) count[part] = vsplat(0);
    if (ANY_PART(parts, MASK(mean[part] > 0) & MASK(mean[part] < large))) {
        vdouble level[BLOCK], none[BLOCK], ratio[BLOCK], decline[BLOCK];
        EACH_PART(parts) {
            const vlong small = MASK(mean[part] < large);
            const vdouble scale = 1 / (1 - p[part]);
            level[part] = random_uniform(&random);
            none[part] = vexp(vonly(small, log_none[part]));
            ratio[part] = vonly(small, mean[part] * scale);
            decline[part] = vonly(small, p[part] * scale);
        }
        by_inversion(parts, count, level, none, ratio, decline);
    }
    if (any_large) {
        vdouble z[BLOCK];
        random_normals(parts, &random, z);
        EACH_PART(parts)
        count[part] += count_quantile(MASK(mean[part] >= large), mean[part], p[part], z[part]);
    }
    close_stream(stream, &random);
}

/* `log_miss` is log(1 - probability). */
INLINE void draw_binomials(int parts, uint64_t *stream, vdouble *count, const vdouble *n,
                           const vdouble *probability, const vdouble *log_miss) {
    vdouble p[BLOCK], mean[BLOCK], log_none[BLOCK];
    EACH_PART(parts) {
        p[part] = vmin(1 - probability[part], probability[part]);
        const vlong valid = MASK(n[part] >= 0) & MASK(n[part] < 1e300) & MASK(p[part] >= 0);
        mean[part] = vselect(valid, n[part] * p[part], vsplat(NAN));
        log_none[part] = n[part] * log_miss[part];
    }
    if (ANY_PART(parts, probability[part] > 0.5))
        EACH_PART(parts) log_none[part] = n[part] * vlog1p(-p[part]);
    draw_counts(parts, stream, count, mean, p, log_none);
    EACH_PART(parts) {
        const vdouble fewer = vmin(count[part], n[part]);
        const vlong mirrored = MASK(probability[part] > 0.5);
        count[part] = vselect(mirrored, n[part] - fewer, fewer) + 0 * mean[part];
    }
}

INLINE void draw_poissons(int parts, uint64_t *stream, vdouble *count, const vdouble *rate) {
    vdouble mean[BLOCK], log_none[BLOCK], p[BLOCK] = {0};
    EACH_PART(parts) {
        mean[part] = vselect(MASK(rate[part] >= 0), rate[part], vsplat(NAN));
        log_none[part] = -mean[part];
    }
    draw_counts(parts, stream, count, mean, p, log_none);
    EACH_PART(parts) count[part] = vselect(MASK(rate[part] >= 0), count[part], vsplat(NAN));
}

SAMPLER sample_binomial(uint64_t *stream, vdouble n, vdouble probability, vdouble log_miss) {
    vdouble count;
    draw_binomials(1, stream, &count, &n, &probability, &log_miss);
    return count;
}

SAMPLER sample_poisson(uint64_t *stream, vdouble rate) {
    vdouble count;
    draw_poissons(1, stream, &count, &rate);
    return count;
}

BLOCK_SAMPLER binomial_block(uint64_t *stream, vdouble *restrict count, const vdouble *n,
                             const vdouble *probability, const vdouble *log_miss) {
    draw_binomials(BLOCK, stream, count, n, probability, log_miss);
}

BLOCK_SAMPLER poisson_block(uint64_t *stream, vdouble *restrict count, const vdouble *rate) {
    draw_poissons(BLOCK, stream, count, rate);
}

/* Good to 1e-7 (Abramowitz and Stegun, 26.2.17), as single-precision noise is. */
INLINE vdouble normal_probability(vdouble z) {
    const vdouble t = 1 / (1 + 0.2316419 * vabs(z));
    const vdouble high = 1.781477937 + t * (-1.821255978 + t * 1.330274429);
    const vdouble series = t * (0.319381530 + t * (-0.356563782 + t * high));
    const vdouble tail = series * vexp(-z * z / 2) * (M_2_SQRTPI * M_SQRT1_2 / 2);
    return vselect(MASK(z < 0), tail, 1 - tail);
}

/* `poisson_quantile` on vectors, which leaves to it only the odd lane. */
INLINE void find_poissons(int parts, vdouble *count, const vdouble *rate, const vdouble *z) {
    vlong done[BLOCK], small[BLOCK];
    EACH_PART(parts) count[part] = vsplat(0), done[part] = MASK(rate[part] >= SMALL_MEAN / 2);
    if (ANY_PART(parts, done[part]))
        EACH_PART(parts) count[part] = count_quantile(done[part], rate[part], vsplat(0), z[part]);
    EACH_PART(parts) {
        /* A count is zero if its rate is under the normal tail beyond z, which exceeds b^5 / 2. */
        const vdouble b = vmin(vsplat(1), 1 - z[part] / 4);
        done[part] |= MASK(rate[part] >= 0) & MASK(2 * rate[part] < b * b * b * b * b);
        small[part] = ~done[part] & MASK(rate[part] >= 0) & MASK(vabs(z[part]) < 4);
    }
    if (ANY_PART(parts, small[part])) {
        vdouble level[BLOCK], none[BLOCK], mean[BLOCK], decline[BLOCK] = {0}, found[BLOCK];
        EACH_PART(parts) {
            level[part] = vonly(small[part], normal_probability(z[part]));
            mean[part] = vonly(small[part], rate[part]), none[part] = vexp(-mean[part]);
        }
        by_inversion(parts, found, level, none, mean, decline);
        EACH_PART(parts) count[part] += found[part], done[part] |= small[part];
    }
    if (!ANY_PART(parts, ~done[part])) return;
    for (int part = 0; part < parts; part++)
        for (int i = 0; i < DOUBLE_LANES; i++)
            if (!LANE(done[part], i))
                LANE(count[part], i) = poisson_quantile(LANE(rate[part], i), LANE(z[part], i));
}

SAMPLER poisson_quantiles(vdouble rate, vdouble z) {
    vdouble count;
    find_poissons(1, &count, &rate, &z);
    return count;
}

BLOCK_SAMPLER poisson_quantile_block(uint64_t *stream, vdouble *restrict count, const vdouble *rate,
                                     const vdouble *z) {
    (void)stream;
    find_poissons(BLOCK, count, rate, z);
}

/* The logarithm of a gamma draw of scale 1, by Marsaglia and Tsang's (2000) method. */
SAMPLER sample_log_gamma(uint64_t *stream, vdouble shape) {
    const vlong valid = MASK(shape > 0) & MASK(shape < INFINITY), boosted = MASK(shape < 1);
    const vdouble d = vselect(boosted, shape + 1, shape) - 1 / 3., c = 1 / (3 * vsqrt(d));
    Random random = open_stream(stream);
    vdouble value = vsplat(NAN);
    for (vlong open = valid; vany(open);) {
        const vdouble z = random_normal(&random), w = c * z, log_cube = 3 * vlog1p(w);
        /* For a tiny w the terms of the log density cancel, and its series takes over. */
        const vdouble direct = z * z / 2 + d * (log_cube - w * (3 + w * (3 + w)));
        const vdouble series = d * w * w * w * w * (-0.75 + w * (0.6 - w * 0.5));
        const vdouble log_density = vselect(MASK(vabs(w) < 1e-3), series, direct);
        const vlong accept = open & MASK(random_uniform(&random) < vexp(log_density));
        value = vselect(accept, log_cube, value);
        open &= ~accept;
    }
    value += vlog(d);
    if (vany(boosted)) value += vonly(boosted, vlog(random_uniform(&random)) / shape);
    close_stream(stream, &random);
    return value;
}
