// A finite chain that is given as arrays, with no model; see arrays.py.
#include <string.h>

#include "recursions.h"

// `filtered` begins with the row before the first.
int64_t forward(int64_t steps, int64_t count, const double *matrix, const double *fits,
                double *filtered, double *predicted, double *log_densities) {
    FOR(t, steps) {
        double *prior = memset(predicted + t * count, 0, count * sizeof(double));
        const double *before = filtered + t * count;
        FOR(i, count) spread(count, before[i], matrix + i * count, prior);
        log_densities[t] = weigh(count, prior, fits + t * count, filtered + (t + 1) * count);
    }
    return OK;
}

// The filtered `rows` become smoothed.
int64_t backward(int64_t steps, int64_t count, const double *matrix, const double *predicted,
                 double *rows, double *ratios) {
    for (int64_t t = steps - 1; t > 0; t--) {
        double *before = rows + (t - 1) * count;
        find_ratios(count, before + count, predicted + t * count, ratios);
        FOR(i, count) before[i] *= dot(count, matrix + i * count, ratios);
        normalise(count, before);
    }
    return OK;
}

// `values` is (size, count), and `order` sorts each of its rows.
int64_t summarise(int64_t steps, int64_t count, int64_t size, const double *values,
                  const int64_t *order, const double *probabilities, int64_t level_count,
                  const double *levels, double *means, double *variances, double *quantiles) {
    FOR(t, steps) FOR(k, size) {
        const double *p = probabilities + t * count, *x = values + k * count;
        const double mean = *means++ = dot(count, p, x);
        double variance = 0, through = 0;
        int64_t reached = 0;
        FOR(rank, count) {
            const int64_t j = order[k * count + rank];
            variance += p[j] * (x[j] - mean) * (x[j] - mean);
            through = rank < count - 1 ? through + p[j] : 1;
            while (reached < level_count && !(levels[reached] > through)) quantiles[reached++] = x[j];
        }
        *variances++ = variance, quantiles += level_count;
    }
    return OK;
}
