/* Vectors as wide as the CPU's registers, in the notation that GCC and Clang share.
 *
 * Operators act lane by lane, and a comparison gives a mask: all bits set where it holds.
 * Loads and stores need no alignment. Names that end in f are for single precision.
 * Code that is also to build as PLAIN_C reaches lanes, masks and bits through the macros here. */
#pragma once

#ifdef PLAIN_C
#include "plain.h"
#else

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(VECTOR_BYTES) /* chosen by a build whose results must not depend on the CPU */
#elif defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#define DOUBLE_LANES (VECTOR_BYTES / 8)
#define FLOAT_LANES (VECTOR_BYTES / 4)

#define INLINE static inline __attribute__((always_inline, unused))
#define OUT_OF_LINE static __attribute__((noinline, unused))
#define UNLIKELY(test) __builtin_expect(test, 0)

typedef double vdouble __attribute__((vector_size(VECTOR_BYTES)));
typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t vlong __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vulong __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vuint __attribute__((vector_size(VECTOR_BYTES)));

#define LANE(vector, i) (vector)[i]
#define MASK(test) ((vlong)(test))
#define TO_FLOATS(whole) __builtin_convertvector(whole, vfloat)

INLINE vulong to_bits(vdouble x) { return (vulong)x; }
INLINE vdouble from_bits(vulong bits) { return (vdouble)bits; }
INLINE vuint to_bitsf(vfloat x) { return (vuint)x; }
INLINE vfloat from_bitsf(vuint bits) { return (vfloat)bits; }

/* vmin and vmax return b where either is NaN, as do the instructions that GCC fails to find. */
#if VECTOR_BYTES == 32 && defined(__AVX__)
#define EXTREME(instruction, otherwise) __builtin_ia32_##instruction##256(a, b)
#else
#define EXTREME(instruction, otherwise) otherwise
#endif

#define DEFINE_BASICS(f, packed, vector, scalar, mask, lanes)                           \
    INLINE vector vsplat##f(scalar x) { return x - (vector){0}; }                       \
    INLINE vector vload##f(const scalar *from) {                                        \
        vector x = {0};                                                                 \
        __builtin_memcpy(&x, from, sizeof x);                                           \
        return x;                                                                       \
    }                                                                                   \
    INLINE void vstore##f(scalar *to, vector x) { __builtin_memcpy(to, &x, sizeof x); } \
    INLINE vector vselect##f(mask where, vector yes, vector no) {                       \
        return (vector)((where & (mask)yes) | (~where & (mask)no));                     \
    }                                                                                   \
    INLINE vector vmin##f(vector a, vector b) {                                         \
        return EXTREME(min##packed, vselect##f((mask)(a < b), a, b));                   \
    }                                                                                   \
    INLINE vector vmax##f(vector a, vector b) {                                         \
        return EXTREME(max##packed, vselect##f((mask)(a > b), a, b));                   \
    }                                                                                   \
    INLINE vector vabs##f(vector x) { return (vector)((mask)x & ~(mask)vsplat##f(-0.0)); } \
    INLINE vector vsqrt##f(vector x) {                                                  \
        vector root = {0};                                                              \
        for (int i = 0; i < lanes; i++) root[i] = sqrt##f(x[i]);                        \
        return root;                                                                    \
    }                                                                                   \
    INLINE scalar vsum##f(vector x) {                                                   \
        scalar sum = 0;                                                                 \
        for (int i = 0; i < lanes; i++) sum += x[i];                                    \
        return sum;                                                                     \
    }

DEFINE_BASICS(, pd, vdouble, double, vlong, DOUBLE_LANES)
DEFINE_BASICS(f, ps, vfloat, float, vint, FLOAT_LANES)

/* Adding one of these rounds to a whole number, and leaves it in the sum's lowest bits. */
#define ROUNDER 0x1.8p52
#define ROUNDERF 0x1.8p23f

/* exp(x) = 2^k exp(r) with |r| <= log(2) / 2, by Taylor's series; relative error under 1e-15.
 * Zero below -708 and infinite above 709; NaN stays NaN. */
INLINE vdouble vexp(vdouble x) {
    vdouble shifted = x * M_LOG2E + ROUNDER, k = shifted - ROUNDER;
    vdouble r = x - k * 0x1.62e42feep-1 - k * 0x1.a39ef35793c76p-33; /* log 2 in two parts */
    vdouble r2 = r * r, r4 = r2 * r2;
    vdouble low = (1 / 2. + r * (1 / 6.)) + r2 * (1 / 24. + r * (1 / 120.));
    vdouble middle = (1 / 720. + r * (1 / 5040.)) + r2 * (1 / 40320. + r * (1 / 362880.));
    vdouble high = (1 / 3628800. + r * (1 / 39916800.)) + r2 * (1 / 479001600.);
    vdouble series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    vdouble y = series * (vdouble)(((vulong)shifted + 1023) << 52);
    y = vselect((vlong)(x > 709), vsplat(INFINITY), y);
    return vselect((vlong)(x < -708), vsplat(0), y);
}

/* Relative error under 4e-7. Zero below -87 and infinite above 88; NaN stays NaN. */
INLINE vfloat vexpf(vfloat x) {
    vfloat shifted = x * (float)M_LOG2E + ROUNDERF, k = shifted - ROUNDERF;
    vfloat r = x - k * 0.693359375f + k * 2.12194440e-4f, r2 = r * r;
    vfloat high = (1 / 24.f + r * (1 / 120.f)) + r2 * (1 / 720.f);
    vfloat series = (1 + r) + r2 * ((1 / 2.f + r * (1 / 6.f)) + r2 * high);
    vfloat y = series * (vfloat)(((vuint)shifted + 127) << 23);
    y = vselectf((vint)(x > 88), vsplatf(INFINITY), y);
    return vselectf((vint)(x < -87), vsplatf(0), y);
}

/* log(x) = k log 2 + 2 atanh(s), where x = 2^k m, sqrt(1/2) <= m < sqrt(2) and
 * s = (m - 1) / (m + 1); relative error under 1e-15. Zero, negative numbers, infinity and NaN
 * give what libm gives. */
INLINE vdouble vlog(vdouble x) {
    vlong tiny = (vlong)(x < 0x1p-1022);
    vulong bits = (vulong)vselect(tiny, x * 0x1p54, x), root_half = (vulong)vsplat(M_SQRT1_2);
    vulong moved = bits + ((vulong)vsplat(1) - root_half);
    vdouble k = (vdouble)((moved >> 52) | (vulong)vsplat(0x1p52)) - (0x1p52 + 1023);
    k = vselect(tiny, k - 54, k);
    vdouble m = (vdouble)((moved << 12 >> 12) + root_half);
    vdouble s = (m - 1) / (m + 1), z = s * s, z2 = z * z, z4 = z2 * z2;
    vdouble low = (2 / 3. + z * (2 / 5.)) + z2 * (2 / 7. + z * (2 / 9.));
    vdouble high = (2 / 11. + z * (2 / 13.)) + z2 * (2 / 15. + z * (2 / 17.));
    vdouble y = k * M_LN2 + s * (2 + z * (low + z4 * (high + z4 * (2 / 19.))));
    y = vselect((vlong)(x < INFINITY), y, x);
    y = vselect((vlong)(x == 0), vsplat(-INFINITY), y);
    return vselect((vlong)(x < 0), vsplat(NAN), y);
}

/* For positive, finite, normal x only; relative error under 4e-7. */
INLINE vfloat vlogf(vfloat x) {
    vint root_half = (vint)vsplatf((float)M_SQRT1_2), moved = (vint)x - root_half;
    vfloat k = __builtin_convertvector(moved >> 23, vfloat);
    vfloat m = (vfloat)((moved & 0x7fffff) + root_half);
    vfloat s = (m - 1) / (m + 1), z = s * s;
    return k * (float)M_LN2 + s * (2 + z * (2 / 3.f + z * (2 / 5.f + z * (2 / 7.f))));
}

#endif
