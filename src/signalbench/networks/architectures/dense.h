/* Linear maps of small batches in single precision, forward and backward.
 *
 * A batch has a row per example. A map's outputs lie in the vector lanes, so that each row's
 * result comes from the same operations in the same order whatever the other rows hold. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "vector.h"

#define BLOCK_ROWS 4
#if VECTOR_BYTES == 64 || defined(__aarch64__)
#define BLOCK_VECTORS 4 /* these have 32 registers, the others 16 */
#else
#define BLOCK_VECTORS 2
#endif

INLINE int64_t round_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

/* c = start + a b. Only a may be strided within a row; c, start and b are `width` wide. */
typedef struct {
    float *c;
    const float *start, *a, *b; /* start is NULL for zero */
    int64_t rows, depth, width;    /* width is a whole number of vectors */
    int64_t start_row, a_row, a_column; /* strides */
} Product;

/* In a register. For AMD's CPUs, GCC would load it again at each use, which takes a third longer. */
INLINE vfloat held(vfloat x) {
#ifdef __AVX__
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* One block of c, summed in registers. `rows` and `vectors` are constants where it is inlined. */
INLINE void multiply_block(const Product *p, int64_t row, int64_t column, int rows, int vectors) {
    vfloat sum[2 * BLOCK_ROWS][BLOCK_VECTORS];
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < vectors; j++) {
            int64_t at = (row + i) * p->start_row + column + j * FLOAT_LANES;
            sum[i][j] = p->start ? vloadf(p->start + at) : vsplatf(0);
        }
    const float *a = p->a + row * p->a_row, *b = p->b + column;
    for (int64_t k = 0; k < p->depth; k++) {
        vfloat shared[BLOCK_VECTORS];
        for (int j = 0; j < vectors; j++) shared[j] = held(vloadf(b + k * p->width + j * FLOAT_LANES));
        for (int i = 0; i < rows; i++)
            for (int j = 0; j < vectors; j++) sum[i][j] += a[i * p->a_row + k * p->a_column] * shared[j];
    }
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < vectors; j++)
            vstoref(p->c + (row + i) * p->width + column + j * FLOAT_LANES, sum[i][j]);
}

INLINE int64_t multiply_columns(const Product *p, int64_t column, int vectors) {
    for (; column + vectors * FLOAT_LANES <= p->width; column += vectors * FLOAT_LANES) {
        int64_t row = 0;
        /* It takes eight independent sums to keep the multipliers busy. */
        for (; vectors == 1 && row + 2 * BLOCK_ROWS <= p->rows; row += 2 * BLOCK_ROWS)
            multiply_block(p, row, column, 2 * BLOCK_ROWS, 1);
        for (; row + BLOCK_ROWS <= p->rows; row += BLOCK_ROWS)
            multiply_block(p, row, column, BLOCK_ROWS, vectors);
        for (; row < p->rows; row++) multiply_block(p, row, column, 1, vectors);
    }
    return column;
}

INLINE void multiply(Product p) {
    multiply_columns(&p, multiply_columns(&p, multiply_columns(&p, 0, BLOCK_VECTORS), 2), 1);
}

/* y = x W'. W has `groups` sets of `outputs` rows, such as an LSTM's four gates. In x, and in
 * each group of y, the row is padded to whole vectors. */
typedef struct {
    int64_t inputs, outputs, groups;
    int64_t x_width, y_width;
    int64_t offset;       /* of W in the flat parameters */
    float *transposed; /* (inputs, y_width): W', for the forward pass */
    float *padded;     /* (y_width, x_width): W, for the backward pass */
    float *gradient;   /* (inputs, y_width): that of W' */
} Dense;

INLINE int64_t dense_size(const Dense *d) { return d->groups * d->outputs * d->inputs; }

/* Where the output of W's `row` lies in a row of y. */
INLINE int64_t dense_lane(const Dense *d, int64_t row) {
    return row / d->outputs * (d->y_width / d->groups) + row % d->outputs;
}

static void dense_prepare_forward(const Dense *d, const float *parameters) {
    memset(d->transposed, 0, d->inputs * d->y_width * sizeof(float));
    for (int64_t row = 0; row < d->groups * d->outputs; row++) {
        const float *from = parameters + d->offset + row * d->inputs;
        float *to = d->transposed + dense_lane(d, row);
        for (int64_t k = 0; k < d->inputs; k++) to[k * d->y_width] = from[k];
    }
}

static void dense_prepare_backward(const Dense *d, const float *parameters) {
    memset(d->gradient, 0, d->inputs * d->y_width * sizeof(float));
    memset(d->padded, 0, d->y_width * d->x_width * sizeof(float));
    for (int64_t row = 0; row < d->groups * d->outputs; row++)
        memcpy(d->padded + dense_lane(d, row) * d->x_width,
               parameters + d->offset + row * d->inputs, d->inputs * sizeof(float));
}

static void dense_write_gradient(const Dense *d, float *gradient) {
    for (int64_t row = 0; row < d->groups * d->outputs; row++) {
        const float *from = d->gradient + dense_lane(d, row);
        float *to = gradient + d->offset + row * d->inputs;
        for (int64_t k = 0; k < d->inputs; k++) to[k] = from[k * d->y_width];
    }
}

/* y = bias + x W', or y += x W' if bias is NULL. */
static void dense_forward(const Dense *d, int64_t rows, const float *x, const float *bias,
                          float *y) {
    multiply((Product){.c = y, .start = bias ? bias : y, .start_row = bias ? 0 : d->y_width,
                       .a = x, .a_row = d->x_width, .a_column = 1, .b = d->transposed,
                       .rows = rows, .depth = d->inputs, .width = d->y_width});
}

/* dx = start + dy W, where start may be NULL or dx itself. */
static void dense_backward(const Dense *d, int64_t rows, const float *dy, const float *start,
                           float *dx) {
    multiply((Product){.c = dx, .start = start, .start_row = d->x_width,
                       .a = dy, .a_row = d->y_width, .a_column = 1, .b = d->padded,
                       .rows = rows, .depth = d->y_width, .width = d->x_width});
}

/* Add x' dy to the map's gradient. */
static void dense_accumulate(const Dense *d, int64_t rows, const float *x, const float *dy) {
    multiply((Product){.c = d->gradient, .start = d->gradient, .start_row = d->y_width,
                       .a = x, .a_row = 1, .a_column = d->x_width, .b = dy,
                       .rows = d->inputs, .depth = rows, .width = d->y_width});
}
