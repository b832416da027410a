/* Operations across a vector's lanes, and the functions that printed formulas call. */
#pragma once

#include "functions.h"
#include "vector.h"

#ifndef PLAIN_C

/* A vdouble from an expression in `lane`. */
#define EACH_LANE(expression)                                                   \
    ({                                                                          \
        vdouble each = {0};                                                     \
        for (int lane = 0; lane < DOUBLE_LANES; lane++) each[lane] = expression; \
        each;                                                                   \
    })

/* The first 1, 2, 4, ... of f(0), f(1), ..., as many as there are doubles or floats in a vector. */
#define LIST2(f, k) f(0, k), f(1, k)
#define LIST4(f, k) LIST2(f, k), f(2, k), f(3, k)
#define LIST8(f, k) LIST4(f, k), f(4, k), f(5, k), f(6, k), f(7, k)
#define LIST16(f, k) \
    LIST8(f, k), f(8, k), f(9, k), f(10, k), f(11, k), f(12, k), f(13, k), f(14, k), f(15, k)
#if VECTOR_BYTES == 64
#define DOUBLE_LIST LIST8
#define FLOAT_LIST LIST16
#elif VECTOR_BYTES == 32
#define DOUBLE_LIST LIST4
#define FLOAT_LIST LIST8
#else
#define DOUBLE_LIST LIST2
#define FLOAT_LIST LIST4
#endif

#ifdef __clang__
#define SHUFFLE(x, y, index_type, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#define PERMUTE(x, index_type, ...) __builtin_shufflevector(x, x, __VA_ARGS__)
#else
#define SHUFFLE(x, y, index_type, ...) __builtin_shuffle(x, y, (index_type){__VA_ARGS__})
#define PERMUTE(x, index_type, ...) __builtin_shuffle(x, (index_type){__VA_ARGS__})
#endif
#define BACK(lane, k) (lane >= k ? lane - k : 0)
#define REACHES(lane, k) (lane >= k ? -1 : 0)
#define ONLY(lane, k) k
#define OWN(lane, k) lane
#define ACROSS(lane, k) (lane ^ k) % DOUBLE_LANES

INLINE vdouble vlast(vdouble x) { return PERMUTE(x, vlong, DOUBLE_LIST(ONLY, DOUBLE_LANES - 1)); }
INLINE vint vlasti(vint x) { return PERMUTE(x, vint, FLOAT_LIST(ONLY, FLOAT_LANES - 1)); }

/* Transpose as many vectors as each has lanes, by swapping ever larger blocks across the diagonal. */
INLINE void vtranspose(vdouble *rows) {
#define UPPER(lane, k) (lane & k ? lane - k + DOUBLE_LANES : lane)
#define LOWER(lane, k) (lane & k ? lane + DOUBLE_LANES : (lane + k) % DOUBLE_LANES)
#define SWAP_BLOCKS(k)                                                      \
    UNROLL_FULLY for (int i = 0; i + k < DOUBLE_LANES; i++) if (!(i & k)) { \
        const vdouble upper = rows[i], lower = rows[i + k];                 \
        rows[i] = SHUFFLE(upper, lower, vlong, DOUBLE_LIST(UPPER, k));      \
        rows[i + k] = SHUFFLE(upper, lower, vlong, DOUBLE_LIST(LOWER, k));  \
    }
    SWAP_BLOCKS(1)
    SWAP_BLOCKS(2)
    SWAP_BLOCKS(4)
}

INLINE double vsum_by_halves(vdouble x) {
#define ADD_ACROSS(k) \
    if (k < DOUBLE_LANES) x += PERMUTE(x, vlong, DOUBLE_LIST(ACROSS, k))
    ADD_ACROSS(4);
    ADD_ACROSS(2);
    ADD_ACROSS(1);
    return x[0];
}

/* Lane i holds the sum of lanes 0 to i. */
INLINE vdouble vrunning_sum(vdouble x) {
#define ADD_BACK(k)                                                     \
    if (k < DOUBLE_LANES)                                               \
        x += (vdouble)((vlong)PERMUTE(x, vlong, DOUBLE_LIST(BACK, k)) & \
                       (vlong){DOUBLE_LIST(REACHES, k)})
    ADD_BACK(1);
    ADD_BACK(2);
    ADD_BACK(4);
    return x;
}

INLINE vint vmaxi(vint a, vint b) {
#if VECTOR_BYTES == 32 && !defined(__clang__)
    return __builtin_ia32_pmaxsd256(a, b); /* GCC does not find this instruction by itself */
#else
    return (vint)vselectf(a > b, (vfloat)a, (vfloat)b);
#endif
}

/* Lane i holds the largest of lanes 0 to i. */
INLINE vint vrunning_max(vint x) {
#define MAX_BACK(k) \
    if (k < FLOAT_LANES) x = vmaxi(x, PERMUTE(x, vint, FLOAT_LIST(BACK, k)))
    MAX_BACK(1);
    MAX_BACK(2);
    MAX_BACK(4);
    MAX_BACK(8);
    return x;
}

INLINE double vlargest(vdouble x) {
    double largest = x[0];
    for (int i = 1; i < DOUBLE_LANES; i++) largest = x[i] > largest ? x[i] : largest;
    return largest;
}

/* DOUBLE_LANES floats, as doubles. */
INLINE vdouble vwiden(const float *from) { return EACH_LANE(from[lane]); }

INLINE vdouble vgather(const double *from, const int32_t *at) { return EACH_LANE(from[at[lane]]); }

/* For |r| <= pi / 2, by Taylor's series. Absolute error under 1e-15. */
INLINE vdouble vsin_near_zero(vdouble r) {
    const vdouble q = r * r, q2 = q * q, q4 = q2 * q2;
    const vdouble low = (-1 / 6. + q * (1 / 120.)) + q2 * (-1 / 5040. + q * (1 / 362880.));
    const vdouble middle = (-1 / 39916800. + q * (1 / 6227020800.)) +
                           q2 * (-1 / 1307674368000. + q * (1 / 355687428096000.));
    const vdouble high = -1 / 121645100408832000. + q * (1 / 51090942171709440000.);
    return r + r * q * (low + q4 * (middle + q4 * high));
}

/* sin(x + turn pi) for a turn of 0 or 1/2. Past 1e6, where the two-part pi runs out, libm takes
 * over. */
INLINE vdouble vsin_turned(vdouble x, double turn) {
    if (!(vlargest(vabs(x)) < 1e6)) return EACH_LANE(turn ? cos(x[lane]) : sin(x[lane]));
    vdouble shifted = (x * M_1_PI + turn) + ROUNDER, k = (shifted - ROUNDER) - turn;
    vdouble r = x - k * 0x1.921fb544p1 - k * 0x1.0b4611a626331p-33;
    return (vdouble)((vulong)vsin_near_zero(r) ^ ((vulong)shifted << 63));
}

INLINE vdouble vsin(vdouble x) { return vsin_turned(x, 0); }
INLINE vdouble vcos(vdouble x) { return vsin_turned(x, 0.5); }

/* Whether a mask is set in any lane. */
INLINE int vany(vlong mask) {
#if VECTOR_BYTES == 64 && !defined(__clang__)
    typedef long long Words __attribute__((vector_size(64)));
    return __builtin_ia32_ptestmq512((Words)mask, (Words)mask, 0xff) != 0;
#elif VECTOR_BYTES == 32 && defined(__AVX2__)
    return __builtin_ia32_movmskpd256((vdouble)mask);
#else
    int64_t any = 0;
    for (int lane = 0; lane < DOUBLE_LANES; lane++) any |= mask[lane];
    return any != 0;
#endif
}

INLINE vdouble vfloor(vdouble x) { return EACH_LANE(floor(x[lane])); }

/* log(1 + x), with a correction for what the sum rounded away. */
INLINE vdouble vlog1p(vdouble x) {
    const vdouble sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return vlog(sum) + vselect((vlong)(lost == lost), lost, vsplat(0));
}

/* exp(x) - 1, by Taylor's series where the two would cancel. */
INLINE vdouble vexpm1(vdouble x) {
    vdouble series = vsplat(1);
    for (int n = 10; n > 1; n--) series = 1 + x * (1. / n) * series;
    return vselect((vlong)(vabs(x) < 0.125), x * series, vexp(x) - 1);
}

#endif
