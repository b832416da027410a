// The Kalman filter, predictor and smoother, on a model that is linearised afresh at every row.
//
// The includer says where the line comes from, by defining the two functions declared here.
// Before including this it
// defines what factored.h needs, and
//   STATE_PERIODS, OBSERVED_PERIODS  each component's full turn if it is an angle, and otherwise 0
//   INVARIANT  whether slopes and noises depend on nothing but the parameters and row.dt. The
//              covariances then settle, after which only the means are computed.
//   FILTERING  whether to build the filter, or else the passes after it; that halves the first wait
#pragma once

#include "factored.h"

enum Part { TRANSITION, OBSERVATION };

// Fill in z for this part of the model near x, with padded rows. If `mean_only`, which happens
// only if INVARIANT, nothing but z->mean is read.
ROUTINE void linearise(enum Part part, Row row, const Gaussian *x, bool mean_only, Linear *z);
// The mean of x_0, followed by its covariance.
INLINE void initial_moments(Row row, double *out);

#define FULL (-1)
#define PATIENCE 8  // like rows in a row, before it is worth asking whether they have settled

// A Gaussian for x_0 and for each row: number t + 1 is about row t. Each points to its covariance
// among the `factors`, which rows may share. A factor is stored with its weights on the diagonal.
typedef struct {
    double (*means)[N], (*factors)[N][N];
    long *slots, capacity;
} Track;

// They lie in one block: the capacity, the slots, the means and the factors.
INLINE Track track_in(const Series *series, long *block) {
    double *means = (double *)(block + 2 + series->steps), *factors = means + (1 + series->steps) * N;
    return (Track){(double (*)[N])means, (double (*)[N][N])factors, block + 1, block[0]};
}

INLINE int size_of(enum Part part) { return part == TRANSITION ? N : M; }

// A value or a difference of component i, brought within half a turn of zero if it is an angle.
INLINE double wrap(enum Part part, int i, double value) {
    static const double of_state[WIDTH] = {STATE_PERIODS}, observed[WIDTH] = {OBSERVED_PERIODS};
    const double period = part == TRANSITION ? of_state[i] : observed[i];
    return period ? value - period * rint(value / period) : value;
}

ROUTINE void read_spread(Track track, long t, Factor *x) {
    EACH(j) {
        load_row(N, track.factors[track.slots[t]][j], x->direction[j]);
        x->weight[j] = x->direction[j][j], x->direction[j][j] = 1;
        FOR(i, j) x->direction[j][i] = 0;
    }
}

INLINE void read_gaussian(Track track, long t, Gaussian *x) {
    load_row(N, track.means[t], x->mean);
    read_spread(track, t, &x->spread);
}

// Store x as number t, with its covariance in the slot after `last` unless that one is `shared`.
// Returns 0, or else FULL, or 1 if x is not finite.
ROUTINE int store(Track track, long t, const Gaussian *x, long last, bool shared) {
    double zero = 0;
    EACH(i) zero += 0 * (track.means[t][i] = x->mean[i]);
    const long slot = track.slots[t] = shared ? last : last + 1;
    if (slot == track.capacity) return FULL;
    if (!shared) EACH(j) {
        memcpy(track.factors[slot][j], x->spread.direction[j], N * sizeof(double));
        zero += 0 * (track.factors[slot][j][j] = x->spread.weight[j]);
    }
    return zero != 0;
}

#define STORE(row, ...)                                             \
    do {                                                            \
        const int failure = store(__VA_ARGS__);                     \
        if (failure) return failure == FULL ? FULL : (row) + 1;     \
    } while (0)

// `linearise`, with a mean of NaN where the noise has no valid variance.
INLINE void approximate(enum Part part, Row row, const Gaussian *x, bool mean_only, Linear *z) {
    linearise(part, row, x, mean_only, z);
    if (!mean_only) FOR(i, size_of(part)) {
        if (!(z->noise[i][i] >= 0 && z->noise[i][i] < INFINITY)) z->mean[i] = NAN;
    }
}

// The factor on the covariance that is carried into row t. Only an update is followed by one.
INLINE double inflation_at(const Series *series, long t, double inflation) {
    if (inflation != 1 && t > 0) FOR(i, M) {
        if (!isnan(series->y[(t - 1) * M + i])) return inflation * inflation;
    }
    return 1;
}

// Whether row t has the same slopes and noises as row `other`.
INLINE bool same_model(const Series *series, long t, long other, double inflation) {
    return INVARIANT && inflation == 1 && series->dt[t] == series->dt[other];
}

ROUTINE void move(Row row, Gaussian *x, double inflation, bool mean_only) {
    SCRATCH Linear z;
    SCRATCH Matrix images;
    approximate(TRANSITION, row, x, mean_only, &z);
    EACH(i) x->mean[i] = wrap(TRANSITION, i, z.mean[i]);
    if (mean_only) return;
    double weights[N];
    EACH(j) weights[j] = inflation * x->spread.weight[j];
    project(N, &x->spread, z.slope, images);
    combine(&x->spread, weights, images, z.noise);
}

// Linearise the observation, and write each component's mean and variance. If `settled`, the
// variances are those of the row before.
ROUTINE void expect(Row row, Gaussian *x, bool settled, Linear *z, double *means, double *variances) {
    approximate(OBSERVATION, row, x, settled, z);
    FOR(i, M) means[i] = wrap(OBSERVATION, i, z->mean[i]);
    if (settled) {
        memcpy(variances, variances - M, M * sizeof(double));
        return;
    }
    SCRATCH Matrix images;
    double explained[STRIDE] = {0};
    project(M, &x->spread, z->slope, images);
    add_variances(M, explained, x->spread.weight, images);
    FOR(i, M) variances[i] = explained[i] + z->noise[i][i];
}

typedef struct {
    Conditioning conditioning;
    double precision[M], log_normaliser;
} Update;

// Narrow x by the components of y that are not NaN.
ROUTINE void prepare_update(const double *y, Factor *x, Linear *z, Update *update) {
    FOR(i, M) if (isnan(y[i])) {
        clear_row(N, z->slope[i]);
        FOR(k, M) z->noise[i][k] = z->noise[k][i] = 0;
        z->noise[i][i] = 1;
    }
    condition(M, x, z, NULL, &update->conditioning);
    double logarithm = 0, product = 1;  // their determinant is exp(logarithm) * product
    FOR(i, M) {
        const double variance = isnan(y[i]) ? 0 : update->conditioning.variance[i];
        update->precision[i] = variance == 0 ? 0 : 1 / variance;
        if (variance == 0) continue;
        const double next = product * (2 * M_PI * variance);
        if (next > 1e-200 && next < 1e200) product = next;
        else logarithm += log(2 * M_PI * variance);
    }
    update->log_normaliser = -(logarithm + log(product)) / 2;
}

// Shift the mean by those components, and return their log density.
ROUTINE double apply_update(const double *y, const double *expected, const Update *update,
                            double *mean) {
    double residual[STRIDE] = {0}, shift[STRIDE], log_density = update->log_normaliser;
    FOR(i, M) residual[i] = isnan(y[i]) ? 0 : wrap(OBSERVATION, i, y[i] - expected[i]);
    correct(M, &update->conditioning, residual, shift);
    EACH(i) mean[i] = wrap(TRANSITION, i, mean[i] + shift[i]);
    FOR(i, M) {
        log_density -= residual[i] * residual[i] * update->precision[i] / 2;
        if (update->precision[i] == 0 && fabs(residual[i]) > 1e-8 * (fabs(y[i]) + fabs(expected[i])))
            log_density = -INFINITY;  // the model was certain of another value
    }
    return log_density;
}

// Each function covers the rows from `begin` up to `end`, and resumes where the last call stopped.
// It returns 0, FULL if the track has no room, or the row (from 1) where a moment is not finite.

#if FILTERING

// From the model's x_0, unless `first` gives another.
static int start(Row row, const double *first, Track out) {
    SCRATCH double own[N + N * N];
    if (!first) initial_moments(row, own), first = own;
    SCRATCH Gaussian x;
    SCRATCH Matrix covariance;
    load_row(N, first, x.mean);
    EACH(i) {
        load_row(N, first + (i + 1) * N, covariance[i]);
        if (!(covariance[i][i] >= 0 && covariance[i][i] < INFINITY)) return 1;
    }
    factorise(N, &x.spread, covariance, 0);
    return store(out, 0, &x, -1, false);
}

// `expected` takes the observations' one-step means, and then their variances.
long filter(const Series *series, const double *first, const double *inflation, long *to,
            double *log_densities, double (*expected)[M], long begin, long end) {
    const Track out = track_in(series, to);
    if (!begin && start(row_of(series, 0), first, out)) return 1;
    SCRATCH Gaussian x;
    SCRATCH Linear z;
    SCRATCH Factor before;
    SCRATCH Update update;
    if (!PADDED) update = (Update){0};
    bool settled = false;
    long streak = 0;
    read_gaussian(out, begin, &x);
    for (long t = begin; t < end; t++) {
        const Row row = row_of(series, t);
        const double *y = series->y + t * M;
        bool alike = t > begin && same_model(series, t, t - 1, *inflation);
        if (alike) FOR(i, M) alike &= !isnan(y[i]) == !isnan(y[i - M]);
        settled &= alike, streak = alike * (streak + 1);
        const bool testing = !settled && streak >= PATIENCE;
        if (testing) before = x.spread;
        move(row, &x, inflation_at(series, t, *inflation), settled);
        expect(row, &x, settled, &z, expected[t], expected[series->steps + t]);
        if (!settled) prepare_update(y, &x.spread, &z, &update);
        if (isnan(log_densities[t] = apply_update(y, z.mean, &update, x.mean))) return t + 1;
        STORE(t, out, t + 1, &x, out.slots[t], settled);
        if (testing) settled = same_spread(&x.spread, &before);
    }
    return 0;
}

// Each row's variances and, if `full`, its covariance.
long describe(const Series *series, long *from, double (*variances)[N], double (*covariances)[N][N],
              long full) {
    const Track in = track_in(series, from);
    SCRATCH Factor x;
    SCRATCH Matrix covariance;
    double diagonal[STRIDE] = {0};
    for (long t = 0; t < series->steps; t++) {
        const bool fresh = !t || in.slots[t + 1] != in.slots[t];
        if (fresh) {
            read_spread(in, t + 1, &x);
            clear_row(N, diagonal);
            add_variances(N, diagonal, x.weight, x.direction);
        }
        memcpy(variances[t], diagonal, sizeof variances[t]);
        if (full && fresh) {
            EACH(i) clear_row(N, covariance[i]);
            add_covariance(N, covariance, x.weight, x.direction);
            EACH(i) FOR(k, i + 1) covariances[t][i][k] = covariances[t][k][i] = covariance[k][i];
        } else if (full) {
            memcpy(covariances[t], covariances[t - 1], sizeof covariances[t]);
        }
    }
    return 0;
}

#else

// Predict each row from the row before it, so that it has seen one row less.
long advance(const Series *series, const double *inflation, long *from, long *to, long begin,
             long end) {
    const Track in = track_in(series, from), out = track_in(series, to);
    SCRATCH Gaussian x;
    if (!begin) {
        read_gaussian(in, 0, &x);
        store(out, 0, &x, -1, false);
    }
    for (long t = begin; t < end; t++) {
        const bool settled =
            t && same_model(series, t, t - 1, *inflation) && in.slots[t] == in.slots[t - 1];
        load_row(N, in.means[t], x.mean);
        if (!settled) read_spread(in, t, &x.spread);
        move(row_of(series, t), &x, inflation_at(series, t, *inflation), settled);
        STORE(t, out, t + 1, &x, out.slots[t], settled);
    }
    return 0;
}

long observe(const Series *series, long *from, double (*expected)[M], long begin, long end) {
    const Track in = track_in(series, from);
    SCRATCH Gaussian x;
    SCRATCH Linear z;
    for (long t = begin; t < end; t++) {
        const bool settled = t && same_model(series, t, t - 1, 1) && in.slots[t + 1] == in.slots[t];
        load_row(N, in.means[t + 1], x.mean);
        if (!settled) read_spread(in, t + 1, &x.spread);
        expect(row_of(series, t), &x, settled, &z, expected[t], expected[series->steps + t]);
        FOR(i, M) if (!isfinite(z.mean[i])) return t + 1;
    }
    return 0;
}

// Find how the next state, whose smoothed spread is `later`, bears on this one through z.
// `left` becomes the covariance that this state would keep if the next were known.
ROUTINE void prepare_backward(Factor *x, Linear *z, double inflation, Factor *later,
                              Conditioning *c, Matrix left) {
    if (inflation != 1) {  // which counts as process noise
        double weights[N];
        EACH(j) weights[j] = (inflation - 1) * x->weight[j];
        project(N, x, z->slope, left);
        add_covariance(N, z->noise, weights, left);
    }
    // Where the transition has no noise, the pass inverts it. A direction that is known to within
    // rounding is passed over, since that error would grow at every row.
    double negligible[STRIDE] = {0};
    add_variances(N, negligible, later->weight, later->direction);
    EACH(i) negligible[i] = SINGULAR * (negligible[i] + z->noise[i][i]);
    condition(N, x, z, negligible, c);
    EACH(i) clear_row(N, left[i]);
    add_covariance(N, left, x->weight, x->direction);
}

// The backward pass of Rauch, Tung and Striebel (1965).
long smooth(const Series *series, const double *inflation, long *from, long *to, long begin,
            long end) {
    const Track in = track_in(series, from), out = track_in(series, to);
    SCRATCH Gaussian x, later;
    SCRATCH Linear z;
    SCRATCH Conditioning c;
    SCRATCH Matrix left, images;
    if (!PADDED) c = (Conditioning){0}, memset(left, 0, sizeof left), x = (Gaussian){0};
    if (end == series->steps) {
        read_gaussian(in, end, &later);
        store(out, end--, &later, -1, false);
    }
    read_gaussian(out, end + 1, &later);
    bool settled = false;
    for (long t = end - 1; t >= begin; t--) {
        const bool alike = t < end - 1 && same_model(series, t + 1, t + 2, *inflation) &&
                           in.slots[t + 1] == in.slots[t + 2];
        settled &= alike;
        load_row(N, in.means[t + 1], x.mean);
        if (!alike) read_spread(in, t + 1, &x.spread);
        approximate(TRANSITION, row_of(series, t + 1), &x, alike, &z);
        const double inflated = inflation_at(series, t + 1, *inflation);
        if (!alike) prepare_backward(&x.spread, &z, inflated, &later.spread, &c, left);
        double residual[STRIDE] = {0}, shift[STRIDE];
        EACH(i) residual[i] = wrap(TRANSITION, i, later.mean[i] - z.mean[i]);
        correct(N, &c, residual, shift);
        EACH(i) later.mean[i] = wrap(TRANSITION, i, x.mean[i] + shift[i]);
        const bool shared = settled;
        if (!settled) {
            EACH(j) {
                FOR_LANES(i, 0, N) AT(residual, i) = AT(later.spread.direction[j], i);
                correct(N, &c, residual, images[j]);
            }
            combine(&x.spread, later.spread.weight, images, left);
            settled = alike && same_spread(&x.spread, &later.spread);
            later.spread = x.spread;
        }
        STORE(t, out, t + 1, &later, out.slots[t + 2], shared);
    }
    return 0;
}

#endif
