/* Dense matrices whose sizes are known when compiling.
 *
 * A Matrix has room for WIDTH rows and columns: those of the state, unless the includer says more.
 * Small ones are worked on number by number, inlined so that the compiler unrolls every loop. If
 * the includer sets PADDED, each row is instead filled up with zeros to a whole number of vectors,
 * and worked on a vector at a time. `Lanes` is that number or vector. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "lanes.h"

#ifndef UNROLL
#define UNROLL /* a pragma for every loop */
#endif
#if defined(__GNUC__) && !defined(PLAIN_C)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(GCC unroll count)
#define RARE static __attribute__((noinline, unused)) /* a function to keep out of a hot loop */
#define RARELY(test) __builtin_expect(test, false)
#else
#define UNROLL_BY(count)
#define RARE static inline
#define RARELY(test) (test)
#endif
#define N STATES
#define FOR(i, n) UNROLL for (int i = 0; i < (n); i++)
#define EACH(i) FOR(i, N)
/* For a body so short that, even in a large matrix, the loop would cost as much. */
#define EACH_SHORT(i, n) UNROLL_BY(8) for (int i = 0; i < (n); i++)

/* A sum below this share of its terms is rounding error, and counts as zero. */
#define SINGULAR 1e-13

#ifndef WIDTH
#define WIDTH N
#endif

#if defined(PADDED) && PADDED
#define ROW_LANES DOUBLE_LANES
#define ROW_BLOCK 8 /* rows of a product that are summed at once, each in a register */
#define ROUTINE static __attribute__((noinline, unused))
#define AT(row, i) (*(Lanes *)((row) + (i))) /* the lanes that begin at entry i */
typedef double Lanes __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
INLINE Lanes magnitude(Lanes x) { return vabs(x); }
INLINE Lanes significant(Lanes sum, Lanes terms) {
    return vselect((vlong)(vabs(sum) < SINGULAR * terms), vsplat(0), sum);
}
INLINE double sum_of_lanes(Lanes x) { return vsum_by_halves(x); }
INLINE Lanes unit_upper(Lanes x, int first) {
    const Lanes place = (Lanes){DOUBLE_LIST(OWN, 0)} + first;
    return vselect(MASK(place > 0), x, vselect(MASK(place == 0), vsplat(1), vsplat(0)));
}
#else
#define ROW_LANES 1
#define ROW_BLOCK 1
#define ROUTINE INLINE
#define AT(row, i) ((row)[i])
typedef double Lanes;
INLINE Lanes magnitude(Lanes x) { return fabs(x); }
INLINE Lanes significant(Lanes sum, Lanes terms) { return fabs(sum) < SINGULAR * terms ? 0 : sum; }
INLINE double sum_of_lanes(Lanes x) { return x; }
/* With zeros before the diagonal and 1 on it, where the lanes begin `first` places after it. */
INLINE Lanes unit_upper(Lanes x, int first) { return first > 0 ? x : first == 0; }
#endif

#define STRIDE ((WIDTH + ROW_BLOCK - 1) / ROW_BLOCK * ROW_BLOCK)
/* The lanes that cover the entries from `first` up to `end`. */
#define FOR_LANES(i, first, end) \
    UNROLL for (int i = (first) / ROW_LANES * ROW_LANES; i < (end); i += ROW_LANES)

typedef double Matrix[STRIDE][STRIDE];

/* The covariance U' diag(weight) U, where U is unit upper triangular and has the rows `direction`
 * (Bierman 1977). It keeps the digits of a narrow direction beside any wide one. */
typedef struct {
    double weight[STRIDE];
    Matrix direction;
} Factor;

INLINE void clear_row(int n, double *row) { FOR_LANES(i, 0, n) AT(row, i) = (Lanes){0}; }

/* Copy n numbers that have no padding into a row. */
INLINE void load_row(int n, const double *from, double *row) {
    AT(row, (n - 1) / ROW_LANES * ROW_LANES) = (Lanes){0};
    memcpy(row, from, n * sizeof(double));
}

/* The inner product of two rows, of which one is zero before `first`. If `exact`, terms that
 * cancel give zero rather than their rounding error. */
INLINE double inner(int first, int n, const double *a, const double *b, bool exact) {
    Lanes sums = {0}, terms = {0};
    FOR_LANES(i, first, n) {
        sums += AT(a, i) * AT(b, i);
        if (exact) terms += magnitude(AT(a, i) * AT(b, i));
    }
    const double sum = sum_of_lanes(sums);
    return exact && fabs(sum) < SINGULAR * sum_of_lanes(terms) ? 0 : sum;
}

/* row += scale * other, where `other` is zero before `first`. `exact` is as for `inner`. */
INLINE void add_scaled(int first, int n, double *row, double scale, const double *other,
                       bool exact) {
    FOR_LANES(i, first, n) {
        const Lanes sum = AT(row, i) + scale * AT(other, i);
        AT(row, i) = exact ? significant(sum, magnitude(AT(row, i))) : sum;
    }
}

/* out += the sum over k of scales[k] times row k of `rows`, whose rows lie `stride` apart. */
INLINE void add_combination(int first, int n, double *out, int count, const double *scales,
                            const double *rows, int stride) {
    FOR_LANES(i, first, n) {
        Lanes sum = AT(out, i);
        FOR(k, count) sum += scales[k] * AT(rows + k * stride, i);
        AT(out, i) = sum;
    }
}

#define EACH_OF_BLOCK(r) UNROLL_BY(8) for (int r = 0; r < ROW_BLOCK; r++)

/* What `add_product` may skip: the zeros of an upper triangular a, or the lower half of out. */
enum Shape { DENSE, TRIANGULAR, SYMMETRIC };

/* out += a b, where a is `rows` by `depth`. For a SYMMETRIC product it is out += a' b. */
ROUTINE void add_product(enum Shape shape, int rows, int depth, int columns, Matrix out, Matrix a,
                         Matrix b) {
    const int down = shape == SYMMETRIC ? 1 : STRIDE, across = shape == SYMMETRIC ? STRIDE : 1;
    UNROLL for (int i = 0; i < rows; i += ROW_BLOCK) FOR_LANES(j, shape == SYMMETRIC ? i : 0, columns) {
        const double *scales = (double *)a + i * down;
        Lanes sums[ROW_BLOCK];
        EACH_OF_BLOCK(r) sums[r] = AT(out[i + r], j);
        UNROLL for (int k = shape == TRIANGULAR ? i : 0; k < depth; k++) {
            EACH_OF_BLOCK(r) sums[r] += scales[r * down + k * across] * AT(b[k], j);
        }
        EACH_OF_BLOCK(r) AT(out[i + r], j) = sums[r];
    }
}

/* out = a', where a is `rows` by `columns`, and its padded rows lie `stride` apart. */
ROUTINE void transpose_part(int rows, int columns, Matrix out, const double *a, int stride) {
    FOR_LANES(i, 0, rows) FOR_LANES(j, 0, columns) {
#if ROW_LANES > 1
        vdouble square[ROW_LANES];
        EACH_SHORT(r, ROW_LANES) square[r] = i + r < rows ? AT(a + (i + r) * stride, j) : (Lanes){0};
        vtranspose(square);
        EACH_SHORT(r, ROW_LANES) AT(out[j + r], i) = square[r];
#else
        out[j][i] = a[i * stride + j];
#endif
    }
}

/* Factor the covariance in the upper half of a, with a weight of zero where it is singular.
 * Returns false if some weight is below the share `sound` of its variance, and so lost digits. */
ROUTINE bool factorise(int n, Factor *out, Matrix a, double sound) {
    bool accurate = true;
    FOR(i, n) {
        double *row = out->direction[i];
        clear_row(i, row);
        FOR_LANES(j, i, n) {
            Lanes sum = AT(a[i], j);
            FOR(k, i) sum -= out->weight[k] * out->direction[k][i] * AT(out->direction[k], j);
            AT(row, j) = sum;
        }
        const double pivot = row[i];
        const bool singular = pivot < SINGULAR * a[i][i] || pivot < 1e-300;
        accurate &= pivot >= sound * a[i][i];
        out->weight[i] = singular ? 0 : pivot;
        const double scale = singular ? 0 : 1 / pivot;
        FOR_LANES(j, i, n) AT(row, j) = unit_upper(AT(row, j) * scale, j - i);
    }
    return accurate;
}

/* The rest is for square matrices of the state's size. */

INLINE double dot(const double *a, const double *b) {
    double sum = -0.; /* unlike zero, the compiler need not add it */
    EACH(i) sum += a[i] * b[i];
    return sum;
}

INLINE void multiply(Matrix out, Matrix a, Matrix b) {
    FOR(i, STRIDE) FOR(j, STRIDE) out[i][j] = -0.;
    add_product(DENSE, N, N, N, out, a, b);
}

INLINE void transpose(Matrix out, Matrix a) { transpose_part(N, N, out, *a, STRIDE); }

/* Gauss-Jordan elimination with partial pivoting, which destroys a. Returns |det a|. */
INLINE double invert(Matrix out, Matrix a) {
    double determinant = 1;
    EACH(i) EACH(j) out[i][j] = i == j;
    EACH(k) {
        int best = k;
        for (int i = k + 1; i < N; i++) best = fabs(a[i][k]) > fabs(a[best][k]) ? i : best;
        determinant *= fabs(a[best][k]);
        const double scale = 1 / a[best][k];
        EACH(j) {
            const double left = a[best][j] * scale, right = out[best][j] * scale;
            a[best][j] = a[k][j], out[best][j] = out[k][j];
            a[k][j] = left, out[k][j] = right;
        }
        EACH(i) {
            const double factor = a[i][k];
            if (i != k) EACH(j) a[i][j] -= factor * a[k][j], out[i][j] -= factor * out[k][j];
        }
    }
    return determinant;
}

/* Cholesky's lower factor, with a column of zeros where a is singular. */
INLINE void root(Matrix out, Matrix a) {
    Factor factor;
    factorise(N, &factor, a, 0);
    EACH(i) EACH(j) out[i][j] = factor.direction[j][i] * sqrt(factor.weight[j]);
}

INLINE void rotate(double *a, double *b, double cosine, double sine) {
    const double first = *a;
    *a = cosine * first - sine * *b;
    *b = sine * first + cosine * *b;
}

/* Multiply the negative eigenvalues of a symmetric matrix by `factor`, by Jacobi's rotations. */
INLINE void scale_negative_part(Matrix a, double factor) {
    Matrix vectors;
    EACH(i) EACH(j) vectors[i][j] = i == j;
    for (int sweep = 0, turned = 1; sweep < 10 && turned; sweep++) {
        turned = 0;
        EACH(p) for (int q = p + 1; q < N; q++) {
            if (!(a[p][q] * a[p][q] > 1e-12 * fabs(a[p][p] * a[q][q]))) continue;
            const double gap = (a[q][q] - a[p][p]) / (2 * a[p][q]);
            const double tangent = copysign(1, gap) / (fabs(gap) + sqrt(1 + gap * gap));
            const double cosine = 1 / sqrt(1 + tangent * tangent), sine = tangent * cosine;
            EACH(k) rotate(&a[k][p], &a[k][q], cosine, sine);
            EACH(k) rotate(&a[p][k], &a[q][k], cosine, sine);
            EACH(k) rotate(&vectors[k][p], &vectors[k][q], cosine, sine);
            a[p][q] = a[q][p] = 0, turned = 1;
        }
    }
    double values[N];
    EACH(k) values[k] = a[k][k] < 0 ? factor * a[k][k] : a[k][k];
    memset(a, 0, sizeof(Matrix));
    EACH(i) EACH(j) EACH(k) a[i][j] += vectors[i][k] * vectors[j][k] * values[k];
}
