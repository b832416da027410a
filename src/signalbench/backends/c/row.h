// What the formulas printed by scalar.py are given.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "functions.h"
#include "vector.h"

#ifdef __GNUC__
#define UNUSED __attribute__((unused))
#else
#define UNUSED
#endif

// What a filter's step returns. The row cannot be taken in after NOT_FINITE; the rest are warnings.
// Mirrored in filters/stepping.py.
enum Status { OK, NOT_FINITE, IMPOSSIBLE, LOST, COLLAPSED };

// Mirrors `Series` in series.py.
typedef struct {
    int64_t steps, input_count;
    const double *p, *y, *inputs, *dt;
} Series;

// The parameters, and what is known about one row before it is observed.
typedef struct {
    const double *p, *u;
    double index, dt;
} Row;

INLINE Row row_of(const Series *series, int64_t t) {
    const double *inputs = series->inputs + t * series->input_count;
    return (Row){series->p, inputs, (double)(t + 1), series->dt[t]};
}

// `x` is the state conditioned on, and `value` the point at which a density is taken.
#define FORMULA(name) \
    static inline void name(UNUSED Row row, UNUSED const double *x, UNUSED const double *value, \
                            double *out)

// The same, for a formula that may call the exact samplers.
#define RANDOM_FORMULA(name) \
    static inline void name(UNUSED Row row, UNUSED const double *x, UNUSED const double *value, \
                            UNUSED uint64_t *stream, double *out)
