// The analysis step of the serial ensemble square-root filter (Whitaker and Hamill 2002).
// An ensemble is a matrix with a row for each member. No size is known until it runs.
#include <stdbool.h>
#include <stddef.h>

#include "effect.h"
#include "vector.h"

#define FOR(i, n) for (int64_t i = 0; i < (n); i++)
#define UNROLL _Pragma("GCC unroll 4")

// What one row says about the inflation.
typedef struct {
    double score;      // the slope of its log density in the logarithm of the ensemble's variance
    double influence;  // the sum of the sensors' gains on themselves
} Evidence;

// Mirrors `Layout` in analysis.py.
typedef struct {
    int64_t members, states, observed, reflections, correlated;
    const double *state_taper;     // (observed, states)
    const double *observed_taper;  // (observed, observed)
    double *ensembles;             // of the rows in the smoother's window; the last is this row's
    double *expected;              // the ensemble of the observation's mean, before any clipping
    double *y;                     // NaN where missing
    double *noise;                 // its variances, or if `correlated` its covariance
    double *limits;                // (2, observed): at which readings are clipped
    double *normals;               // (reflections, members)
    double *forecast, *analysed;   // (2, states): this row's mean and variance, before and after
    double *factors;               // (states): the inflation of each
    double *inflated;              // the ensemble that goes on to the next row
    double *scratch;               // 2 members + states numbers
    Evidence *evidence;
} Layout;

// Regress each column on `predictor`, which has mean zero, and add its slope times `change`. The
// sums are about the first member, since they would cancel on a state that is far from zero.
#define DEFINE_REGRESS(name, Lanes)                                                              \
    INLINE void name(int64_t members, int64_t stride, double *column, const double *predictor,         \
                     const double *change, Lanes taper) {                                        \
        Lanes first = *(Lanes *)column, even = {0}, odd = {0};                                   \
        UNROLL for (int64_t e = members % 2; e < members; e += 2) {                                 \
            even += predictor[e] * (*(Lanes *)(column + e * stride) - first);                    \
            odd += predictor[e + 1] * (*(Lanes *)(column + (e + 1) * stride) - first);           \
        }                                                                                        \
        const Lanes slope = taper * (even + odd);                                                \
        UNROLL FOR(e, members) *(Lanes *)(column + e * stride) += change[e] * slope;             \
    }

typedef double Columns __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
DEFINE_REGRESS(regress_columns, Columns)
DEFINE_REGRESS(regress_column, double)

// That, for at least the columns from `from` on. A `taper` weights each slope.
static void regress(int64_t members, int64_t from, int64_t width, double *ensemble, const double *predictor,
                    const double *change, const double *taper) {
    int64_t j = from / DOUBLE_LANES * DOUBLE_LANES;
    for (; j + DOUBLE_LANES <= width; j += DOUBLE_LANES) {
        const vdouble weights = taper ? vload(taper + j) : vsplat(1);
        if (vsum(weights) > 0) regress_columns(members, width, ensemble + j, predictor, change, weights);
    }
    for (j = j > from ? j : from; j < width; j++)
        regress_column(members, width, ensemble + j, predictor, change, taper ? taper[j] : 1);
}

// Write a column's distances from its mean, and the sum of their squares. Returns the mean.
static double centre(int64_t members, const double *column, int64_t stride, double *anomalies,
                     double *squares) {
    double shift = 0, sum = 0;
    FOR(e, members) {
        const double distance = anomalies[e] = column[e * stride] - column[0];
        shift += distance, sum += distance * distance;
    }
    shift /= members, *squares = sum - members * shift * shift;
    FOR(e, members) anomalies[e] -= shift;
    return column[0] + shift;
}

// Take the noise that they share with component i out of the later components.
static void decorrelate(const Layout *a, int64_t i) {
    const int64_t m = a->observed;
    const double *own = a->noise + i * m;
    for (int64_t k = i + 1; k < m; k++) {
        if (own[k] == 0 || !(own[i] > 0)) continue;
        const double share = own[k] / own[i];
        a->y[k] -= share * a->y[i];
        FOR(e, a->members) a->expected[e * m + k] -= share * a->expected[e * m + i];
        for (int64_t l = k; l < m; l++) a->noise[k * m + l] -= share * own[l];
    }
}

// Mix the members by random reflections that keep their mean and covariance. Otherwise the spread
// of a nonlinear model gathers in one stray member (Sakov and Oke 2008).
static void rotate(const Layout *a, int64_t first, int64_t last) {
    const int64_t members = a->members, n = a->states;
    double *normal = a->scratch, *change = normal + members, squares;
    FOR(r, a->reflections) {
        centre(members, a->normals + r * members, 1, normal, &squares);
        FOR(e, members) change[e] = -2 / squares * normal[e];
        for (int64_t w = first; w <= last; w++)
            regress(members, 0, n, a->ensembles + w * members * n, normal, change, NULL);
    }
}

// Update the ensembles from `first` to `last` by y, and return its log density.
double assimilate(const Layout *a, int64_t first, int64_t last) {
    const int64_t members = a->members, n = a->states, m = a->observed;
    double *anomalies = a->scratch, *change = anomalies + members, squares;
    double log_density = 0;
    *a->evidence = (Evidence){0, 0};
    FOR(i, m) {
        if (isnan(a->y[i])) continue;
        if (a->correlated) decorrelate(a, i);
        const double mean = centre(members, a->expected + i, m, anomalies, &squares);
        const double side = clipped_side(a->y[i], a->limits[i], a->limits[m + i]);
        const double spread = squares / (members - 1);
        double noise = fmax(a->noise[a->correlated ? i * m + i : i], 0), error = a->y[i] - mean;
        // The members may agree to within rounding.
        if (spread + noise <= 1e-26 * mean * mean || isnan(side)) {
            const bool differs = fabs(error) > 1e-8 * (fabs(mean) + fabs(a->y[i]));
            if (differs && !(side * error < 0)) log_density = -INFINITY;
            continue;
        }
        if (side != 0) {  // take the Gaussian reading that has the same effect
            const Effect e = clipped_effect(error, spread, noise, side);
            log_density += e.log_density;
            if (e.information == 0) continue;
            noise = e.kept / e.information, error = e.score / e.information;
        }
        const double variance = spread + noise, surprise = error * error / variance;
        if (side == 0) log_density -= (log(2 * M_PI * variance) + surprise) / 2;
        // An outlier counts as four standard deviations.
        a->evidence->score += spread / variance * (fmin(surprise, 16) - 1) / 2;
        a->evidence->influence += spread / variance;
        const double shrinkage = 1 / (1 + sqrt(noise / variance)), gain = 1 / (variance * (members - 1));
        FOR(e, members) change[e] = gain * (error - shrinkage * anomalies[e]);
        for (int64_t w = first; w <= last; w++)
            regress(members, 0, n, a->ensembles + w * members * n, anomalies, change,
                    a->state_taper + i * n);
        regress(members, i + 1, m, a->expected, anomalies, change, a->observed_taper + i * m);
    }
    rotate(a, first, last);
    return log_density;
}

INLINE void average(int64_t members, int64_t width, const double *restrict ensemble, double *restrict mean) {
    FOR(j, width) mean[j] = 0;
    FOR(e, members) FOR(j, width) mean[j] += ensemble[e * width + j] - ensemble[j];
    FOR(j, width) mean[j] = ensemble[j] + mean[j] / members;
}

// Writes each column's mean, and then each one's variance.
void summarise(int64_t members, int64_t width, const double *restrict ensemble, double *restrict mean) {
    double *restrict variance = mean + width;
    average(members, width, ensemble, mean);
    FOR(j, width) variance[j] = 0;
    FOR(e, members) FOR(j, width) {
        const double anomaly = ensemble[e * width + j] - mean[j];
        variance[j] += anomaly * anomaly;
    }
    FOR(j, width) variance[j] /= members - 1;
}

// Write the ensemble `last` into `inflated`, with its distances from the mean times `factors`.
//
// Unless they are `uniform`, each state gets back the same share of the spread that the update took
// from it (Whitaker and Hamill 2012), so that a typically narrowed one has the `factor`. None ends
// up wider than its `forecast`, and a state that no sensor sees is left alone.
void inflate(const Layout *a, int64_t last, double factor, int64_t uniform) {
    const int64_t members = a->members, n = a->states;
    const double *restrict from = a->ensembles + last * members * n;
    const double *restrict before = a->forecast + n, *restrict mean = a->analysed;
    double *restrict to = a->inflated, *restrict factors = a->factors, sum = 0, squares = 0;
    FOR(j, n) {
        const double taken = factors[j] = fmin(fmax(sqrt(before[j] / mean[n + j]) - 1, 0), 1e6);
        sum += taken, squares += taken * taken;
    }
    const double share = squares > 0 ? fmin((factor - 1) * sum / squares, 1) : 0;
    FOR(j, n) factors[j] = uniform ? factor : 1 + share * factors[j];
    FOR(e, members) FOR(j, n) to[e * n + j] = mean[j] + factors[j] * (from[e * n + j] - mean[j]);
}
