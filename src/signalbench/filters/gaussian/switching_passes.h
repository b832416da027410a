// The switching filter's passes over a series, which are called as those of passes.h are.
// A track holds all the nodes of one row after another.
#pragma once

#include "track.h"

int64_t state_bytes(void) { return sizeof(State); }

int64_t filter(const Series *series, State *s, double *log_densities, double (*expected)[M],
               double (*described)[DESCRIBED], int64_t begin, int64_t end) {
    if (!begin && init(s, series->p, NULL)) return 1;
    for (int64_t t = begin; t < end; t++) {
        double *variance = expected[series->steps + t];
        const Row row = row_of(series, t);
        if (step(s, row, series->y + t * M, log_densities + t, expected[t], variance) == NOT_FINITE)
            return t + 1;
        describe(s, described[t]);
    }
    return 0;
}

// Each row, given those up to `horizon` before it.
int64_t predict_rows(const Series *series, State *s, int64_t horizon, double (*expected)[M],
                     double (*quantiles)[M][LEVELS], double (*described)[DESCRIBED], int64_t begin,
                     int64_t end) {
    SCRATCH State ahead;
    double blank[M], log_density, mean[M], variance[M];
    FOR(i, M) blank[i] = NAN;
    if (!begin) init(s, series->p, NULL);
    for (int64_t t = begin; t < end && t + horizon <= series->steps; t++) {
        ahead = *s;
        for (int64_t k = t; k < t + horizon; k++) {
            if (step(&ahead, row_of(series, k), blank, &log_density, mean, variance)) return k + 1;
            if (t && k + 1 < t + horizon) continue;
            FOR(i, M) expected[k][i] = mean[i], expected[series->steps + k][i] = variance[i];
            if (quantiles) forecast_quantiles(&ahead, mean, variance, quantiles[k]);
            describe(&ahead, described[k]);
        }
        step(s, row_of(series, t), series->y + t * M, &log_density, mean, variance);
    }
    return 0;
}

// Filter again, and keep what the backward passes and the residuals need.
int64_t record(const Series *series, State *s, int64_t *to, double (*shares)[EDGES],
               double (*below)[M], double *last_weights, int64_t begin, int64_t end) {
    const Track out = track_in(to);
    if (!begin) init(s, series->p, NULL);
    for (int64_t t = begin; t < end; t++) {
        double log_density, density;
        take_in(s, row_of(series, t), series->y + t * M, &log_density, shares[t]);
        FOR(i, M) below[t][i] = probability_below(s, i, series->y[t * M + i], &density);
        for (int64_t j = 0, k = t * NODES; j < NODES; j++, k++) {
            if (!store(out, k, &s->nodes[j].x, k - 1, false)) return FULL;
            last_weights[j] = s->nodes[j].weight;
        }
    }
    return 0;
}

// The belief at the start of an edge from row t, and the edge's line.
RARE void retrace(const Series *series, Track in, int64_t t, int e, Gaussian *x, Linear *z) {
    double room[INPUTS + 1];
    read_gaussian(in, t * NODES + edges[e].from, x);
    approximate(TRANSITION, along(row_of(series, t + 1), edges[e].branch, room), x, false, z);
}

// As Kim's smoother, it takes the rows after a node to say no more of the edge that led there.
int64_t smooth(const Series *series, State *later, int64_t *from, double (*shares)[EDGES],
               const double *last_weights, double (*described)[DESCRIBED], int64_t begin,
               int64_t end) {
    const Track in = track_in(from);
    SCRATCH Mixture mixtures[NODES];
    SCRATCH Gaussian x;
    SCRATCH Linear z;
    memset(mixtures, 0, sizeof mixtures);
    for (int64_t t = end - 1; t >= begin; t--) {
        const bool last = t + 1 == series->steps;
        for (int e = 0; e < EDGES && !last; e++) {
            Node *next = later->nodes + edges[e].to;
            if (next->weight * shares[t + 1][e] < NEGLIGIBLE) continue;
            retrace(series, in, t, e, &x, &z);
            look_back(&x, &z, 1, &next->x);
            if (!is_finite(&x)) return t + 1;
            mix_in(mixtures + edges[e].from, next->weight * shares[t + 1][e], &x);
        }
        for (int j = 0; j < NODES; j++) {
            Node *node = later->nodes + j;
            if (last) read_gaussian(in, t * NODES + j, &node->x);
            node->weight = last ? last_weights[j] : merge(mixtures + j, &node->x);
        }
        describe(later, described[t]);
    }
    return 0;
}

// As in passes.h. Each path is in one of the `nodes`, from the last row on, and picks the edge that
// led there by its own of the (steps, count) `uniforms`.
int64_t paths(const Series *series, int64_t *from, double (*shares)[EDGES], int64_t count,
              int64_t *nodes, double *uniforms, double (*drawn)[N], int64_t begin, int64_t end) {
    const Track in = track_in(from);
    SCRATCH Gaussian x, later;
    SCRATCH Linear z;
    SCRATCH Backward b;
    memset(&b, 0, sizeof b);
    for (int64_t t = end - 1; t >= begin; t--) {
        double (*own)[N] = drawn + t * count, *left = uniforms + t * count;
        if (t + 1 == series->steps) {
            for (int64_t k = 0; k < count; k++) {
                read_gaussian(in, t * NODES + nodes[k], &x);
                draw_from(x.mean, &x.spread, own[k]);
            }
            continue;
        }
        for (int e = 0; e < EDGES; e++) {
            if (shares[t + 1][e] == 0) continue;
            retrace(series, in, t, e, &x, &z);
            read_gaussian(in, (t + 1) * NODES + edges[e].to, &later);
            prepare_backward(&x.spread, &z, 1, &later.spread, &b);
            for (int64_t k = 0; k < count; k++) {
                // The margin is for the rounding of shares that sum to 1.
                if (nodes[k] != edges[e].to || left[k] < 0) continue;
                if ((left[k] -= shares[t + 1][e] * (1 + 1e-12)) >= 0) continue;
                nodes[k] = edges[e].from;
                draw_from(x.mean, &x.spread, own[k]);
                shift_back(&b, z.mean, own[k + count], own[k]);
            }
        }
    }
    return 0;
}
