// The gradient of the Kalman and extended Kalman filters' log-likelihood, by one pass backwards.
//
// The forward pass is the filter's own. This is its adjoint: row by row, the slopes of the likelihood
// in each part's mean, covariance and Jacobian, which `pull_back` turns into slopes in the parameters
// and in the state. So the cost hardly depends on the number of parameters.
//
// With r the slope in a filtered mean, that in its covariance is r r' / 2 + D. In a linear model
// these are the disturbance smoother's r and -N / 2 (Koopman and Shephard 1992). D then owes nothing
// to the data, and settles as the covariances do.
//
// kalman_score.py says whether the model is LINEAR, and whether its JACOBIANS_VARY with the state or
// the fitted parameters. If they do not, their slopes are never needed.
#include "../filters/gaussian/kalman.c"

#include "panel.h"

// `weights` holds the slopes in a part's mean, covariance and Jacobian, one after another. Those in
// the parameters are added to `sums`, and unless LINEAR, those in x are written to `by_state`.
#if MATRICES

// Each AT_ is a field's place among the parameters.
INLINE void pull_back(enum Part part, Row row, const double *x, const double *weights,
                      double *sums, UNUSED double *by_state) {
    const int m = size_of(part);
    const bool moves = part == TRANSITION;
    double *on_state = sums + (moves ? AT_TRANSITION_MATRIX : AT_OBSERVATION_MATRIX);
    double *on_inputs = sums + (moves ? AT_INPUT_MATRIX : AT_FEEDTHROUGH_MATRIX);
    double *noise = sums + (moves ? AT_PROCESS_COVARIANCE : AT_NOISE_COVARIANCE);
    FOR(i, m * m) noise[i] += weights[m + i];
    FOR(i, m) FOR(j, INPUTS) on_inputs[i * INPUTS + j] += weights[i] * row.u[j];
    if (JACOBIANS_VARY) FOR(i, m) EACH(j)
        on_state[i * N + j] += weights[m + m * m + i * N + j] + weights[i] * x[j];
}

ROUTINE void pull_back_initial(UNUSED Row row, const double *weights, double *sums) {
    EACH(i) sums[AT_INITIAL_MEAN + i] += weights[i];
    FOR(i, N * N) sums[AT_INITIAL_COVARIANCE + i] += weights[N + i];
}

#else

// Each formula writes its slopes in the VARYING parameters, and then unless LINEAR in the state.
static const int varying[] = {VARYING};
enum { VARIED = sizeof varying / sizeof *varying };

ROUTINE void pull_back(enum Part part, Row row, const double *x, const double *weights,
                       double *sums, double *by_state) {
    double own[VARIED + N];
    if (part == TRANSITION) transition_slopes(row, x, weights, own);
    else observation_slopes(row, x, weights, own);
    FOR(i, VARIED) sums[varying[i]] += own[i];
    if (!LINEAR) EACH(i) by_state[i] = own[VARIED + i];
}

ROUTINE void pull_back_initial(Row row, const double *weights, double *sums) {
    double own[VARIED + N];
    initial_slopes(row, NULL, weights, own);
    FOR(i, VARIED) sums[varying[i]] += own[i];
}

#endif

// Matrices here are dense, row by row. out = a b, or a' b if `turned`; it is rows by columns.
INLINE void product(int rows, int inner, int columns, double *restrict out, const double *a,
                    bool turned, const double *b) {
    FOR(i, rows) {
        double sums[WIDTH] = {0};
        FOR(k, inner) {
            const double factor = turned ? a[k * rows + i] : a[i * inner + k];
            if (columns < 6 || factor != 0) FOR(j, columns) sums[j] += factor * b[k * columns + j];
        }
        memcpy(out + i * columns, sums, columns * sizeof(double));
    }
}

INLINE void turn(int rows, int columns, double *restrict out, const double *a) {
    FOR(i, rows) FOR(j, columns) out[j * rows + i] = a[i * columns + j];
}

// out = base + factor u v'
INLINE void add_outer(int rows, int columns, double *out, const double *base, double factor,
                      const double *u, const double *v) {
    FOR(i, rows) FOR(j, columns) out[i * columns + j] = base[i * columns + j] + factor * u[i] * v[j];
}

// In place, by sweeps. A component with no variance of its own gets a row and a column of zeros.
INLINE void sweep_out(double *v) {
    double own[M];
    FOR(k, M) own[k] = v[k * M + k];
    FOR(k, M) {
        const double pivot = v[k * M + k] > SINGULAR * own[k] ? 1 / v[k * M + k] : 0;
        v[k * M + k] = 1;
        FOR(j, M) v[k * M + j] *= pivot;
        FOR(i, M) if (i != k) {
            const double factor = v[i * M + k];
            v[i * M + k] = 0;
            FOR(j, M) v[i * M + j] -= factor * v[k * M + j];
        }
    }
}

// What a row's gains are made of. They stay the same once the covariances have settled.
typedef struct {
    double a[N * N], h[M * N];            // the Jacobians; h is zero for what is not seen
    double before[N * N], after[N * N];   // the filtered covariances of the last row and of this
    double ap[N * N];                     // a before
    double precision[M * M], gain[M * N]; // of the innovation, and the transposed Kalman gain
} Gains;

// The parts of the slopes that do not depend on the data.
typedef struct {
    double noise[M * M], h[M * N], predicted[N * N], a[N * N];
} Steady;

ROUTINE void read_covariance(Track track, int64_t t, double *out) {
    SCRATCH Factor spread;
    read_spread(track, t, &spread);
    covariance_of(&spread, out);
}

AUTO_VECTORISED void find_gains(const double *y, const Linear *move, const Linear *sensor, Gains *g) {
    SCRATCH double turned[WIDTH * WIDTH], predicted[N * N], hs[M * N];
    EACH(i) EACH(j) g->a[i * N + j] = move->slope[i][j];
    FOR(i, M) EACH(j) g->h[i * N + j] = isnan(y[i]) ? 0 : sensor->slope[i][j];
    product(N, N, N, g->ap, g->a, false, g->before);
    turn(N, N, turned, g->ap);
    product(N, N, N, predicted, g->a, false, turned);
    EACH(i) EACH(j) predicted[i * N + j] += move->noise[i][j];
    product(M, N, N, hs, g->h, false, predicted);
    turn(M, N, turned, hs);
    product(M, N, M, g->precision, g->h, false, turned);
    FOR(i, M) FOR(k, M) if (!isnan(y[i] + y[k])) g->precision[i * M + k] += sensor->noise[i][k];
    sweep_out(g->precision);
    product(M, M, N, g->gain, g->precision, false, hs);
}

// Carry d back over one row. Returns whether that left it as it was.
AUTO_VECTORISED bool carry_back(const Gains *g, double *d, Steady *s) {
    SCRATCH double kd[M * N], work[WIDTH * WIDTH], turned[WIDTH * WIDTH];
    product(M, N, N, kd, g->gain, false, d);
    turn(M, N, turned, kd);
    product(M, N, M, s->noise, g->gain, false, turned);
    FOR(i, M * M) s->noise[i] -= g->precision[i] / 2;
    if (JACOBIANS_VARY) {
        product(M, N, N, s->h, kd, false, g->after);
        FOR(i, M * N) s->h[i] = -g->gain[i] - 2 * s->h[i];
    }
    product(M, M, N, work, s->noise, false, g->h);
    FOR(i, M * N) kd[i] = work[i] / 2 - kd[i];
    product(N, M, N, work, g->h, true, kd);
    turn(N, N, turned, work);
    FOR(i, N * N) s->predicted[i] = d[i] + (work[i] + turned[i]);
    if (JACOBIANS_VARY) {
        product(N, N, N, s->a, s->predicted, false, g->ap);
        FOR(i, N * N) s->a[i] *= 2;
    }
    product(N, N, N, work, g->a, true, s->predicted);
    turn(N, N, turned, work);
    product(N, N, N, work, g->a, true, turned);
    bool same = true;
    EACH(i) same &= fabs(work[i * N + i] - d[i * N + i]) <= 1e-12 * fabs(d[i * N + i]);
    turn(N, N, turned, work);
    FOR(i, N * N) d[i] = (work[i] + turned[i]) / 2; // an asymmetry from rounding would grow
    return same;
}

// r and d are the slopes in the last row's mean and covariance, and become those in x_0's.
AUTO_VECTORISED void pass_back(const Series *series, Track track, double *r, double *d, double *sums) {
    SCRATCH Gains g;
    SCRATCH Steady s;
    SCRATCH Gaussian x, ahead;
    SCRATCH Linear move, sensor;
    SCRATCH double weights[WIDTH * (1 + WIDTH + N)];
    bool settled = false;
    read_covariance(track, series->steps, g.before);
    for (int64_t t = series->steps - 1; t >= 0; t--) {
        const Row row = row_of(series, t);
        const double *y = series->y + t * M;
        const bool alike = t < series->steps - 1 && track.slots[t] == track.slots[t + 2];
        load_row(N, track.means[t], x.mean);
        linearise(TRANSITION, row, &x, alike, &move);
        EACH(i) move.mean[i] = wrap(TRANSITION, i, move.mean[i]);
        load_row(N, move.mean, ahead.mean);
        linearise(OBSERVATION, row, &ahead, alike, &sensor);
        if (!alike) {
            memcpy(g.after, g.before, sizeof g.after);
            read_covariance(track, t, g.before);
            find_gains(y, &move, &sensor, &g);
        }
        if (!(alike && settled)) settled = carry_back(&g, d, &s);

        double error[M], u[M], k[M], shift[N], other[N], line[N], by_state[N];
        FOR(i, M) error[i] = isnan(y[i]) ? 0 : wrap(OBSERVATION, i, y[i] - sensor.mean[i]);
        product(1, M, M, u, error, false, g.precision);
        product(M, N, 1, k, g.gain, false, r);
        FOR(i, M) weights[i] = u[i] -= k[i];
        add_outer(M, M, weights + M, s.noise, 0.5, u, u);
        if (JACOBIANS_VARY) {
            product(1, M, N, shift, error, false, g.gain);
            product(1, N, N, other, r, false, g.after);
            EACH(i) shift[i] += other[i];
            add_outer(M, N, weights + M + M * M, s.h, 1, u, shift);
        }
        pull_back(OBSERVATION, row, ahead.mean, weights, sums, by_state);

        product(1, M, N, line, u, false, g.h);
        EACH(i) line[i] += r[i], weights[i] = LINEAR ? line[i] : r[i] + by_state[i];
        add_outer(N, N, weights + N, s.predicted, 0.5, line, line);
        if (JACOBIANS_VARY) {
            product(1, N, N, other, line, false, g.ap);
            add_outer(N, N, weights + N + N * N, s.a, 1, line, other);
        }
        pull_back(TRANSITION, row, x.mean, weights, sums, by_state);

        product(1, N, N, r, line, false, g.a);
        if (LINEAR) continue;
        add_outer(N, N, d, d, 0.5, r, r);
        memcpy(r, by_state, sizeof by_state);
        add_outer(N, N, d, d, -0.5, r, r);
    }
}

// The table holds the filter's settings, and the tape a track.
static double score(const Series *series, const double *settings, double *tape, double weight,
                    double *slopes) {
    int64_t *block = (int64_t *)tape;
    block[0] = block[1] = 1 + series->steps;
    const Track track = track_in(block);
    SCRATCH State s;
    double total = 0, log_density;
    if (init(&s, series->p, settings)) return -INFINITY;
    if (slopes) store(track, 0, &s.x, -1, false);
    for (int64_t t = 0; t < series->steps; t++) {
        const Row row = row_of(series, t);
        const bool shared = stays_settled(&s, row, series->y + t * M);
        if (step(&s, row, series->y + t * M, &log_density, NULL, NULL)) return -INFINITY;
        if (slopes) store(track, t + 1, &s.x, track.slots[t], shared);
        total += log_density;
    }
    if (!slopes || !isfinite(total)) return total;
    SCRATCH double first[N + N * N], sums[PARAMETERS];
    memset(first, 0, sizeof first), memset(sums, 0, sizeof sums);
    pass_back(series, track, first, first + N, sums);
    add_outer(N, N, first + N, first + N, 0.5, first, first);
    if (!settings[1]) pull_back_initial(row_of(series, 0), first, sums);
    FOR(i, PARAMETERS) slopes[i] += weight * sums[i];
    return total;
}
