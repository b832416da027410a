// The Kalman recursions, on a model that is linearised afresh at every row: by its Jacobian, which
// is exact for a linear model, or by the unscented transform if UNSCENTED is 1.
// Matrices are row-major. All sizes are constants once the helpers are inlined.
#include <string.h>

#include "row.h"

#include "generated.h"

#define N STATES
#define WIDEST (STATES > OBSERVED ? STATES : OBSERVED)
#define FOR(i, n) for (int i = 0; i < (n); i++)
#define LOG_TWO_PI 1.8378770664093454836
// A pivot below this share of its variance is rounding error in a singular covariance.
#define SINGULAR 1e-14

typedef struct {
    double mean[N], covariance[N * N];
} Gaussian;

typedef struct {
    double mean[OBSERVED], covariance[OBSERVED * OBSERVED];
} Observed;

// z = mean + slope (x - E x) + N(0, noise), with m components; and the covariance of z.
typedef struct {
    double mean[WIDEST], slope[WIDEST * N], noise[WIDEST * WIDEST], covariance[WIDEST * WIDEST];
} Linear;

enum Law { TRANSITION, OBSERVATION };

INLINE int size_of(enum Law law) { return law == TRANSITION ? N : OBSERVED; }

// Writes the mean, the covariance and, unless UNSCENTED, the Jacobian of the mean.
INLINE void evaluate(enum Law law, Row row, const double *x, double *out) {
    if (law == TRANSITION) transition(row, x, NULL, out);
    else observation(row, x, NULL, out);
}

// out += a b a', where a is m by k and b is symmetric.
INLINE void add_sandwich(int m, int k, const double *a, const double *b, double *out) {
    FOR(i, m) {
        double ab[WIDEST] = {0};
        FOR(l, k) FOR(j, k) ab[j] += a[i * k + l] * b[l * k + j];
        FOR(j, i + 1) {
            double sum = out[i * m + j];
            FOR(l, k) sum += ab[l] * a[j * k + l];
            out[i * m + j] = sum, out[j * m + i] = sum;
        }
    }
}

// a = L diag(pivot) L', with L unit lower triangular. A singular direction gets a pivot of zero.
INLINE void factor(int m, const double *a, double *lower, double *pivot) {
    FOR(i, m) FOR(j, i + 1) {
        double rest = a[i * m + j];
        FOR(k, j) rest -= lower[i * m + k] * lower[j * m + k] * pivot[k];
        if (j < i) lower[i * m + j] = pivot[j] > 0 ? rest / pivot[j] : 0;
        else pivot[i] = rest <= SINGULAR * a[i * m + i] ? 0 : rest;
    }
}

INLINE void solve_lower(int m, const double *lower, double *v) {
    FOR(i, m) FOR(k, i) v[i] -= lower[i * m + k] * v[k];
}

INLINE void solve_upper(int m, const double *lower, double *v) {
    for (int i = m - 1; i >= 0; i--) FOR(k, i) v[k] -= lower[i * m + k] * v[i];
}

// The regression of the law on 2N + 1 sigma points, with kappa = max(3 - N, 0) so that no weight
// is negative. What the line leaves unexplained joins the noise.
INLINE void unscented(enum Law law, Row row, const Gaussian *x, Linear *z) {
    const int m = size_of(law);
    const double spread = N < 3 ? 3 : N;
    const double centre_weight = 1 - N / spread;
    double lower[N * N], pivot[N], bend[N][WIDEST], shift[WIDEST] = {0};
    double centre[WIDEST * (1 + WIDEST)], up[WIDEST * (1 + WIDEST)], down[WIDEST * (1 + WIDEST)];
    factor(N, x->covariance, lower, pivot);
    evaluate(law, row, x->mean, centre);
    FOR(i, m * m) z->noise[i] = centre_weight * centre[m + i];
    FOR(j, N) {
        double reach = sqrt(spread * pivot[j]), above[N], below[N];
        FOR(i, N) {
            double offset = i < j ? 0 : i == j ? reach : reach * lower[i * N + j];
            above[i] = x->mean[i] + offset, below[i] = x->mean[i] - offset;
        }
        evaluate(law, row, above, up);
        evaluate(law, row, below, down);
        FOR(i, m) {
            z->slope[i * N + j] = reach > 0 ? (up[i] - down[i]) / (2 * reach) : 0;
            bend[j][i] = (up[i] + down[i]) / 2 - centre[i];
            shift[i] += bend[j][i] / spread;
        }
        FOR(i, m * m) z->noise[i] += (up[m + i] + down[m + i]) / (2 * spread);
    }
    FOR(i, m) {
        solve_upper(N, lower, z->slope + i * N);
        z->mean[i] = centre[i] + shift[i];
        FOR(k, m) {
            double *noise = z->noise + i * m + k;
            *noise += centre_weight * shift[i] * shift[k];
            FOR(j, N) *noise += (bend[j][i] - shift[i]) * (bend[j][k] - shift[k]) / spread;
        }
    }
}

INLINE void linearise(enum Law law, Row row, const Gaussian *x, Linear *z) {
    const int m = size_of(law);
    if (UNSCENTED) {
        unscented(law, row, x, z);
    } else {
        double out[WIDEST * (1 + WIDEST + N)];
        evaluate(law, row, x->mean, out);
        FOR(i, m) z->mean[i] = out[i];
        FOR(i, m * m) z->noise[i] = out[m + i];
        FOR(i, m * N) z->slope[i] = out[m + m * m + i];
    }
    FOR(i, m) if (z->noise[i * m + i] < 0) z->mean[i] = NAN;
    FOR(i, m * m) z->covariance[i] = z->noise[i];
    add_sandwich(m, N, z->slope, x->covariance, z->covariance);
}

INLINE void move(Row row, Gaussian *x) {
    Linear z;
    linearise(TRANSITION, row, x, &z);
    memcpy(x->mean, z.mean, sizeof x->mean);
    memcpy(x->covariance, z.covariance, sizeof x->covariance);
}

// Condition x on z = value, given the factors of z's covariance. Joseph's form keeps the
// covariance accurate after a very wide start, where P - K S K' would cancel.
INLINE void condition(int m, const Linear *z, const double *lower, const double *pivot,
                      const double *value, Gaussian *x) {
    double gain[N * WIDEST] = {0}, kept[N * N], covariance[N * N] = {0};
    FOR(i, N) {
        double *k = gain + i * m;
        FOR(j, m) FOR(l, N) k[j] += x->covariance[i * N + l] * z->slope[j * N + l];
        solve_lower(m, lower, k);
        FOR(j, m) k[j] = pivot[j] > 0 ? k[j] / pivot[j] : 0;
        solve_upper(m, lower, k);
        FOR(j, m) x->mean[i] += k[j] * (value[j] - z->mean[j]);
        FOR(l, N) kept[i * N + l] = i == l;
        FOR(j, m) FOR(l, N) kept[i * N + l] -= k[j] * z->slope[j * N + l];
    }
    add_sandwich(N, N, kept, x->covariance, covariance);
    add_sandwich(N, m, gain, z->noise, covariance);
    memcpy(x->covariance, covariance, sizeof covariance);
}

// Condition x on the components of y that are not NaN, and return their log density.
INLINE double update(Row row, const double *y, Gaussian *x) {
    enum { M = OBSERVED };
    Linear z;
    double lower[M * M], pivot[M], value[M], white[M], log_density = 0;
    linearise(OBSERVATION, row, x, &z);
    FOR(i, M) {
        value[i] = y[i];
        if (isnan(y[i])) {  // a pivot of zero drops the component
            value[i] = z.mean[i] = 0;
            FOR(j, N) z.slope[i * N + j] = 0;
            FOR(j, M) z.noise[i * M + j] = 0, z.noise[j * M + i] = 0;
            FOR(j, M) z.covariance[i * M + j] = 0, z.covariance[j * M + i] = 0;
        }
        white[i] = value[i] - z.mean[i];
    }
    factor(M, z.covariance, lower, pivot);
    solve_lower(M, lower, white);
    FOR(i, M) {
        if (pivot[i] != 0)
            log_density -= (LOG_TWO_PI + log(pivot[i]) + white[i] * white[i] / pivot[i]) / 2;
        else if (fabs(white[i]) > 1e-8 * (fabs(value[i]) + fabs(z.mean[i])))
            log_density = -INFINITY;  // the model was certain of another value
    }
    condition(M, &z, lower, pivot, value, x);
    return log_density;
}

INLINE int is_finite(const Gaussian *x) {
    int finite = 1;
    FOR(i, N) finite &= isfinite(x->mean[i]) && isfinite(x->covariance[i * N + i]);
    return finite;
}

// Each function returns 0, or the row (from 1) at which a moment stopped being finite.

long start(const Series *series, Gaussian *x) {
    double out[N + N * N];
    initial(row_of(series, 0), NULL, NULL, out);
    memcpy(x, out, sizeof out);
    return !is_finite(x);
}

long filter(const Series *series, const Gaussian *first, Gaussian *rows, double *log_densities) {
    Gaussian x = *first;
    for (long t = 0; t < series->steps; t++) {
        Row row = row_of(series, t);
        move(row, &x);
        log_densities[t] = update(row, series->y + t * OBSERVED, &x);
        if (!is_finite(&x) || isnan(log_densities[t])) return t + 1;
        rows[t] = x;
    }
    return 0;
}

// Replace each row by the prediction from the row before it, so that it has seen one row less.
long advance(const Series *series, const Gaussian *first, Gaussian *rows) {
    long fault = 0;
    for (long t = series->steps - 1; t >= 0; t--) {
        rows[t] = t ? rows[t - 1] : *first;
        move(row_of(series, t), rows + t);
        if (!is_finite(rows + t)) fault = t + 1;
    }
    return fault;
}

long observe(const Series *series, const Gaussian *rows, Observed *observed) {
    for (long t = 0; t < series->steps; t++) {
        Linear z;
        linearise(OBSERVATION, row_of(series, t), rows + t, &z);
        FOR(i, OBSERVED) if (!isfinite(z.mean[i])) return t + 1;
        memcpy(observed[t].mean, z.mean, sizeof observed->mean);
        memcpy(observed[t].covariance, z.covariance, sizeof observed->covariance);
    }
    return 0;
}

// Rauch, Tung and Striebel's pass over filtered rows: condition on the next row's smoothed mean,
// with its smoothed covariance carried back through the gain as if it were noise.
long smooth(const Series *series, Gaussian *rows) {
    for (long t = series->steps - 2; t >= 0; t--) {
        Linear z;
        double lower[N * N], pivot[N];
        linearise(TRANSITION, row_of(series, t + 1), rows + t, &z);
        factor(N, z.covariance, lower, pivot);
        FOR(i, N * N) z.noise[i] += rows[t + 1].covariance[i];
        condition(N, &z, lower, pivot, rows[t + 1].mean, rows + t);
        if (!is_finite(rows + t)) return t + 1;
    }
    return 0;
}
