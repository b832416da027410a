// The steps that every Gaussian filter is composed of: predict, update, and look back.
//
// Each works on a line through one part of the model. The includer says where lines come from, by
// defining `linearise`. Before including this it defines what factored.h needs, and
//   STATE_PERIODS, OBSERVED_PERIODS  each component's full turn if it is an angle, and otherwise 0
#pragma once

#include "row.h"

#include "factored.h"

#define TWO_PI 6.283185307179586

enum Part { TRANSITION, OBSERVATION };

// Fill in z for this part of the model near x, with padded rows. If `mean_only`, the slope and the
// noise are known to be those of the row before, and nothing but z->mean is read.
ROUTINE void linearise(enum Part part, Row row, const Gaussian *x, bool mean_only, Linear *z);

INLINE int size_of(enum Part part) { return part == TRANSITION ? N : M; }

// A value or a difference of component i, brought within half a turn of zero if it is an angle.
INLINE double wrap(enum Part part, int i, double value) {
    static const double of_state[WIDTH] = {STATE_PERIODS}, observed[WIDTH] = {OBSERVED_PERIODS};
    return wrap_angle(value, part == TRANSITION ? of_state[i] : observed[i]);
}

INLINE bool is_blank(const double *y) {
    FOR(i, M) if (!isnan(y[i])) return false;
    return true;
}

// `linearise`, with a mean of NaN where the noise has no valid variance.
INLINE void approximate(enum Part part, Row row, const Gaussian *x, bool mean_only, Linear *z) {
    linearise(part, row, x, mean_only, z);
    if (!mean_only) FOR(i, size_of(part)) {
        if (!(z->noise[i][i] >= 0 && z->noise[i][i] < INFINITY)) z->mean[i] = NAN;
    }
}

// The line's value at the point `to`, given its `mean` at `from`.
INLINE void follow(enum Part part, Linear *z, const double *from, const double *to, double *mean) {
    double offset[STRIDE] = {0};
    EACH(j) offset[j] = wrap(TRANSITION, j, to[j] - from[j]);
    FOR(i, size_of(part)) mean[i] = z->mean[i] + inner(0, N, z->slope[i], offset, false);
}

// The line that fits near `about`, for use on x.
INLINE void approximate_about(enum Part part, Row row, const Gaussian *about, const Gaussian *x,
                              Linear *z) {
    approximate(part, row, about, false, z);
    follow(part, z, about->mean, x->mean, z->mean);
}

// Carry x through the transition z, after multiplying its covariance by `factor`.
ROUTINE void predict(Gaussian *x, Linear *z, double factor, bool mean_only) {
    EACH(i) x->mean[i] = wrap(TRANSITION, i, z->mean[i]);
    if (mean_only) return;
    SCRATCH Matrix images;
    double weights[N];
    EACH(j) weights[j] = factor * x->spread.weight[j];
    project(N, &x->spread, z->slope, images);
    combine(&x->spread, weights, images, z->noise);
}

// The variance of each sensor's signal, which leaves out its noise.
ROUTINE void signal_variances(Factor *x, Linear *z, double *variances) {
    SCRATCH Matrix images;
    clear_row(M, variances);
    project(M, x, z->slope, images);
    EACH(j) FOR_LANES(i, 0, M) AT(variances, i) += x->weight[j] * AT(images[j], i) * AT(images[j], i);
}

// Make the components of y that are NaN tell nothing.
INLINE void leave_out_missing(const double *y, Linear *z) {
    FOR(i, M) if (isnan(y[i])) {
        clear_row(N, z->slope[i]);
        FOR(k, M) z->noise[i][k] = z->noise[k][i] = 0;
        z->noise[i][i] = 1;
    }
}

// Whether a reading differs from the value that the model was certain of.
INLINE bool contradicts(double innovation, double y, double expected) {
    return fabs(innovation) > 1e-8 * (fabs(y) + fabs(expected));
}

// The half of an update that does not depend on the readings' values.
typedef struct {
    Conditioning conditioning;
    double precision[M], log_normaliser;
} Update;

// Narrow x by the components of y that are not NaN.
ROUTINE void prepare_update(const double *y, Factor *x, Linear *z, Update *update) {
    leave_out_missing(y, z);
    condition(M, x, z, NULL, &update->conditioning);
    double logarithm = 0, product = 1;  // their determinant is exp(logarithm) * product
    FOR(i, M) {
        const double variance = isnan(y[i]) ? 0 : update->conditioning.variance[i];
        update->precision[i] = variance == 0 ? 0 : 1 / variance;
        if (variance == 0) continue;
        const double next = product * (TWO_PI * variance);
        if (next > 1e-200 && next < 1e200) product = next;
        else logarithm += log(TWO_PI * variance);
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
        if (update->precision[i] == 0 && contradicts(residual[i], y[i], expected[i]))
            log_density = -INFINITY;
    }
    return log_density;
}

// Condition x on y, through the sensor's line z. Returns the log density of y.
INLINE double gaussian_update(Gaussian *x, Linear *z, const double *y) {
    SCRATCH Update update;
    if (!PADDED) update = (Update){0};
    prepare_update(y, &x->spread, z, &update);
    return apply_update(y, z->mean, &update, x->mean);
}

INLINE int status_of(const Gaussian *x, double log_density) {
    if (isnan(log_density) || !is_finite(x)) return NOT_FINITE;
    return log_density > -INFINITY ? OK : IMPOSSIBLE;
}

// How the next state bears on this one, for Rauch, Tung and Striebel's (1965) smoother.
typedef struct {
    Conditioning conditioning;
    Matrix left;  // the covariance that this state would keep if the next were known
} Backward;

// x becomes that covariance. z and `factor` are as for `predict`, and `later` is smoothed.
ROUTINE void prepare_backward(Factor *x, Linear *z, double factor, Factor *later, Backward *b) {
    if (factor != 1) {  // which counts as process noise
        double weights[N];
        EACH(j) weights[j] = (factor - 1) * x->weight[j];
        project(N, x, z->slope, b->left);
        add_covariance(N, z->noise, weights, b->left);
    }
    // Where the transition has no noise, the pass inverts it. A direction that is known to within
    // rounding is passed over, since that error would grow at every row.
    double negligible[STRIDE];
    variances_of(later, negligible);
    EACH(i) negligible[i] = SINGULAR * (negligible[i] + z->noise[i][i]);
    condition(N, x, z, negligible, &b->conditioning);
    EACH(i) clear_row(N, b->left[i]);
    add_covariance(N, b->left, x->weight, x->direction);
}

// Shift this state's mean, given that the next is `later` rather than as `expected`.
INLINE void shift_back(const Backward *b, const double *expected, const double *later,
                       double *mean) {
    double residual[STRIDE] = {0}, shift[STRIDE];
    EACH(i) residual[i] = wrap(TRANSITION, i, later[i] - expected[i]);
    correct(N, &b->conditioning, residual, shift);
    EACH(i) mean[i] = wrap(TRANSITION, i, mean[i] + shift[i]);
}

// `correct` for each of the later directions. They take turns, so that none waits on its last sum.
ROUTINE void spread_back(Backward *b, const Factor *later, Factor *x) {
    SCRATCH Matrix images, residuals;
    EACH(j) {
        clear_row(N, images[j]);
        FOR_LANES(i, 0, N) AT(residuals[j], i) = AT(later->direction[j], i);
    }
    EACH(i) FOR(j, i + 1) correct_by(i, N, &b->conditioning, residuals[j], images[j]);
    combine(x, later->weight, images, b->left);
}

// Smooth x, given the smoothed belief about the next state.
INLINE void look_back(Gaussian *x, Linear *z, double factor, Gaussian *later) {
    SCRATCH Backward b;
    if (!PADDED) b = (Backward){0};
    prepare_backward(&x->spread, z, factor, &later->spread, &b);
    shift_back(&b, z->mean, later->mean, x->mean);
    spread_back(&b, &later->spread, &x->spread);
}
