/* A particle filter of one model, whose arithmetic header.py supplies as "generated.h".
 *
 * Each .c file here is one filter: this header, then its proposal, and then step.h. */
#pragma once

#include "cloud.h"
#include "formulas.h"

/* One row, as the formulas take it: the values of y, and then a flag for each that is seen. */
typedef struct {
    Row row;
    double y[2 * OBSERVED];
    int seen; /* whether any is */
} Reading;

INLINE Reading reading(Row row, const double *y) {
    Reading r = {.row = row};
    for (int i = 0; i < OBSERVED; i++) {
        r.y[i] = y[i];
        r.seen |= (int)(r.y[OBSERVED + i] = !isnan(y[i]));
    }
    return r;
}

INLINE Reading reading_at(const Series *s, int64_t t) { return reading(row_of(s, t), s->y + t * OBSERVED); }

/* Mirrors `_Filter` in kernel.py. Of the series, a causal filter's step needs only the parameters. */
typedef struct {
    Series series;
    struct Guide *guide;   /* what a twisted filter knows of later rows, or NULL */
    const double *varying; /* (VARYING, width): the parameters that differ between particles */
    Cloud cloud;
} Filter;

/* Formulas find the parameters that vary after the state. */
INLINE void load_varying(UNUSED const Filter *f, UNUSED int64_t i, UNUSED vdouble *x) {
    for (int j = 0; j < VARYING; j++) x[STATES + j] = vload(f->varying + j * f->cloud.width + i);
}
