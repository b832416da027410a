// The analysis step of the serial ensemble square-root filter (Whitaker and Hamill 2002).
// An ensemble is a matrix with a row for each member. No size is known until it runs.
#include <math.h>
#include <string.h>

#define FOR(i, n) for (long i = 0; i < (n); i++)

// What one row says about the inflation.
typedef struct {
    double score;      // the slope of its log density in the logarithm of the ensemble's variance
    double influence;  // the sum of the sensors' gains on themselves
} Evidence;

// Mirrors `Layout` in analysis.py.
typedef struct {
    long members, states, observed, reflections, correlated;
    const double *state_taper;     // (observed, states)
    const double *observed_taper;  // (observed, observed)
    double *ensembles;             // of the rows in the smoother's window; the last is this row's
    double *expected;              // the ensemble of the observation's mean
    double *y;                     // NaN where missing
    double *noise;                 // its variances, or if `correlated` its covariance
    double *normals;               // (reflections, members)
    double *scratch;               // 2 members + max(states, observed) numbers
    Evidence *evidence;
} Layout;

// Regress each column on `predictor`, which has mean zero, and add its slope times `change`.
static void regress(long members, long width, long stride, double *restrict ensemble,
                    const double *restrict predictor, const double *restrict change,
                    const double *restrict taper, double *restrict slope) {
    FOR(j, width) slope[j] = 0;
    // About the first member, since the sum would cancel on a state that is far from zero.
    for (long e = 1; e < members; e++)
        FOR(j, width) slope[j] += predictor[e] * (ensemble[e * stride + j] - ensemble[j]);
    if (taper) FOR(j, width) slope[j] *= taper[j];
    FOR(e, members) FOR(j, width) ensemble[e * stride + j] += change[e] * slope[j];
}

static double centre(long members, const double *column, long stride, double *anomalies) {
    double mean = 0;
    FOR(e, members) mean += column[e * stride] - column[0];
    mean = column[0] + mean / members;
    FOR(e, members) anomalies[e] = column[e * stride] - mean;
    return mean;
}

// Take the noise that they share with component i out of the later components.
static void decorrelate(const Layout *a, long i) {
    const long m = a->observed;
    const double *own = a->noise + i * m;
    for (long k = i + 1; k < m; k++) {
        if (own[k] == 0 || !(own[i] > 0)) continue;
        const double share = own[k] / own[i];
        a->y[k] -= share * a->y[i];
        FOR(e, a->members) a->expected[e * m + k] -= share * a->expected[e * m + i];
        for (long l = k; l < m; l++) a->noise[k * m + l] -= share * own[l];
    }
}

// Update the ensembles from `first` to `last` by y, and return its log density.
double assimilate(const Layout *a, long first, long last) {
    const long members = a->members, n = a->states, m = a->observed;
    double *anomalies = a->scratch, *change = anomalies + members, *slope = change + members;
    double log_density = 0;
    *a->evidence = (Evidence){0, 0};
    FOR(i, m) {
        if (isnan(a->y[i])) continue;
        if (a->correlated) decorrelate(a, i);
        const double mean = centre(members, a->expected + i, m, anomalies), error = a->y[i] - mean;
        const double noise = fmax(a->noise[a->correlated ? i * m + i : i], 0);
        double spread = 0;
        FOR(e, members) spread += anomalies[e] * anomalies[e] / (members - 1);
        const double variance = spread + noise;
        if (variance <= 1e-26 * mean * mean) {  // the members agree to within rounding
            if (fabs(error) > 1e-8 * (fabs(mean) + fabs(a->y[i]))) log_density = -INFINITY;
            continue;
        }
        const double surprise = error * error / variance;
        log_density -= (log(2 * M_PI * variance) + surprise) / 2;
        // An outlier counts as four standard deviations.
        a->evidence->score += spread / variance * (fmin(surprise, 16) - 1) / 2;
        a->evidence->influence += spread / variance;
        const double shrinkage = 1 / (1 + sqrt(noise / variance));
        FOR(e, members) change[e] = (error - shrinkage * anomalies[e]) / (variance * (members - 1));
        for (long w = first; w <= last; w++)
            regress(members, n, n, a->ensembles + w * members * n, anomalies, change,
                    a->state_taper + i * n, slope);
        regress(members, m - i - 1, m, a->expected + i + 1, anomalies, change,
                a->observed_taper + i * m + i + 1, slope);
    }
    return log_density;
}

// Mix the members by random reflections that keep their mean and covariance. Otherwise the spread
// of a nonlinear model gathers in one stray member (Sakov and Oke 2008).
void rotate(const Layout *a, long first, long last) {
    const long members = a->members, n = a->states;
    double *normal = a->scratch, *change = normal + members, *slope = change + members;
    FOR(r, a->reflections) {
        double length = 0;
        centre(members, a->normals + r * members, 1, normal);
        FOR(e, members) length += normal[e] * normal[e];
        FOR(e, members) change[e] = -2 * normal[e] / length;
        for (long w = first; w <= last; w++)
            regress(members, n, n, a->ensembles + w * members * n, normal, change, NULL, slope);
    }
}

// Writes each column's mean, and then each one's variance.
void summarise(long members, long width, const double *restrict ensemble, double *restrict mean) {
    double *restrict variance = mean + width;
    memset(mean, 0, 2 * width * sizeof(double));
    FOR(e, members) FOR(j, width) mean[j] += ensemble[e * width + j] - ensemble[j];
    FOR(j, width) mean[j] = ensemble[j] + mean[j] / members;
    FOR(e, members) FOR(j, width) {
        const double anomaly = ensemble[e * width + j] - mean[j];
        variance[j] += anomaly * anomaly;
    }
    FOR(j, width) variance[j] /= members - 1;
}
