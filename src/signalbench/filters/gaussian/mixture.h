// Merge several Gaussians into the one that has their mean and covariance.
#pragma once

#include "steps.h"

// The moments of a mixture, as its parts come (West 1979). It starts as zeros. The covariance stays
// factored, since a sum would lose a narrow direction beside a wide one.
typedef struct {
    double total;
    Gaussian x;
} Mixture;

BULKY void mix_in(Mixture *m, double weight, Gaussian *x) {
    if (!(weight > 0)) return;
    const double kept = m->total / (m->total + weight), share = weight / (m->total + weight);
    m->total += weight;
    if (kept == 0) {
        m->x = *x;
        return;
    }
    SCRATCH double row[STRIDE];
    EACH(j) m->x.spread.weight[j] *= kept;
    EACH(j) {
        FOR_LANES(i, 0, N) AT(row, i) = AT(x->spread.direction[j], i);
        rotate_in(&m->x.spread, share * x->spread.weight[j], row);
    }
    EACH(i) row[i] = wrap(TRANSITION, i, x->mean[i] - m->x.mean[i]);
    EACH(i) m->x.mean[i] = wrap(TRANSITION, i, m->x.mean[i] + share * row[i]);
    rotate_in(&m->x.spread, kept * share, row);
}

// Returns the total weight, and leaves the mixture empty. If it had none, x is left as it was.
BULKY double merge(Mixture *m, Gaussian *x) {
    const double total = m->total;
    if (total > 0) *x = m->x;
    m->total = 0;
    return total;
}
