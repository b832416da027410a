// The Kalman filter of the model in arma.py, in units of its variance s.
//
// The state x_t holds what the past adds to z_t, z_{t+1}, ...: z_t = x_t[0] + e_t, and
// x_{t+1} = (x_t moved up by one) + a z_t + m e_t, with c added to its first element. Every vector
// has n elements and then a zero, which the move brings in.
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define EACH(i) for (int64_t i = 0; i < n; i++)
#define AT(i, j) covariance[(i) * (n + 1) + (j)]

#define SETTLED 1e-9  // the state's variance that counts as none
#define UNKNOWN 1e5   // the variance of a value that is missing among the first

// What `predict` carries from one block of rows to the next.
typedef struct {
    double rows;      // since the first value
    double last;      // value
    double unbroken;  // rows since the last gap
    double missed;    // rows since the last value
    double added;     // by those to a prediction's variance, where no covariance is kept
    double arrays[];  // the state; then its covariance, or else the response to the gap's first error
} Carried;

static double dot(int64_t n, const double *u, const double *v) {
    double sum = 0;
    EACH(i) sum += u[i] * v[i];
    return sum;
}

static void move(int64_t n, double *x, const double *a, double z, const double *gain, double error) {
    EACH(i) x[i] = x[i + 1] + a[i] * z + gain[i] * error;
}

// Moves the covariance up by one, and adds m m' + weight v v'.
static void move_covariance(int64_t n, double *covariance, const double *m, double weight,
                            const double *v) {
    EACH(i) EACH(j) AT(i, j) = AT(i + 1, j + 1) + m[i] * m[j] + weight * (v[i] * v[j]);
}

// For each horizon: the state's weights in the prediction, what c adds, and the variance to come.
static void look_ahead(int64_t n, const double *a, const double *m, double c, int64_t horizon,
                       double *loading, double *drift, double *noise) {
    EACH(i) loading[i] = i == 0;
    *drift = 0, *noise = 1;
    for (int64_t step = 1; step < horizon; step++) {
        double first = dot(n, loading, a), response = first + dot(n, loading, m);
        *drift += c * loading[0], *noise += response * response;
        memmove(loading + 1, loading, (n - 1) * sizeof(double));
        loading[0] = first;
    }
}

// `ahead` is (steps, 2, count): the means and variances that each row's past gives at the horizons.
// It is left as it is until `lags` rows have begun the series. Without `exact` no covariance is kept,
// and after `transient` unbroken rows it counts as settled. `work` is (count + 3, n + count).
void predict(int64_t steps, int64_t n, int64_t lags, int64_t exact, int64_t transient,
             const double *a, const double *m, double c, int64_t count, const int64_t *horizons,
             const double *values, Carried *kept, double *work, double *ahead) {
    double *x = kept->arrays, *covariance = x + n + 1, *response = covariance;
    double *gain = work, *drift = gain + n, *noise = drift + count, *loadings = noise + count;
    for (int64_t k = 0; k < count; k++)
        look_ahead(n, a, m, c, horizons[k], loadings + k * n, drift + k, noise + k);
    if (exact && !kept->rows)
        for (int64_t i = n - 1; i >= 0; i--) EACH(j) AT(i, j) = AT(i + 1, j + 1) + m[i] * m[j];

    for (int64_t t = 0; t < steps; t++) {
        double z = values[t];
        bool seen = !isnan(z);
        if (!kept->rows && !seen) continue;
        if (kept->rows++ < lags) {
            if (seen) kept->last = z;
            move(n, x, a, kept->last, m, 0);
            if (exact) move_covariance(n, covariance, m, seen ? 0 : UNKNOWN, a);
            x[0] += c;
            continue;
        }
        double trace = 0;
        if (exact) EACH(i) trace += AT(i, i);
        if (trace && seen && (trace < SETTLED || kept->unbroken > transient))
            trace = 0, memset(covariance, 0, n * (n + 1) * sizeof(double));
        for (int64_t k = 0; k < count; k++) {
            const double *loading = loadings + k * n;
            double variance = kept->added;
            if (trace) EACH(i) if (loading[i]) variance += loading[i] * dot(n, &AT(i, 0), loading);
            ahead[2 * t * count + k] = drift[k] + dot(n, loading, x);
            ahead[(2 * t + 1) * count + k] = noise[k] + fmax(variance, 0);
        }

        double spread = 1 + (trace ? AT(0, 0) : 0);
        EACH(i) gain[i] = m[i] + (trace ? AT(0, i + 1) : 0);
        if (trace || (exact && !seen)) move_covariance(n, covariance, m, -1 / spread, gain);
        if (seen) {
            move(n, x, a, z, gain, (z - x[0]) / spread);
            kept->unbroken++, kept->missed = kept->added = 0;
        } else {
            // The innovation stays unknown, and so does all that it would have moved.
            move(n, x, a, x[0], gain, 0);
            EACH(i) gain[i] = a[i] + gain[i] / spread;
            if (exact) EACH(i) EACH(j) AT(i, j) += spread * (gain[i] * gain[j]);
            else if (kept->missed++ < transient) {
                if (kept->missed == 1) EACH(i) response[i] = gain[i];
                else move(n, response, a, response[0], gain, 0);
                kept->added += response[0] * response[0];
            }
            kept->unbroken = 0;
        }
        x[0] += c;
    }
}

// The standardised innovations of each column of a `table` without gaps, given its first `lags`
// rows, and their standard deviations. Each column has its own c. With no gap the covariance
// changes by rank one in each row, so only the gain is kept (Morf, Sidhu and Kailath 1974).
// `work` is (columns + 2, n + 1).
void whiten(int64_t rows, int64_t columns, int64_t n, int64_t lags, int64_t exact, const double *a,
            const double *m, const double *c, const double *table, double *work, double *whitened,
            double *deviations) {
    memset(work, 0, (columns + 2) * (n + 1) * sizeof(double));
    double *gain = work, *change = gain + n + 1, spread = 1 + (exact ? dot(n, m, m) : 0);
    EACH(i) gain[i] = m[i] + (exact ? dot(n - i - 1, m, m + i + 1) : 0);
    if (exact) EACH(i) change[i] = gain[i];
    for (int64_t t = 0; t < rows; t++) {
        double deviation = deviations[t] = sqrt(spread);
        for (int64_t k = 0; k < columns; k++) {
            double *x = work + (k + 2) * (n + 1), z = table[t * columns + k];
            double error = t < lags ? 0 : fmax(fmin(z - x[0], 1e50), -1e50);
            whitened[t * columns + k] = error / deviation;
            move(n, x, a, z, gain, error / spread);
            x[0] += c[k];
        }
        if (t < lags || !exact) continue;
        double reflection = change[0] / spread;
        EACH(i) {
            double next = change[i + 1] - reflection * gain[i];
            gain[i] -= reflection * change[i + 1];
            change[i] = fabs(next) < 1e-100 ? 0 : next;  // subnormal numbers are slow
        }
        spread = fmax(spread * (1 - reflection * reflection), 1);
    }
}
