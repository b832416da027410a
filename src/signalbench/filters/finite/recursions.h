// One row of the forward-backward recursions on a finite Markov chain (Rabiner 1989).
#pragma once

#include "row.h"

#define FOR(i, n) for (int64_t i = 0; i < (n); i++)

// Add the share of one state's probability that its `moves` take to each state.
INLINE void spread(int64_t count, double probability, const double *restrict moves,
                   double *restrict prior) {
    FOR(j, count) prior[j] += probability * moves[j];
}

// `fits` are log p(y | state). Returns log p(y). A row that no state can explain is passed over.
INLINE double weigh(int64_t count, const double *prior, const double *fits, double *posterior) {
    double top = -INFINITY, total = 0, mass = 0;
    FOR(j, count) if (prior[j] > 0 && fits[j] > top) top = fits[j];
    FOR(j, count) {
        const bool possible = prior[j] > 0 && fits[j] > -INFINITY;
        total += posterior[j] = prior[j] * (top == -INFINITY ? 1 : possible ? exp(fits[j] - top) : 0);
        mass += prior[j];
    }
    FOR(j, count) posterior[j] /= total;
    return top + log(total / mass);
}

// Each state's smoothed probability over its predicted one.
INLINE void find_ratios(int64_t count, const double *smoothed, const double *prior, double *ratios) {
    FOR(j, count) ratios[j] = prior[j] > 0 ? smoothed[j] / (prior[j] > 1e-305 ? prior[j] : 1e-305) : 0;
}

INLINE double dot(int64_t count, const double *a, const double *b) {
    double sum = 0;
    FOR(j, count) sum += a[j] * b[j];
    return sum;
}

INLINE void normalise(int64_t count, double *probabilities) {
    double total = 0;
    FOR(j, count) total += probabilities[j];
    FOR(j, count) probabilities[j] /= total;
}
