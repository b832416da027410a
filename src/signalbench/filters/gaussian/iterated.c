// The iterated posterior linearisation filter, over the last LAG rows.
//
// A line through sigma points is best where the state turns out to be, not where it was expected
// (García-Fernández et al. 2015, 2017). So the sensor's line is drawn again about each update's
// result until that rests. Then the last rows are smoothed, and filtered once more on lines about
// their smoothed beliefs. Sensors enter by their conditional moments (Tronarp et al. 2018).
//
// Iterating would settle on one of two modes, and be sure of it. So where a sensor folds back
// within the belief, the iteration starts from each side, and the two results are merged.
//
// PASSES is the most lines for one reading. If DENSITY, the sensor is not Gaussian, and `density`
// takes the readings followed by whether each was seen. Such a sensor is UNBOUNDED if its noise may
// grow without limit, as that of a count does.
#define ITERATED
#include "model.h"

#include "mixture.h"

#define AT_REST 1e-10  // a squared shift, in variances
#define FAR 4          // standard deviations, at which a sensor is looked at for a fold
#define EXPLOSIVE 32   // twice the ratio of residual variances that halving gives a parabola

// A row, with what the filter had before it.
typedef struct {
    double y[M], inputs[INPUTS + 1], index, dt;
    Outliers outliers[M];
    Gaussian x;
    Inflation inflation;
    Linear move;
} Past;

typedef struct {
    Gaussian x;
    Inflation inflation;
    Inflater inflater;
    Outliers outliers[M];
    uint64_t count;  // of the rows that have entered the ring since it was emptied
    Past ring[LAG];
} State;

RARE int init(State *s, const double *p, const double *settings) {
    memset(s, 0, sizeof *s);
    s->inflation.factor = 1, s->inflater.given = settings[0];
    return begin_at((Row){p, NULL, 1, 1}, settings, &s->x);
}

// Each has several callers, and would take long to build if it were inlined in all of them.
RARE void fit_line(enum Part part, Row row, const Gaussian *about, const Gaussian *x, Linear *z) {
    if (part == TRANSITION) approximate_about(TRANSITION, row, about, x, z);
    else approximate_about(OBSERVATION, row, about, x, z);
}

INLINE bool is_noisier(enum Part part, const Linear *z, const double *allowed) {
    FOR(i, size_of(part)) if (!(isfinite(z->noise[i][i]) && z->noise[i][i] <= allowed[i])) return true;
    return false;
}

// The line near `about`, for use on x. A Gaussian's tails spread to where the state never goes, and
// a model may explode there, as exp(x) does. So the sigma points are drawn in by half for as long as
// that takes far more off the line's noise than it would take off a parabola's.
RARE void draw_line(enum Part part, Row row, const Gaussian *about, const Gaussian *x, Linear *z) {
    fit_line(part, row, about, x, z);
    if (part == OBSERVATION && !UNBOUNDED) return;
    SCRATCH Gaussian near;
    SCRATCH Linear half;
    double harmless[STRIDE] = {0}, allowed[WIDTH];
    near = *about;
    if (part == TRANSITION) variances_of(&near.spread, harmless);
    for (int halvings = 0; halvings < 60 && is_noisier(part, z, harmless); halvings++) {
        EACH(j) near.spread.weight[j] /= 4;
        fit_line(part, row, &near, x, &half);
        FOR(i, size_of(part)) allowed[i] = fmax(harmless[i], EXPLOSIVE * half.noise[i][i]);
        if (!is_noisier(part, z, allowed)) return;
        *z = half;
    }
}

RARE double take_in(Row row, Gaussian *x, const Linear *z, const double *y, Outliers *outliers) {
    SCRATCH Linear spent;
    spent = *z;
    return update(row, x, &spent, y, outliers);
}

// The point that lies so many standard deviations from the mean, along direction j.
INLINE void point_along(const Gaussian *x, int j, double deviations, double *point) {
    const double length = deviations * sqrt(x->spread.weight[j]);
    EACH(i) point[i] = x->mean[i] + (i < j ? 0 : length * x->spread.direction[j][i]);
}

// Whether the sensor's line z, which has its mean at `prior`, errs at x by no more than the change
// that it predicts from `about`.
RARE bool line_holds(Row row, Linear *z, const double *prior, const double *about, const double *x) {
    SCRATCH double real[WIDTH * (1 + WIDTH)];
    double from[M], to[M];
    bool holds = true;
    evaluate_mean(OBSERVATION, row, x, real);
    follow(OBSERVATION, z, prior, about, from), follow(OBSERVATION, z, prior, x, to);
    FOR(i, M) {
        const double allowed = fabs(to[i] - from[i]) + 3 * sqrt(z->noise[i][i]);
        holds &= fabs(wrap(OBSERVATION, i, real[i] - to[i])) <= allowed + SINGULAR * fabs(to[i]);
    }
    return holds;
}

// Halve the way from `about` to x until the line holds, or a large count would overshoot for good.
INLINE void restrain(Row row, Linear *z, const double *prior, const double *about, double *x) {
    for (int halvings = 0; halvings < 1000 && !line_holds(row, z, prior, about, x); halvings++)
        EACH(i) x[i] = about[i] + wrap(TRANSITION, i, x[i] - about[i]) / 2;
}

// Update x on the line near `about`. Returns whether that holds where x has come to.
RARE bool update_about(Row row, const Gaussian *about, Gaussian *x, const double *y, Outliers *outliers) {
    SCRATCH Linear z;
    double prior[N];
    EACH(i) prior[i] = x->mean[i];
    draw_line(OBSERVATION, row, about, x, &z);
    take_in(row, x, &z, y, outliers);
    return PASSES == 1 || line_holds(row, &z, prior, about->mean, x->mean);
}

#if DENSITY
// The log of the posterior mean of the readings' true density over that which the line gives them.
// Added to the line's log-likelihood, it makes that the model's own.
RARE double log_density_ratio(Row row, const Gaussian *x, Linear *z, const double *prior,
                              const double *y) {
    SCRATCH Factor certain;
    SCRATCH Update line;
    memset(&certain, 0, sizeof certain), memset(&line, 0, sizeof line);
    prepare_update(y, &certain, z, &line);
    double value[2 * M], ratios[2 * N + 1], top = -INFINITY, total = 0;
    FOR(i, M) value[M + i] = !isnan(y[i]), value[i] = isnan(y[i]) ? 0 : y[i];
    for (int k = N >= 3; k <= 2 * N; k++) {
        const int j = k ? (k - 1) / 2 : 0;
        double point[STRIDE] = {0}, expected[M];
        point_along(x, j, !k ? 0 : (k % 2 ? 1 : -1) * sqrt(SIGMA_SCALE), point);
        density(row, point, value, ratios + k);
        follow(OBSERVATION, z, prior, point, expected);
        ratios[k] += log(k ? 1 / (2 * SIGMA_SCALE) : 1 - N / SIGMA_SCALE);
        ratios[k] -= apply_update(y, expected, &line, point);
        top = fmax(top, ratios[k]);
    }
    for (int k = N >= 3; k <= 2 * N; k++) total += isnan(ratios[k]) ? 0 : exp(ratios[k] - top);
    return isfinite(top) ? top + log(total) : 0;
}
#endif

// The squared distance from x's mean in its variances, along the component where that is most.
INLINE double distance(Gaussian *x, const double *other) {
    double variances[STRIDE], most = 0;
    variances_of(&x->spread, variances);
    EACH(i) {
        const double gap = wrap(TRANSITION, i, x->mean[i] - other[i]);
        most = fmax(most, gap * gap / variances[i]);
    }
    return most;
}

// Update x on one line after another. The first is z, which fits near `start`.
RARE double iterate_update(Row row, Gaussian *x, const Gaussian *start, Linear *z, const double *y,
                           Outliers *outliers) {
    SCRATCH Gaussian prior, about;
    Outliers before[M];
    about = *start, prior = *x;
    memcpy(before, outliers, sizeof before);
    for (int pass = 1;; pass++) {
        double log_density = take_in(row, x, z, y, outliers);
        if (PASSES == 1 || !is_finite(x)) return log_density;
        const bool rests = distance(x, about.mean) <= AT_REST;
        if (!rests) restrain(row, z, prior.mean, about.mean, x->mean);
        if (rests || pass == PASSES) {
#if DENSITY
            log_density += log_density_ratio(row, x, z, prior.mean, y);
#endif
            return log_density;
        }
        about = *x, *x = prior;
        memcpy(outliers, before, sizeof before);
        draw_line(OBSERVATION, row, &about, x, z);
    }
}

// The direction of x along which a sensor bends most, if it bends more than it rises; or else -1.
RARE int fold_of(Row row, const Gaussian *x, const double *y) {
    SCRATCH double centre[WIDTH * (1 + WIDTH)], up[WIDTH * (1 + WIDTH)], down[WIDTH * (1 + WIDTH)];
    double excess[M] = {0}, most[M] = {0};
    int direction[M] = {0};
    if (PASSES == 1) return -1;
    evaluate_mean(OBSERVATION, row, x->mean, centre);
    for (int j = 0; j < N; j++) {
        double above[N], below[N];
        point_along(x, j, FAR, above), point_along(x, j, -FAR, below);
        evaluate_mean(OBSERVATION, row, above, up), evaluate_mean(OBSERVATION, row, below, down);
        FOR(i, M) {
            // A quarter of the squared bend, less that of the rise.
            const double both = wrap(OBSERVATION, i, up[i] - centre[i]) *
                                wrap(OBSERVATION, i, down[i] - centre[i]);
            excess[i] += both;
            if (both > most[i]) most[i] = both, direction[i] = j;
        }
    }
    FOR(i, M) if (excess[i] > 0 && !isnan(y[i])) return direction[i];
    return -1;
}

// Update x from either side along direction j, and merge the results by their evidence.
RARE double update_across(int j, Row row, Gaussian *x, const double *y, Outliers *outliers) {
    SCRATCH Gaussian sides[2], start;
    SCRATCH Linear z;
    SCRATCH Mixture both;
    Outliers own[2][M];
    double logs[2];
    for (int k = 0; k < 2; k++) {
        sides[k] = start = *x;
        point_along(x, j, (k - 0.5) * FAR, start.mean);
        EACH(i) start.spread.weight[i] /= FAR * FAR;
        memcpy(own[k], outliers, sizeof own[k]);
        draw_line(OBSERVATION, row, &start, x, &z);
        logs[k] = iterate_update(row, sides + k, &start, &z, y, own[k]);
    }
    const int best = logs[1] > logs[0] || isnan(logs[0]);
    const double odds = exp(logs[!best] - logs[best]);
    *x = sides[best];
    memcpy(outliers, own[best], sizeof own[best]);
    if (!(odds > 0)) return logs[best];
    const double overlap = exp(-distance(x, sides[!best].mean) / 8);  // 1 if they found one mode
    memset(&both, 0, sizeof both);
    mix_in(&both, 1, x), mix_in(&both, odds, sides + !best), merge(&both, x);
    return logs[best] + log((1 + odds) / (1 + overlap * sqrt(odds)));
}

// Smooth the rows in the ring and filter them again. If that fails, the ring is emptied instead.
INLINE void revisit(State *s, const double *p) {
    SCRATCH Gaussian smoothed[LAG + 1], x;
    const int rows = s->count < LAG ? (int)s->count : LAG;
    const uint64_t first = s->count - rows;
    smoothed[rows] = s->x;
    for (int k = rows - 1; k >= 0; k--) {
        Past *past = s->ring + (first + k) % LAG;
        smoothed[k] = past->x;
        look_back(smoothed + k, &past->move, past->inflation.factor, smoothed + k + 1);
    }
    x = s->ring[first % LAG].x;
    bool holds = true;
    for (int k = 0; holds && k < rows; k++) {
        Past *past = s->ring + (first + k) % LAG;
        const Row row = {p, past->inputs, past->index, past->dt};
        Outliers outliers[M];
        memcpy(outliers, past->outliers, sizeof outliers);
        past->x = x;
        draw_line(TRANSITION, row, smoothed + k, &x, &past->move);
        inflate(&past->inflation, &x.spread, &past->move);
        predict(&x, &past->move, past->inflation.factor, false);
        holds = is_blank(past->y) || update_about(row, smoothed + k + 1, &x, past->y, outliers);
    }
    if (holds && is_finite(&x)) s->x = x;
    else s->count = 0;
}

INLINE int step(State *s, Row row, const double *y, double *log_density, double *mean,
                double *variance) {
    Gaussian *x = &s->x;
    Past *now = s->ring + s->count++ % LAG;
    now->index = row.index, now->dt = row.dt, now->x = *x, now->inflation = s->inflation;
    FOR(i, M) now->y[i] = y[i], now->outliers[i] = s->outliers[i];
    FOR(i, INPUTS) now->inputs[i] = row.u[i];

    SCRATCH Linear z;
    draw_line(TRANSITION, row, x, x, &now->move);
    predict_inflated(&s->inflater, &s->inflation, x, &now->move, false);
    draw_line(OBSERVATION, row, x, x, &z);
    forecast(row, x, &z, false, mean, variance);
    const bool blank = is_blank(y);
    const int fold = blank ? -1 : fold_of(row, x, y);
    if (fold >= 0) *log_density = update_across(fold, row, x, y, s->outliers), s->count = 0;
    else *log_density = blank ? 0 : iterate_update(row, x, x, &z, y, s->outliers);
    adapt(&s->inflater, row, blank, x, &s->inflation);
    if (!blank && s->count && is_finite(x)) revisit(s, row.p);
    return status_of(x, *log_density);
}

#include "passes.h"
