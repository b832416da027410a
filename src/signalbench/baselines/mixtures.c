// Quantiles of mixtures of Gaussians; see hidden_markov.py.
#include "inversion.h"

typedef struct {
    int64_t count;
    const double *shares, *means, *deviations;
} Mixture;

static double below(const void *context, double value, double *density) {
    const Mixture *m = context;
    double total = *density = 0;
    for (int64_t k = 0; k < m->count; k++) {
        const double z = (value - m->means[k]) / m->deviations[k] * M_SQRT1_2;
        total += m->shares[k] * erfc(-z) / 2;
        *density += m->shares[k] * exp(-z * z) / m->deviations[k];
    }
    return *density *= M_2_SQRTPI * M_SQRT1_2 / 2, total;
}

// `shares` is (steps, count), `means` (steps, size, count) and `deviations` (size, count). Each
// quantile lies between those of the parts, which are at the normal `scores`.
int64_t quantiles(int64_t size, int64_t count, const double *shares, const double *means,
                  const double *deviations, int64_t level_count, const double *levels,
                  const double *scores, double *out, int64_t begin, int64_t end) {
    for (int64_t at = begin * size; at < end * size; at++) {
        const Mixture m = {count, shares + at / size * count, means + at * count,
                           deviations + at % size * count};
        for (int64_t i = 0; i < level_count; i++) {
            double low = NAN, high = NAN, first = 0;
            for (int64_t k = 0; k < count; k++) {
                const double own = m.means[k] + scores[i] * m.deviations[k];
                low = fmin(low, own), high = fmax(high, own), first += m.shares[k] * own;
            }
            out[at * level_count + i] = quantile_of(below, &m, levels[i], low, high, first, 1e-9);
        }
    }
    return 0;
}
