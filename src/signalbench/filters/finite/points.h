// What a chain and a grid share, as weights on a set of states.
//
// The includer defines the type `Points`, `count_of(points)`, `weights_of(points)` and
// `state_at(points, i, x)`; and the formula `observation`, of the means and then the variances.
#pragma once

#include "row.h"

// The means and the variances of the state, or else of the observation.
INLINE void average(Row row, const Points *points, bool of_state, double *mean, double *variance) {
    static const double of_sensors[OBSERVED] = {OBSERVED_PERIODS}, of_states[STATES] = {STATE_PERIODS};
    const double *periods = of_state ? of_states : of_sensors;
    const int size = of_state ? STATES : OBSERVED;
    enum { CENTRE, MEAN, VARIANCE, PASSES, WIDEST = STATES > OBSERVED ? STATES : OBSERVED };
    double sine[WIDEST] = {0}, cosine[WIDEST] = {0}, centre[WIDEST] = {0};
    bool angles = false;
    FOR(k, size) mean[k] = variance[k] = 0, angles |= periods[k] != 0;
    for (int pass = angles ? CENTRE : MEAN; pass < PASSES; pass++) {
        FOR(i, count_of(points)) {
            double x[STATES], given[2 * WIDEST] = {0}, weight = weights_of(points)[i];
            if (weight == 0) continue;
            state_at(points, i, of_state ? given : x);
            if (!of_state) observation(row, x, NULL, given);
            FOR(k, size) {
                const double offset = wrap_angle(given[k] - centre[k], periods[k]);
                if (pass == MEAN) mean[k] += weight * offset;
                if (pass == VARIANCE) variance[k] += weight * (given[size + k] + pow(offset - mean[k], 2));
                if (pass == CENTRE && periods[k]) {
                    sine[k] += weight * sin(2 * M_PI * offset / periods[k]);
                    cosine[k] += weight * cos(2 * M_PI * offset / periods[k]);
                }
            }
        }
        if (pass == CENTRE) FOR(k, size) centre[k] = periods[k] * atan2(sine[k], cosine[k]) / (2 * M_PI);
    }
    FOR(k, size) mean[k] = wrap_angle(centre[k] + mean[k], periods[k]);
}

// One row of backward sampling. Each path is at the point `later`, and its uniform `level` is
// replaced by its point at this row. `column(context, j, weights)` gives each point's weight, times
// its probability of leading to j. It is asked once for all the paths that are at j.
// `scratch` is `count` numbers, and `links` is `count` and then `paths` more.
INLINE void step_back(int64_t count, int64_t paths, const double *later, double *levels,
                      void (*column)(const void *, int64_t, double *), const void *context,
                      double *scratch, int64_t *links) {
    int64_t *first = links, *next = links + count;
    FOR(j, count) first[j] = -1;
    FOR(path, paths) next[path] = first[(int64_t)later[path]], first[(int64_t)later[path]] = path;
    FOR(j, count) {
        if (first[j] < 0) continue;
        column(context, j, scratch);
        FOR(i, count - 1) scratch[i + 1] += scratch[i];
        for (int64_t path = first[j]; path >= 0; path = next[path]) {
            const double mass = levels[path] * scratch[count - 1];
            int64_t at = 0;
            for (int64_t span = count, half; (half = span / 2); span -= half)
                at += scratch[at + half - 1] <= mass ? half : 0;
            levels[path] = at;
        }
    }
}
