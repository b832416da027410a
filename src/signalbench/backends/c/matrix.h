/* Square matrices of the state's size, small enough for the compiler to unroll. */
#pragma once

#include <string.h>

#include "vector.h"

#define N STATES
#define EACH(i) for (int i = 0; i < N; i++)

typedef double Matrix[N][N];

INLINE double dot(const double *a, const double *b) {
    double sum = a[0] * b[0];
    for (int i = 1; i < N; i++) sum += a[i] * b[i];
    return sum;
}

INLINE void multiply(Matrix out, Matrix a, Matrix b) {
    EACH(i) EACH(j) {
        out[i][j] = a[i][0] * b[0][j];
        for (int k = 1; k < N; k++) out[i][j] += a[i][k] * b[k][j];
    }
}

INLINE void transpose(Matrix out, Matrix a) { EACH(i) EACH(j) out[i][j] = a[j][i]; }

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
    memset(out, 0, sizeof(Matrix));
    EACH(j) {
        const double pivot = a[j][j] - dot(out[j], out[j]);
        if (!(pivot > 1e-12 * fabs(a[j][j]))) continue;
        for (int i = j + 1; i < N; i++) out[i][j] = (a[i][j] - dot(out[i], out[j])) / sqrt(pivot);
        out[j][j] = sqrt(pivot);
    }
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
