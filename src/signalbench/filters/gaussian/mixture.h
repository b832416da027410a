// Merge several Gaussians into the one that has their mean and covariance.
#pragma once

#include "steps.h"

// The moments of a mixture, as its parts come (West 1979). It starts as zeros.
typedef struct {
    double total, mean[STRIDE];
    Matrix covariance;  // times the total
} Mixture;

INLINE void rescale(Mixture *m, double factor) {
    m->total *= factor;
    EACH(i) FOR_LANES(k, 0, N) AT(m->covariance[i], k) *= factor;
}

ROUTINE void mix_in(Mixture *m, double weight, Gaussian *x) {
    if (!(weight > 0)) return;
    double weights[N], gap[STRIDE] = {0};
    if (m->total == 0) EACH(i) m->mean[i] = x->mean[i];
    EACH(i) weights[i] = weight * x->spread.weight[i];
    EACH(i) gap[i] = wrap(TRANSITION, i, x->mean[i] - m->mean[i]);
    const double share = weight / (m->total + weight);
    add_covariance(N, m->covariance, weights, x->spread.direction);
    EACH(i) add_scaled(0, N, m->covariance[i], m->total * share * gap[i], gap, false);
    EACH(i) m->mean[i] = wrap(TRANSITION, i, m->mean[i] + share * gap[i]);
    m->total += weight;
}

// Returns the total weight, and leaves the mixture empty.
ROUTINE double merge(Mixture *m, Gaussian *x) {
    const double total = m->total;
    if (total > 0) rescale(m, 1 / total);
    load_row(N, m->mean, x->mean);
    factorise(N, &x->spread, m->covariance, 0);
    memset(m, 0, sizeof *m);
    return total;
}
