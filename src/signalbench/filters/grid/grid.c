// The forward-backward recursions on a state with one continuous component, number AXIS. Each row
// has its own evenly spaced grid, moved and resized to where that row's belief lies, so a drifting
// state is followed. The grid has a layer of weights for each regime.
//
// The transition is a mixture of BRANCHES. Each leads to one regime, and is Gaussian in the grid's
// coordinate: the component itself, or if LOGARITHMIC its logarithm. With a PERIOD it is an angle.
//
// Where the transition is STATIONARY, a grid is widened to take in the earlier ones, and kept for as
// long as it holds and resolves the belief. The transition's matrix then serves many rows.
#include <string.h>

#include "../particles/formulas.h"

#define FOR(i, n) for (int64_t i = 0; i < (n); i++)
#define MOST_POINTS 4096  // mirrored in kernel.py
#define MOST_WEIGHTS (REGIMES * MOST_POINTS)
#define SCRATCH static _Thread_local
#define TAIL 30.0    // a grid reaches to where the log density has fallen by this much
#define FAINT 1e-10  // a weight below this share of the largest is near the end of that reach
#define FINE 0.06   // the roughness of a Gaussian on points half a standard deviation apart
#define BAND 12.0   // standard deviations, beyond which the matrix holds zeros
#define REACH 31.0  // standard deviations, beyond which a Gaussian is under 1e-200 of its peak
#define MOST_BANDS 8192
#define MATRIX_ROOM (1 << 17)
#define NEGLIGIBLE 1e-16
#define SQRT_TWO_PI 2.5066282746310005024

// `count` is a multiple of the vector width, except for x_0. The weights, `count` for one regime
// after another, add up to 1.
typedef struct {
    double count, low, step, logarithmic;
    double kept;    // whether the next row is to try the same points
    double widest;  // the step that would still have resolved the belief; 0 if none is to be kept
    double weight[];
} Grid;

// How far a row can be trusted. Each is a share of its probability, and near 0 if all is well.
typedef struct {
    double coarse;  // by which neighbouring points disagree, here or in the row before
    double faint;   // that comes from the far tail of the belief before
} Diagnostics;

typedef struct {
    double probability, mean, variance;
} Branch;

static const int destinations[BRANCHES] = {DESTINATIONS};
static const double labels[REGIMES * STATES] = {LABELS};

INLINE Grid *grid_at(double *rows, int64_t points, int64_t t) {
    return (Grid *)(rows + t * (REGIMES * points + sizeof(Grid) / sizeof(double)));
}

INLINE int64_t count_of(const Grid *grid) { return REGIMES * (int64_t)grid->count; }

INLINE const double *weights_of(const Grid *grid) { return grid->weight; }

INLINE double value_at(const Grid *grid, double point) {
    double coordinate = grid->low + point * grid->step;
    return grid->logarithmic ? exp(coordinate) : wrap_angle(coordinate, PERIOD);
}

// The state that weight i is about.
INLINE void state_at(const Grid *grid, int64_t i, double *x) {
    const int64_t count = grid->count, regime = REGIMES > 1 ? i / count : 0;
    FOR(k, STATES) x[k] = labels[regime * STATES + k];
    x[AXIS] = value_at(grid, i - regime * count);
}

typedef Grid Points;
#include "../finite/points.h"

INLINE void branches_from(Row row, const Grid *from, int64_t i, Branch *branches) {
    double x[STATES], terms[3 * BRANCHES];
    state_at(from, i, x);
    transition(row, x, NULL, terms);
    FOR(b, BRANCHES) branches[b] = (Branch){terms[3 * b], terms[3 * b + 1], terms[3 * b + 2]};
}

static int64_t place_of_largest(const double *values, int64_t count) {
    int64_t place = 0;
    double most = -INFINITY;
    FOR(i, count) if (values[i] > most) most = values[place = i];
    return place;
}

INLINE double largest(const double *values, int64_t count) {
    if (count % DOUBLE_LANES) return values[place_of_largest(values, count)];
    vdouble most = vsplat(-INFINITY);
    for (int64_t i = 0; i < count; i += DOUBLE_LANES) most = vmax(vload(values + i), most);
    return vlargest(most);
}

// A branch's density, in units of the points of a grid.
typedef struct {
    vdouble first;  // the distance from the mean to the first points, in standard deviations
    double stride, peak;
    double turn;  // the period, in standard deviations
    int turns;    // how many of them reach the grid
} Kernel;

INLINE Kernel kernel_of(Branch branch, double weight, const Grid *to) {
    const double sd = sqrt(branch.variance), precision = 1 / sd;
    Kernel b = {.stride = to->step * precision, .turn = PERIOD * precision, .turns = 1};
    b.peak = weight * branch.probability * b.stride / SQRT_TWO_PI;
    if (PERIOD != 0) {
        const double middle = to->low + to->count * to->step / 2;
        const int side = fmin(ceil((9 * sd + to->count * to->step / 2) / PERIOD - 0.5), 1000);
        branch.mean = middle + wrap_angle(branch.mean - middle, PERIOD) - side * PERIOD;
        b.turns += 2 * side;
    }
    FOR(k, DOUBLE_LANES) b.first[k] = (to->low - branch.mean) * precision + k * b.stride;
    return b;
}

INLINE vdouble kernel_at(Kernel b, int64_t j) {
    vdouble z = b.first + (double)j * b.stride, sum = vexp(-0.5 * z * z);
    for (int k = 1; k < b.turns; k++) z -= b.turn, sum += vexp(-0.5 * z * z);
    return b.peak * sum;
}

// Add the kernel to the weights of a grid's points. From one vector of points to the next, a
// Gaussian changes by a ratio that itself changes by a constant one, so two products do for an exp.
INLINE void spread(Kernel b, int64_t points, double *weights) {
    const double leap = DOUBLE_LANES * b.stride, centre = -b.first[0] / b.stride;
    const double radius = PERIOD != 0 ? INFINITY : REACH / b.stride;
    const int64_t first = (int64_t)fmin(fmax(centre - radius, 0), points) & -DOUBLE_LANES;
    const int64_t end = fmax(fmin(centre + radius + 1, points), 0);
    if (PERIOD != 0 || !(leap < 5)) {  // a lane that began at zero would stay there
        for (int64_t j = first; j < end; j += DOUBLE_LANES)
            vstore(weights + j, vload(weights + j) + kernel_at(b, j));
        return;
    }
    const vdouble z = b.first + (double)first * b.stride;
    vdouble density = vexp(-0.5 * z * z), ratio = vexp(-leap * (z + leap / 2));
    const double change = vexp(vsplat(-leap * leap))[0];
    for (int64_t j = first; j < end; j += DOUBLE_LANES, density *= ratio, ratio *= change)
        vstore(weights + j, vload(weights + j) + b.peak * density);
}

// The transition among the points of a kept grid. It depends only on its key, and so is no part of
// a filter's state.
typedef struct {
    struct { double count, low, step, dt, p[PARAMETERS + 1]; } key;
    double limit[MOST_BANDS];  // the share of the largest weight above which a point leads off the grid
    enum { UNFILLED, FILLED, TOO_LARGE } matrix;
    struct Band { int32_t first, count, offset; } bands[MOST_BANDS];  // for each point and branch
    ALIGNED double values[MATRIX_ROOM];
} Transition;

static Transition *transition_on(Row row, const Grid *grid) {
    SCRATCH Transition cached;
    Transition *t = &cached;
    __typeof__(t->key) key = {grid->count, grid->low, grid->step, USES_DT ? row.dt : 0, {0}};
    if (PARAMETERS > 0) memcpy(key.p, row.p, PARAMETERS * sizeof(double));
    if (!memcmp(&key, &t->key, sizeof key)) return t;
    t->key = key, t->matrix = UNFILLED;
    const double high = grid->low + (grid->count - 1) * grid->step;
    FOR(i, count_of(grid)) {
        Branch branches[BRANCHES];
        branches_from(row, grid, i, branches);
        t->limit[i] = 1;
        FOR(k, BRANCHES) {
            const Branch b = branches[k];
            const double z = fmin(b.mean - grid->low, high - b.mean) / sqrt(b.variance) - 1.5;
            if (b.probability != 0)
                t->limit[i] = fmin(t->limit[i], exp((z > 0 ? z * z / 2 : 0) - TAIL) / b.probability);
        }
    }
    return t;
}

// The transition with its matrix, if both grids have the same kept points; or NULL.
static const Transition *matrix_between(Row row, const Grid *from, const Grid *to) {
    if (!(from->kept && from->count == to->count && from->low == to->low && from->step == to->step))
        return NULL;
    Transition *t = transition_on(row, from);
    if (t->matrix != UNFILLED) return t->matrix == FILLED ? t : NULL;
    int32_t used = 0;
    FOR(i, count_of(from)) {
        Branch branches[BRANCHES];
        branches_from(row, from, i, branches);
        FOR(k, BRANCHES) {
            const double centre = (branches[k].mean - to->low) / to->step;
            const double radius = BAND * sqrt(branches[k].variance) / to->step;
            const int32_t first = (int32_t)fmin(fmax(centre - radius, 0), to->count) & -8;
            const int32_t end = ((int32_t)fmax(fmin(centre + radius, to->count), first) + 7) & -8;
            const int32_t count = branches[k].probability == 0 ? 0 : end - first;
            if (used + count > MATRIX_ROOM) return t->matrix = TOO_LARGE, NULL;
            t->bands[i * BRANCHES + k] = (struct Band){destinations[k] * to->count + first, count, used};
            const Kernel b = kernel_of(branches[k], 1, to);
            for (int32_t j = 0; j < count; j += DOUBLE_LANES, used += DOUBLE_LANES)
                vstore(t->values + used, kernel_at(b, first + j));
        }
    }
    return t->matrix = FILLED, t;
}

// The predicted probability of each point of `to`, split by where it comes from.
enum { EVEN, ODD, FROM_FAINT, PARTS };
typedef double Parts[PARTS][MOST_WEIGHTS + 8] __attribute__((aligned(64)));

INLINE vdouble whole(Parts parts, int64_t j) {
    return vload(parts[EVEN] + j) + vload(parts[ODD] + j) + vload(parts[FROM_FAINT] + j);
}

static void predict(Row row, const Grid *from, const Grid *to, Parts parts) {
    const int64_t points = to->count, sources = count_of(from);
    const double most = largest(from->weight, sources);
    const Transition *t = matrix_between(row, from, to);
    FOR(k, PARTS) memset(parts[k], 0, count_of(to) * sizeof(double));
    FOR(i, sources) {
        const double weight = from->weight[i];
        if (weight < NEGLIGIBLE * most) continue;
        double *own = parts[weight < FAINT * most ? FROM_FAINT : i % 2];
        if (t) {
            FOR(k, BRANCHES) {
                const struct Band band = t->bands[i * BRANCHES + k];
                double *part = own + band.first;
                for (int32_t j = 0; j < band.count; j += DOUBLE_LANES)
                    vstore(part + j, vload(part + j) + weight * vload(t->values + band.offset + j));
            }
            continue;
        }
        Branch branches[BRANCHES];
        branches_from(row, from, i, branches);
        FOR(k, BRANCHES) if (branches[k].probability != 0)
            spread(kernel_of(branches[k], weight, to), points, own + destinations[k] * points);
    }
}

INLINE bool is_whole_turn(const Grid *grid) {
    return PERIOD != 0 && grid->count * grid->step > (1 - 1e-9) * PERIOD;
}

static void cover(Grid *grid, double low, double high) {
    grid->low = low, grid->step = (high - low) / (grid->count - 1);
    if (is_whole_turn(grid)) grid->low = (low + high - PERIOD) / 2, grid->step = PERIOD / grid->count;
}

// Returns the least standard deviation among the branches that count.
static double cover_prediction(Row row, const Grid *from, Grid *to) {
    const int64_t heaviest = place_of_largest(from->weight, count_of(from));
    double low = INFINITY, high = -INFINITY, least = INFINITY;
    Branch branches[BRANCHES];
    branches_from(row, from, heaviest, branches);
    const double centre = PERIOD != 0 ? wrap_angle(branches[0].mean, PERIOD) : 0;
    FOR(i, count_of(from)) {
        const double share = from->weight[i] / from->weight[heaviest];
        if (!(share > exp(-TAIL))) continue;
        branches_from(row, from, i, branches);
        FOR(k, BRANCHES) {
            const double left = TAIL + log(share * branches[k].probability);
            if (!(left > 0)) continue;
            const double mean = centre + wrap_angle(branches[k].mean - centre, PERIOD);
            const double radius = sqrt(branches[k].variance) * (1.5 + sqrt(2 * left));
            low = fmin(low, mean - radius), high = fmax(high, mean + radius);
            least = fmin(least, branches[k].variance);
        }
    }
    cover(to, low, high);
    return sqrt(least);
}

// Widen a grid to take in the one before, with some to spare, if its step stays under `widest`.
static bool widen(Grid *grid, const Grid *before, double widest) {
    const double last = grid->count - 1, spare = last * grid->step / 16;
    const double low = fmin(grid->low - spare, before->low);
    const double earlier = before->low + (before->count - 1) * before->step;
    const double high = fmax(grid->low + last * grid->step + spare, earlier);
    if (!(high - low < last * widest)) return false;
    cover(grid, low, high);
    return true;
}

INLINE bool is_cut_off(const Grid *grid, const double *log_densities, double top, int64_t point) {
    bool cut = false;
    FOR(regime, REGIMES) cut |= log_densities[regime * (int64_t)grid->count + point] > top - TAIL + 3;
    return cut;
}

// Widen a grid that cuts the belief off, or narrow one that is mostly empty. False if it fits.
static bool refit(Grid *grid, const double *log_densities, double top) {
    const int64_t last = grid->count - 1;
    int64_t from = last, to = 0;
    const bool below = is_cut_off(grid, log_densities, top, 0);
    const bool above = is_cut_off(grid, log_densities, top, last);
    FOR(regime, REGIMES) {
        const double *log_density = log_densities + regime * (last + 1);
        FOR(j, last + 1) {
            double peak = log_density[j];
            // A narrow mode may hide between points. A parabola would rise by at most bend / 8.
            if (j > 0 && j < last && peak > log_density[j - 1] && peak >= log_density[j + 1]) {
                double bend = 2 * peak - log_density[j + 1] - log_density[j - 1];
                if (isfinite(bend)) peak += bend;
            }
            if (peak > top - TAIL) from = j < from ? j : from, to = j > to ? j : to;
        }
    }
    if (is_whole_turn(grid) && (below || above)) return false;
    const double low = from - 1 - (below ? last / 3 : 0), high = to + 1 + (above ? last / 3 : 0);
    if (!below && !above && high - low > last / 2) return false;
    cover(grid, grid->low + low * grid->step, grid->low + high * grid->step);
    return true;
}

// Write each point's log density, given the observation unless `known` is NULL. Returns the largest,
// or NaN if y has dragged the belief to where the prediction underflows.
static double update(const double *known, const Grid *grid, Parts parts, double *log_densities) {
    const int64_t points = grid->count;
    vdouble top = vsplat(-INFINITY), prior_at_top = vsplat(0), x[STATES];
    FOR(regime, REGIMES) for (int64_t j = 0; j < points; j += DOUBLE_LANES) {
        const vdouble prior = whole(parts, regime * points + j);
        const vdouble coordinate = grid->low + (EACH_LANE(lane) + (double)j) * grid->step;
        vdouble fit = vsplat(0);
        FOR(k, STATES) x[k] = vsplat(labels[regime * STATES + k]);
        x[AXIS] = LOGARITHMIC ? vexp(coordinate) : EACH_LANE(wrap_angle(coordinate[lane], PERIOD));
        if (known) observation_density(known, x, NULL, NULL, &fit);
        // Where the observation has no distribution, as at a negative rate, y is impossible.
        const vdouble own = vlog(prior) + vmax(fit, vsplat(-INFINITY));
        prior_at_top = vselect(MASK(own > top), prior, prior_at_top), top = vmax(own, top);
        vstore(log_densities + regime * points + j, own);
    }
    const double most = vlargest(top);
    return isfinite(most) && vlargest(vonly(MASK(top == most), prior_at_top)) >= 1e-200 ? most : NAN;
}

// Turn the log densities into the grid's weights. Returns their sum before it is made 1.
static double normalise(Grid *grid, const double *log_densities, double top, Parts parts,
                        bool from_points, Diagnostics *found) {
    const int64_t points = grid->count, size = REGIMES * points;
    vdouble sum = {0}, split = {0}, faint = {0}, bends = {0};
    for (int64_t j = 0; j < size; j += DOUBLE_LANES) {
        const vdouble weight = vexp(vload(log_densities + j) - top);
        const vdouble ratio = vonly(MASK(weight != 0), weight / whole(parts, j));
        vstore(grid->weight + j, weight);
        sum += weight, faint += ratio * vload(parts[FROM_FAINT] + j);
        split += ratio * vabs(vload(parts[EVEN] + j) - vload(parts[ODD] + j));
    }
    FOR(regime, REGIMES) for (int64_t j = 0; j < points - 2; j += DOUBLE_LANES) {
        const int64_t at = j + DOUBLE_LANES > points - 2 ? points - 2 - DOUBLE_LANES : j;
        const double *w = grid->weight + regime * points + at;
        const vdouble bend = vabs(vload(w) - 2 * vload(w + 1) + vload(w + 2));
        bends += vonly(MASK(EACH_LANE(lane) >= (double)(j - at)), bend);
    }
    const double total = vsum(sum), share = 1 / total, rough = vsum(bends) * share / 4;
    FOR(j, size) grid->weight[j] *= share;
    *found = (Diagnostics){fmax(from_points ? vsum(split) * share : 0, rough), vsum(faint) * share};
    grid->widest = 0.9 * grid->step * sqrt(FINE / rough);
    return total;
}

typedef struct {
    int64_t points;
    int64_t keeps;  // whether a grid may serve more than one row
} Settings;

// Whether the prediction from a kept grid stays on it.
static bool holds_prediction(Row row, const Grid *grid) {
    const double *limit = transition_on(row, grid)->limit, most = largest(grid->weight, count_of(grid));
    vlong over = {0};
    for (int64_t i = 0; i < count_of(grid); i += DOUBLE_LANES)
        over |= MASK(vload(grid->weight + i) > most * vload(limit + i));
    return !vany(over);
}

// The belief one row after `from`, given that row's `y` unless it is NULL. Returns log p(y), or
// NaN if no grid can be found.
static double settle(Row row, const Grid *from, const double *y, Grid *to, Settings settings,
                     Diagnostics *found) {
    SCRATCH Parts parts;
    SCRATCH ALIGNED double log_densities[MOST_WEIGHTS];
    const int64_t last = settings.points - 1;
    const bool keeps = STATIONARY && settings.keeps && REGIMES * BRANCHES * settings.points <= MOST_BANDS;
    double value[2 * OBSERVED], top;
    int seen = 0, tries = 0;
    FOR(k, OBSERVED) {
        value[OBSERVED + k] = y && !isnan(y[k]);
        value[k] = value[OBSERVED + k] ? y[k] : 1;
        seen |= (int)value[OBSERVED + k];
    }
    KNOW(known, observation_density, row, value);
    *to = (Grid){settings.points, from->low, from->step, LOGARITHMIC, 1, 0};
    if (!(from->kept && from->count == to->count && holds_prediction(row, from))) {
        const double sd = cover_prediction(row, from, to);
        to->kept = keeps && widen(to, from, fmin(from->widest, 0.7 * sd));
    }
    if (to->kept) {
        predict(row, from, to, parts);
        top = update(seen ? known : NULL, to, parts, log_densities);
        if (top == top && !is_cut_off(to, log_densities, top, 0) && !is_cut_off(to, log_densities, top, last)) {
            const double total = normalise(to, log_densities, top, parts, true, found);
            if (found->coarse < FINE && found->faint < 1e-4) return seen ? top + log(total) : 0;
        }
        to->kept = 0;
        cover_prediction(row, from, to);
    }
    do {
        if (!(to->step > 0) || ++tries > 50) return NAN;
        predict(row, from, to, parts);
        if (isnan(top = update(seen ? known : NULL, to, parts, log_densities))) return NAN;
    } while (refit(to, log_densities, top));
    const double total = normalise(to, log_densities, top, parts, from->count > 1, found);
    return isnan(total) ? NAN : seen ? top + log(total) : 0;
}

// The same from x_0, whose many points only a wide or sharp start needs. So a few are tried first.
static double settle_first(Row row, const Grid *first, const double *y, Grid *to, Settings settings,
                           Diagnostics *found) {
    enum { FEW = 128 };
    const int64_t stride = first->count / FEW;
    union {
        Grid grid;
        double room[sizeof(Grid) / sizeof(double) + REGIMES * FEW];
    } few = {.grid = {FEW, first->low, first->step * stride, first->logarithmic, 0, 0}};
    double total = 0;
    FOR(i, stride ? REGIMES * FEW : 0) total += few.grid.weight[i] = stride * first->weight[i * stride];
    // They must miss no weight, and the density must have no edge.
    if (settings.keeps && fabs(total - 1) < 1e-9 && first->weight[0] < NEGLIGIBLE) {
        const double log_density = settle(row, &few.grid, y, to, settings, found);
        if (!isnan(log_density) && found->coarse < FINE / 2) return log_density;
    }
    return settle(row, first, y, to, settings, found);
}

INLINE double settle_any(Row row, const Grid *from, const double *y, Grid *to, Settings settings,
                         Diagnostics *found) {
    return (row.index == 1 ? settle_first : settle)(row, from, y, to, settings, found);
}

// One row of the filter.
static int step_from(const Grid *from, Grid *to, Row row, const double *y, Settings settings,
                     double *log_density, Diagnostics *found) {
    if (!isnan(*log_density = settle_any(row, from, y, to, settings, found))) return OK;
    // The observation is out of reach: go on without it.
    if (isnan(settle_any(row, from, NULL, to, settings, found))) return NOT_FINITE;
    *log_density = -INFINITY, found->faint = 1;
    return IMPOSSIBLE;
}

// The next observation's moments, roughly, on so few points that it costs little.
static void expect_roughly(Row row, const Grid *from, double *mean, double *variance) {
    enum { FEW = 32 };
    SCRATCH Parts parts;
    union {
        Grid grid;
        double room[sizeof(Grid) / sizeof(double) + REGIMES * FEW];
    } few = {.grid = {.count = FEW, .logarithmic = LOGARITHMIC}};
    Grid *to = &few.grid;
    cover_prediction(row, from, to);
    predict(row, from, to, parts);
    double total = 0;
    for (int64_t j = 0; j < REGIMES * FEW; j += DOUBLE_LANES) total += vsum(whole(parts, j));
    for (int64_t j = 0; j < REGIMES * FEW; j += DOUBLE_LANES) vstore(to->weight + j, whole(parts, j) / total);
    average(row, to, false, mean, variance);
    // If the points missed part of the belief, as between narrow modes, nothing is claimed.
    if (!(fabs(total - 1) < 0.1)) FOR(k, OBSERVED) mean[k] = 0, variance[k] = INFINITY;
}

// Two grids follow a live filter's state, and rows of even and of odd number take turns in them.
// That of x_0 follows the parameters.
typedef struct {
    Settings settings;
    int64_t rows;
} State;

static int init(State *state, UNUSED const double *p, const double *settings) {
    state->settings = (Settings){settings[0], settings[1]};
    return OK;
}

INLINE Grid *live_grid(State *state, int64_t t) {
    return grid_at((double *)(state + 1), state->settings.points, t % 2);
}

static int step(State *state, Row row, const double *y, double *log_density, double *mean,
                double *variance) {
    const int64_t t = state->rows++;
    const Grid *from = t ? live_grid(state, t - 1) : (const Grid *)(row.p + PARAMETERS);
    Diagnostics found;
    expect_roughly(row, from, mean, variance);
    const int status = step_from(from, live_grid(state, t), row, y, state->settings, log_density, &found);
    return !status && (found.coarse > MOST_COARSE || found.faint > MOST_FAINT) ? COLLAPSED : status;
}

// After the moments comes the grid itself.
static void describe(State *state, double *out) {
    if (!state->rows) return;
    const Grid *grid = live_grid(state, state->rows - 1);
    average((Row){0}, grid, true, out, out + STATES);
    memcpy(out + 2 * STATES, grid, sizeof *grid + count_of(grid) * sizeof(double));
}

#include "live.h"

// The rest take the grids of a series' `rows`. Each returns 0, or the row (from 1) for which no grid
// could be found.

int64_t filter(const Series *series, int64_t points, double *rows, int64_t keeps, const Grid *first,
               Diagnostics *diagnostics, double *log_densities, int64_t begin, int64_t end) {
    for (int64_t t = begin; t < end; t++)
        if (step_from(t ? grid_at(rows, points, t - 1) : first, grid_at(rows, points, t),
                      row_of(series, t), series->y + t * OBSERVED, (Settings){points, keeps},
                      log_densities + t, diagnostics + t) == NOT_FINITE)
            return t + 1;
    return 0;
}

typedef struct {
    int64_t fewest, points;  // for any row, and for the next
    int64_t calm;            // how many rows on end had points to spare
    int64_t pairs;           // of points, over all rows
} Effort;

// The log densities alone, each row on as few points as resolve it. `rows` holds the last three
// grids. It gives up once it has done more work than a grid of `usual` points would have.
int64_t likelihood(const Series *series, int64_t usual, double *rows, const Grid *first, Effort *effort,
                   double *log_densities, int64_t begin, int64_t end) {
    enum { PATIENCE = 16, CREDIT = 64 };  // in rows
    for (int64_t t = begin, furthest = begin; t < end;) {
        const int64_t points = effort->points < effort->fewest ? effort->fewest : effort->points;
        const Grid *from = t ? grid_at(rows, MOST_POINTS, (t - 1) % 3) : first;
        Diagnostics found;
        effort->pairs += points * points;
        if (points > MOST_POINTS || effort->pairs > (t + CREDIT) * usual * usual ||
            step_from(from, grid_at(rows, MOST_POINTS, t % 3), row_of(series, t), series->y + t * OBSERVED,
                      (Settings){points, true}, log_densities + t, &found) == NOT_FINITE)
            return t + 1;
        effort->calm = found.coarse < MOST_COARSE / 4 ? effort->calm % PATIENCE + 1 : 0;
        if (found.coarse > MOST_COARSE) {  // the fault may lie with the row before
            effort->points = 2 * points;
            t -= t > 0 && t == furthest;
        } else {
            effort->points = effort->calm == PATIENCE ? points / 2 : points;
            furthest += t++ == furthest;
        }
    }
    return 0;
}

// Replace each row by the prediction from the row before it, so that it has seen one row less.
int64_t advance(const Series *series, int64_t points, double *rows, int64_t keeps, const Grid *first,
                Diagnostics *diagnostics, int64_t begin, int64_t end) {
    for (int64_t t = end - 1; t >= begin; t--) {
        const Grid *from = t ? grid_at(rows, points, t - 1) : first;
        Grid *to = grid_at(rows, points, t);
        Diagnostics found;
        if (isnan(settle_any(row_of(series, t), from, NULL, to, (Settings){points, keeps}, &found)))
            return t + 1;
        diagnostics[t].coarse = fmax(diagnostics[t].coarse, found.coarse);
    }
    return 0;
}

// The expectation of the `ratios`, which are on the grid `to`, given point i of `from`.
INLINE double expected(Row row, const Transition *t, const Grid *from, int64_t i, const Grid *to,
                       const double *ratios) {
    vdouble sum = {0};
    Branch branches[BRANCHES];
    if (!t) branches_from(row, from, i, branches);
    FOR(k, BRANCHES) {
        if (t) {
            const struct Band band = t->bands[i * BRANCHES + k];
            for (int32_t j = 0; j < band.count; j += DOUBLE_LANES)
                sum += vload(t->values + band.offset + j) * vload(ratios + band.first + j);
        } else if (branches[k].probability != 0) {
            const int64_t points = to->count;
            const Kernel b = kernel_of(branches[k], 1, to);
            for (int64_t j = 0; j < points; j += DOUBLE_LANES)
                sum += kernel_at(b, j) * vload(ratios + destinations[k] * points + j);
        }
    }
    return vsum(sum);
}

// Reweight each filtered row by the smoothed row after it.
int64_t smooth(const Series *series, int64_t points, double *rows, Diagnostics *diagnostics,
               int64_t begin, int64_t end) {
    SCRATCH Parts parts;
    SCRATCH ALIGNED double ratios[MOST_WEIGHTS];
    const int64_t size = REGIMES * points;
    for (int64_t t = (end < series->steps ? end : end - 1) - 1; t >= begin; t--) {
        Grid *now = grid_at(rows, points, t), *next = grid_at(rows, points, t + 1);
        const Row row = row_of(series, t + 1);
        predict(row, now, next, parts);
        for (int64_t j = 0; j < size; j += DOUBLE_LANES) {
            const vdouble prior = whole(parts, j);
            vstore(ratios + j, vonly(MASK(prior > 1e-300), vload(next->weight + j) / prior));
        }
        const Transition *matrix = matrix_between(row, now, next);
        double most = largest(now->weight, size), total = 0, faint = 0;
        FOR(i, size) {
            const double weight = now->weight[i];
            now->weight[i] *= weight < NEGLIGIBLE * most ? 0 : expected(row, matrix, now, i, next, ratios);
            total += now->weight[i];
            if (weight < FAINT * most) faint += now->weight[i];
        }
        if (!(total > 0)) return t + 1;
        FOR(i, size) now->weight[i] /= total;
        diagnostics[t].faint = fmax(diagnostics[t].faint, faint / total);
    }
    return 0;
}

typedef struct {
    const Grid *from, *to;
    const Branch *branches;  // of each point of `from`
} Move;

static void column(const void *context, int64_t j, double *weights) {
    const Move *m = context;
    const int64_t points = m->to->count;
    FOR(i, count_of(m->from)) {
        weights[i] = 0;
        FOR(k, BRANCHES) {
            const Branch b = m->branches[i * BRANCHES + k];
            if (destinations[k] == j / points && b.probability > 0 && m->from->weight[i] > NEGLIGIBLE * FAINT)
                weights[i] += kernel_at(kernel_of(b, m->from->weight[i], m->to), j % points)[0];
        }
    }
}

// `paths` is (steps, count). Its last row holds points, and the others uniform levels.
int64_t retrace(const Series *series, int64_t points, double *rows, Branch *branches, int64_t count,
                double *paths, double *scratch, int64_t *links, int64_t begin, int64_t end) {
    for (int64_t t = end - 1; t >= begin && t > 0; t--) {
        const Move move = {grid_at(rows, points, t - 1), grid_at(rows, points, t), branches};
        FOR(i, REGIMES * points) branches_from(row_of(series, t), move.from, i, branches + i * BRANCHES);
        step_back(REGIMES * points, count, paths + t * count, paths + (t - 1) * count, column, &move,
                  scratch, links);
    }
    return 0;
}

INLINE double all_regimes(const Grid *grid, int64_t j) {
    double sum = 0;
    if (j >= 0 && j < grid->count) FOR(regime, REGIMES) sum += grid->weight[regime * (int64_t)grid->count + j];
    return sum;
}

// The state's moments, and the continuous component's quantiles. Each point stands for its cell, in
// which the density is level; or, on a kept grid's wider cells, follows its neighbours.
int64_t summarise(int64_t steps, int64_t points, double *rows, int64_t level_count,
                  const double *levels, double *mean, double *variance, double *quantiles) {
    FOR(t, steps) {
        const Grid *grid = grid_at(rows, points, t);
        average((Row){0}, grid, true, mean + t * STATES, variance + t * STATES);
        double below = 0, here = 0, before = 0, after = all_regimes(grid, 0);
        int64_t j = -1;
        FOR(k, level_count) {
            while (j < points - 1 && below + here + grid->kept * (after - here) / 24 < levels[k])
                below += here, before = here, here = after, after = all_regimes(grid, ++j + 1);
            const double start = below + grid->kept * (here - before) / 24;
            const double mass = here + grid->kept * (after - 2 * here + before) / 24;
            const double tilt = grid->kept * fmax(fmin((after - before) / (2 * mass), 1.9), -1.9);
            const double share = (levels[k] - start) / mass, edge = 1 - tilt / 2;
            *quantiles++ = value_at(grid, j - 0.5 + 2 * share / (edge + sqrt(edge * edge + 2 * tilt * share)));
        }
    }
    return 0;
}

// The series comes after so many rows `before`.
int64_t observe(const Series *series, int64_t points, double *rows, int64_t before, double *mean,
                double *variance, int64_t begin, int64_t end) {
    for (int64_t t = begin; t < end; t++) {
        Row row = row_of(series, t);
        row.index += before;
        average(row, grid_at(rows, points, t), false, mean + t * OBSERVED, variance + t * OBSERVED);
    }
    return 0;
}

int64_t expect(const Series *series, int64_t points, double *rows, const Grid *first, double *mean,
               double *variance, int64_t begin, int64_t end) {
    for (int64_t t = begin; t < end; t++)
        expect_roughly(row_of(series, t), t ? grid_at(rows, points, t - 1) : first,
                       mean + t * OBSERVED, variance + t * OBSERVED);
    return 0;
}
