/* What vector.h and lanes.h give, for "vectors" of one lane, in ISO C99. Exported filters use it. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifndef M_PI
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT1_2 0.70710678118654752440
#define M_LN2 0.69314718055994530942
#endif

#define DOUBLE_LANES 1
#define FLOAT_LANES 1
#define INLINE static inline
#define OUT_OF_LINE static inline
#define UNLIKELY(test) (test)

typedef double vdouble;
typedef float vfloat;
typedef int64_t vlong;
typedef uint64_t vulong;
typedef int32_t vint;
typedef uint32_t vuint;

enum { lane = 0 };
#define LANE(vector, i) (vector)
#define EACH_LANE(expression) (expression)
#define MASK(test) (-(vlong)((test) != 0))
#define TO_FLOATS(whole) ((float)(whole))

#define DEFINE_BASICS(f, real, mask, bits)                                                \
    INLINE real vsplat##f(real x) { return x; }                                           \
    INLINE real vload##f(const real *from) { return *from; }                              \
    INLINE void vstore##f(real *to, real x) { *to = x; }                                  \
    INLINE real vselect##f(mask where, real yes, real no) { return where ? yes : no; }    \
    INLINE real vmin##f(real a, real b) { return a < b ? a : b; }                         \
    INLINE real vmax##f(real a, real b) { return a > b ? a : b; }                         \
    INLINE real vabs##f(real x) { return fabs##f(x); }                                    \
    INLINE real vsqrt##f(real x) { return sqrt##f(x); }                                   \
    INLINE real vexp##f(real x) { return exp##f(x); }                                     \
    INLINE real vlog##f(real x) { return log##f(x); }                                     \
    INLINE real vsum##f(real x) { return x; }                                             \
    INLINE bits to_bits##f(real x) { bits b; memcpy(&b, &x, sizeof b); return b; }        \
    INLINE real from_bits##f(bits b) { real x; memcpy(&x, &b, sizeof x); return x; }

DEFINE_BASICS(, double, vlong, vulong)
DEFINE_BASICS(f, float, vint, vuint)

INLINE double vlast(double x) { return x; }
INLINE double vlargest(double x) { return x; }
INLINE double vrunning_sum(double x) { return x; }
INLINE vint vlasti(vint x) { return x; }
INLINE vint vrunning_max(vint x) { return x; }
INLINE vint vmaxi(vint a, vint b) { return a > b ? a : b; }
INLINE int vany(vlong mask) { return mask != 0; }
INLINE double vwiden(const float *from) { return *from; }
INLINE double vgather(const double *from, const int32_t *at) { return from[*at]; }
INLINE double vsin_near_zero(double x) { return sin(x); }
INLINE double vsin(double x) { return sin(x); }
INLINE double vcos(double x) { return cos(x); }
INLINE double vfloor(double x) { return floor(x); }
INLINE double vlog1p(double x) { return log1p(x); }
INLINE double vexpm1(double x) { return expm1(x); }
