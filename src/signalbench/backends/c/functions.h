/* The functions that printed formulas call, beyond those of math.h. */
#pragma once

#include "vector.h"

#ifdef PLAIN_C
#define UNOPTIMISED
#define SHARED static inline
#define UNROLL_FULLY
#else
#ifdef __clang__
#define UNOPTIMISED __attribute__((optnone))
#else
#define UNOPTIMISED __attribute__((optimize("O0")))
#endif
#define SHARED static __attribute__((unused)) /* a function that the compiler may inline, or not */
#define UNROLL_FULLY _Pragma("GCC unroll 8")
#endif

#define SPARSE_VECTORS 5 /* of a row, whose sums run side by side in registers */

/* Replace a (size, width) matrix by its product with a square one that has `count` entries, in the
 * order of their rows. */
SHARED void sparse_product(int count, const int (*places)[2], const double *entries, int size,
                           int width, double *matrix) {
#define EACH_SUM UNROLL_FULLY for (int v = 0; v < SPARSE_VECTORS; v++)
    enum { COLUMNS = SPARSE_VECTORS * DOUBLE_LANES };
    vdouble before[size][SPARSE_VECTORS], after[SPARSE_VECTORS];
    for (int first = 0; first < width; first += COLUMNS) {
        const size_t bytes = sizeof(double) * (width - first < COLUMNS ? width - first : COLUMNS);
        for (int i = 0; i < size; i++) {
            EACH_SUM before[i][v] = vsplat(0);
            memcpy(before[i], matrix + i * width + first, bytes);
        }
        for (int i = 0, e = 0; i < size; i++) {
            vdouble sums[SPARSE_VECTORS] = {0};
            for (; e < count && places[e][0] == i; e++)
                EACH_SUM sums[v] += entries[e] * before[places[e][1]][v];
            EACH_SUM after[v] = sums[v];
            memcpy(matrix + i * width + first, after, bytes);
        }
    }
}

/* The remainder with the sign of the divisor, as in SymPy and Python. */
INLINE double modulo(double a, double b) {
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Brought within half a turn of zero, unless the period is 0. */
INLINE double wrap_angle(double value, double period) {
    return period ? value - period * rint(value / period) : value;
}

/* Derivative n + 1 of log Gamma(x), for x > 0: by recurrence up to 20, then Stirling's series. */
SHARED double polygamma(double n, double x) {
    static const double bernoulli[] = {1 / 6., -1 / 30., 1 / 42., -1 / 30., 5 / 66.};
    if (!(x > 0)) return NAN;
    double sum = 0;
    for (; x < 20; x++) sum += pow(x, -n - 1);
    sum += (n ? pow(x, -n) / n : -log(x)) + pow(x, -n - 1) / 2;
    double term = (n + 1) * pow(x, -n - 2) / 2;
    for (int k = 2; k <= 10; k += 2) {
        sum += bernoulli[k / 2 - 1] * term;
        term *= (n + k) * (n + k + 1) / ((k + 1) * (k + 2) * x * x);
    }
    return (fmod(n, 2) ? 1 : -1) * tgamma(n + 1) * sum;
}

/* Whether a count is at most k, at the quantile of a standard normal z, where
 * P(j + 1) / P(j) = (ratio - j decline) / (j + 1). It sums the probabilities on both sides of k. */
SHARED int is_at_most(double k, double z, double ratio, double decline) {
    double below = 0, above = 0;
    for (double j = k, term = 1; term > 1e-17 * below; j--)
        below += term, term *= j / (ratio - (j - 1) * decline);
    for (double j = k, term = 1; term > 1e-17 * above; j++)
        above += term *= (ratio - j * decline) / (j + 1);
    const double beyond = erfc(fabs(z) * M_SQRT1_2) / 2 * (below + above);
    return z < 0 ? beyond <= below : beyond >= above;
}

/* A binomial count of some mean and probability p <= 1/2 at the quantile of z, or for p = 0 a
 * Poisson one. From a mean of 6 up, it is the whole part of a number within COUNT_ERROR of the
 * Cornish-Fisher expansion (after Giles 2016), so the sums above are seldom needed. */
#define COUNT_GUESS(mean, p, sd, z)                                         \
    (mean + sd * z + (2 + 2 * p + (1 - 2 * p) * z * z) * (1 / 6.) +         \
     z * (14 * p * (1 - p) - 2 - (1 + 2 * p * (1 - p)) * z * z) / (72 * sd))
#define COUNT_ERROR(sd, z) ((1 / 32. + z * z * (1 / 64. + z * z * (1 / 80.))) / (sd * sd))

/* That count, which is known to lie from `low` to `high`. */
INLINE double settled_count(double low, double high, double mean, double p, double z) {
    double k = low < 0 ? 0 : low;
    while (k < high && !is_at_most(k, z, mean / (1 - p), p / (1 - p))) k++;
    return k;
}

/* The Poisson count at the quantile of a standard normal z. */
SHARED double poisson_quantile(double rate, double z) {
    if (!(rate >= 0)) return NAN;
    if (rate < 24) {
        double left = erfc(-z * M_SQRT1_2) / 2, term = exp(-rate), count = 0;
        while ((left -= term) > 0 && count < 200) term *= rate / ++count;
        return count;
    }
    const double sd = sqrt(rate), guess = COUNT_GUESS(rate, 0, sd, z), error = COUNT_ERROR(sd, z);
    return settled_count(floor(guess - error), floor(guess + error), rate, 0, z);
}
