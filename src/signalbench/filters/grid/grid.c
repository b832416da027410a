// The forward-backward recursions on a state with one continuous component, number AXIS. Each row
// has its own evenly spaced grid, moved and resized to where that row's belief lies, so a drifting
// state is followed. The grid has a layer of weights for each regime.
//
// The transition is a mixture of BRANCHES. Each leads to one regime, and is Gaussian in the grid's
// coordinate: the component itself, or if LOGARITHMIC its logarithm. With a PERIOD it is an angle.
#include <string.h>

#include "row.h"

#include "generated.h"

#define FOR(i, n) for (long i = 0; i < (n); i++)
#define MOST_POINTS 4096  // mirrored in kernel.py
#define MOST_WEIGHTS (REGIMES * MOST_POINTS)
#define SCRATCH static _Thread_local
#define TAIL 30.0    // a grid reaches to where the log density has fallen by this much
#define FAINT 1e-10  // a weight below this share of the largest is near the end of that reach
#define NEGLIGIBLE 1e-16
#define SQRT_TWO_PI 2.5066282746310005024

// `count` is a multiple of the vector width, except for x_0. The weights, `count` for one regime
// after another, add up to 1.
typedef struct {
    double count, low, step, logarithmic, weight[];
} Grid;

// How far to doubt a row. Each is a share of its probability, and near 0 if all is well.
typedef struct {
    double coarse;  // by which neighbouring points disagree, here or in the row before
    double faint;   // that comes from the far tail of the belief before
} Doubt;

typedef struct {
    double probability, mean, variance;
} Branch;

static const int destinations[BRANCHES] = {DESTINATIONS};

INLINE Grid *grid_at(double *rows, long points, long t) {
    return (Grid *)(rows + t * (REGIMES * points + sizeof(Grid) / sizeof(double)));
}

INLINE long weights_in(const Grid *grid) { return REGIMES * (long)grid->count; }

INLINE double wrap(double value, double period) {
    return period ? value - period * rint(value / period) : value;
}

INLINE double value_at(const Grid *grid, double point) {
    double coordinate = grid->low + point * grid->step;
    return grid->logarithmic ? exp(coordinate) : wrap(coordinate, PERIOD);
}

// The state that weight i is about.
INLINE void state_at(const Grid *grid, long i, double *x) {
    static const double labels[REGIMES * STATES] = {LABELS};
    const long count = grid->count, regime = REGIMES > 1 ? i / count : 0;
    FOR(k, STATES) x[k] = labels[regime * STATES + k];
    x[AXIS] = value_at(grid, i - regime * count);
}

INLINE void branches_from(Row row, const Grid *from, long i, Branch *branches) {
    double x[STATES], terms[3 * BRANCHES];
    state_at(from, i, x);
    transition(row, x, NULL, terms);
    FOR(b, BRANCHES) branches[b] = (Branch){terms[3 * b], terms[3 * b + 1], terms[3 * b + 2]};
}

static long place_of_largest(const double *values, long count) {
    long place = 0;
    double most = -INFINITY;
    FOR(i, count) if (values[i] > most) most = values[place = i];
    return place;
}

INLINE double largest(const double *values, long count) {
    return values[place_of_largest(values, count)];
}

// A branch's density, in units of the points of a grid.
typedef struct {
    vdouble first;  // the distance from the mean to the first points, in standard deviations
    double stride, height;
    double turn;  // the period, in standard deviations
    int turns;    // how many of them reach the grid
} Bell;

INLINE Bell bell(Branch branch, double weight, const Grid *to) {
    const double sd = sqrt(branch.variance), precision = 1 / sd;
    Bell b = {.stride = to->step * precision, .turn = PERIOD * precision, .turns = 1};
    b.height = weight * branch.probability * b.stride / SQRT_TWO_PI;
    if (PERIOD != 0) {
        const double middle = to->low + to->count * to->step / 2;
        const int side = fmin(ceil((9 * sd + to->count * to->step / 2) / PERIOD - 0.5), 1000);
        branch.mean = middle + wrap(branch.mean - middle, PERIOD) - side * PERIOD;
        b.turns += 2 * side;
    }
    FOR(k, DOUBLE_LANES) b.first[k] = (to->low - branch.mean) * precision + k * b.stride;
    return b;
}

INLINE vdouble bell_at(Bell b, long j) {
    vdouble z = b.first + (double)j * b.stride, sum = vexp(-0.5 * z * z);
    for (int k = 1; k < b.turns; k++) z -= b.turn, sum += vexp(-0.5 * z * z);
    return b.height * sum;
}

// The predicted probability of each point of `to`, split by where it comes from.
enum { EVEN, ODD, FROM_FAINT, PARTS };
typedef double Parts[PARTS][MOST_WEIGHTS];

INLINE double whole(Parts parts, long j) {
    return parts[EVEN][j] + parts[ODD][j] + parts[FROM_FAINT][j];
}

static void spread(Row row, const Grid *from, const Grid *to, Parts parts) {
    const long points = to->count;
    const double most = largest(from->weight, weights_in(from));
    FOR(k, PARTS) memset(parts[k], 0, weights_in(to) * sizeof(double));
    FOR(i, weights_in(from)) {
        const double weight = from->weight[i];
        if (weight < NEGLIGIBLE * most) continue;
        Branch branches[BRANCHES];
        branches_from(row, from, i, branches);
        FOR(k, BRANCHES) {
            if (branches[k].probability == 0) continue;
            double *part = parts[weight < FAINT * most ? FROM_FAINT : i % 2];
            part += destinations[k] * points;
            const Bell b = bell(branches[k], weight, to);
            for (long j = 0; j < points; j += DOUBLE_LANES)
                vstore(part + j, vload(part + j) + bell_at(b, j));
        }
    }
}

INLINE bool is_whole_turn(const Grid *grid) {
    return PERIOD != 0 && grid->count * grid->step > (1 - 1e-9) * PERIOD;
}

static void cover(Grid *grid, double low, double high) {
    grid->low = low, grid->step = (high - low) / (grid->count - 1);
    if (is_whole_turn(grid)) grid->low = (low + high - PERIOD) / 2, grid->step = PERIOD / grid->count;
}

static void cover_prediction(Row row, const Grid *from, Grid *to) {
    const long heaviest = place_of_largest(from->weight, weights_in(from));
    double low = INFINITY, high = -INFINITY;
    Branch branches[BRANCHES];
    branches_from(row, from, heaviest, branches);
    const double centre = PERIOD != 0 ? wrap(branches[0].mean, PERIOD) : 0;
    FOR(i, weights_in(from)) {
        const double share = from->weight[i] / from->weight[heaviest];
        if (!(share > exp(-TAIL))) continue;
        branches_from(row, from, i, branches);
        FOR(k, BRANCHES) {
            const double left = TAIL + log(share * branches[k].probability);
            if (!(left > 0)) continue;
            const double mean = centre + wrap(branches[k].mean - centre, PERIOD);
            const double reach = sqrt(branches[k].variance) * (1.5 + sqrt(2 * left));
            low = fmin(low, mean - reach), high = fmax(high, mean + reach);
        }
    }
    cover(to, low, high);
}

// Widen a grid that cuts the belief off, or narrow one that is mostly empty. False if it fits.
static bool refit(Grid *grid, const double *heights, double top) {
    const long last = grid->count - 1;
    long from = last, to = 0;
    bool below = false, above = false;  // whether it is cut off there
    FOR(regime, REGIMES) {
        const double *height = heights + regime * (last + 1);
        FOR(j, last + 1) {
            double peak = height[j];
            // A narrow mode may hide between points. A parabola would rise by at most bend / 8.
            if (j > 0 && j < last && peak > height[j - 1] && peak >= height[j + 1]) {
                double bend = 2 * peak - height[j + 1] - height[j - 1];
                if (isfinite(bend)) peak += bend;
            }
            if (peak > top - TAIL) from = j < from ? j : from, to = j > to ? j : to;
        }
        below |= height[0] > top - TAIL + 3, above |= height[last] > top - TAIL + 3;
    }
    if (is_whole_turn(grid) && (below || above)) return false;
    const double low = from - 1 - (below ? last / 3 : 0), high = to + 1 + (above ? last / 3 : 0);
    if (!below && !above && high - low > last / 2) return false;
    cover(grid, grid->low + low * grid->step, grid->low + high * grid->step);
    return true;
}

// The belief one row after `from`, given that row's `y` unless it is NULL. Returns log p(y), or
// NaN if no grid can be found.
static double settle(Row row, const Grid *from, const double *y, Grid *to, long points,
                     Doubt *doubt) {
    SCRATCH Parts parts;
    SCRATCH double height[MOST_WEIGHTS];
    const long size = REGIMES * points;
    double value[2 * OBSERVED], top;
    int seen = 0, tries = 0;
    FOR(k, OBSERVED) {
        value[OBSERVED + k] = y && !isnan(y[k]);
        value[k] = value[OBSERVED + k] ? y[k] : 1;
        seen |= (int)value[OBSERVED + k];
    }
    to->count = points, to->logarithmic = LOGARITHMIC;
    cover_prediction(row, from, to);
    do {
        if (!(to->step > 0) || ++tries > 50) return NAN;
        spread(row, from, to, parts);
        FOR(j, size) {
            double x[STATES], fit = 0;
            state_at(to, j, x);
            if (seen) log_density(row, x, value, &fit);
            // Where the observation has no distribution, as at a negative rate, y is impossible.
            if (isnan(fit)) fit = -INFINITY;
            height[j] = log(whole(parts, j)) + fit;
        }
        const long peak = place_of_largest(height, size);
        // In the second case y has dragged the belief to where the prediction underflows.
        if (!isfinite(top = height[peak]) || whole(parts, peak) < 1e-200) return NAN;
    } while (refit(to, height, top));
    double total = 0, rough = 0;
    FOR(j, size) total += to->weight[j] = exp(height[j] - top);
    FOR(regime, REGIMES) {
        const double *weight = to->weight + regime * points;
        FOR(j, points - 2) rough += fabs(weight[j] - 2 * weight[j + 1] + weight[j + 2]);
    }
    *doubt = (Doubt){0, 0};
    FOR(j, size) {
        double weight = to->weight[j] /= total;
        if (weight == 0) continue;
        double prior = whole(parts, j);
        double split = fabs(parts[EVEN][j] - parts[ODD][j]) / prior;
        if (from->count > 1) doubt->coarse += weight * split;
        doubt->faint += weight * (parts[FROM_FAINT][j] / prior);
    }
    doubt->coarse = fmax(doubt->coarse, rough / (4 * total));
    return isnan(total) ? NAN : seen ? top + log(total) : 0;
}

// Each function returns 0, or the row (from 1) for which no grid could be found.

long filter(const Series *series, long points, const Grid *first, double *rows, Doubt *doubts,
            double *log_densities, long begin, long end) {
    for (long t = begin; t < end; t++) {
        const Grid *from = t ? grid_at(rows, points, t - 1) : first;
        Grid *to = grid_at(rows, points, t);
        Row row = row_of(series, t);
        log_densities[t] = settle(row, from, series->y + t * OBSERVED, to, points, doubts + t);
        if (!isnan(log_densities[t])) continue;
        // The observation is out of reach: go on without it.
        if (isnan(settle(row, from, NULL, to, points, doubts + t))) return t + 1;
        log_densities[t] = -INFINITY, doubts[t].faint = 1;
    }
    return 0;
}

// Replace each row by the prediction from the row before it, so that it has seen one row less.
long advance(const Series *series, long points, const Grid *first, double *rows, Doubt *doubts,
             long begin, long end) {
    for (long t = end - 1; t >= begin; t--) {
        const Grid *from = t ? grid_at(rows, points, t - 1) : first;
        Doubt doubt;
        if (isnan(settle(row_of(series, t), from, NULL, grid_at(rows, points, t), points, &doubt)))
            return t + 1;
        doubts[t].coarse = fmax(doubts[t].coarse, doubt.coarse);
    }
    return 0;
}

// Reweight each filtered row by the smoothed row after it.
long smooth(const Series *series, long points, double *rows, Doubt *doubts, long begin, long end) {
    SCRATCH Parts parts;
    SCRATCH double ratios[MOST_WEIGHTS];
    const long size = REGIMES * points;
    for (long t = (end < series->steps ? end : end - 1) - 1; t >= begin; t--) {
        Grid *now = grid_at(rows, points, t), *next = grid_at(rows, points, t + 1);
        Row row = row_of(series, t + 1);
        spread(row, now, next, parts);
        FOR(j, size) {
            double prior = whole(parts, j);
            ratios[j] = prior > 1e-300 ? next->weight[j] / prior : 0;
        }
        double most = largest(now->weight, size), total = 0, faint = 0;
        FOR(i, size) {
            double weight = now->weight[i];
            vdouble sum = {0};
            if (weight >= NEGLIGIBLE * most) {
                Branch branches[BRANCHES];
                branches_from(row, now, i, branches);
                FOR(k, BRANCHES) {
                    if (branches[k].probability == 0) continue;
                    const Bell b = bell(branches[k], 1, next);
                    const double *ratio = ratios + destinations[k] * points;
                    for (long j = 0; j < points; j += DOUBLE_LANES)
                        sum += bell_at(b, j) * vload(ratio + j);
                }
            }
            total += now->weight[i] *= vsum(sum);
            if (weight < FAINT * most) faint += now->weight[i];
        }
        if (!(total > 0)) return t + 1;
        FOR(i, size) now->weight[i] /= total;
        doubts[t].faint = fmax(doubts[t].faint, faint / total);
    }
    return 0;
}

// The means and then the variances, over a grid, of the state or else of the observation.
INLINE void average(Row row, const Grid *grid, bool of_state, double *mean) {
    static const double of_sensors[OBSERVED] = {OBSERVED_PERIODS}, of_states[STATES] = {[AXIS] = PERIOD};
    const double *periods = of_state ? of_states : of_sensors;
    const int size = of_state ? STATES : OBSERVED;
    enum { CENTRE, MEAN, VARIANCE, PASSES, WIDEST = STATES > OBSERVED ? STATES : OBSERVED };
    double *variance = mean + size, sine[WIDEST] = {0}, cosine[WIDEST] = {0}, centre[WIDEST] = {0};
    bool angles = false;
    FOR(k, size) mean[k] = variance[k] = 0, angles |= periods[k] != 0;
    for (int pass = angles ? CENTRE : MEAN; pass < PASSES; pass++) {
        FOR(i, weights_in(grid)) {
            double x[STATES], given[2 * WIDEST] = {0}, weight = grid->weight[i];
            if (weight == 0) continue;
            state_at(grid, i, of_state ? given : x);
            if (!of_state) observation(row, x, NULL, given);
            FOR(k, size) {
                const double offset = wrap(given[k] - centre[k], periods[k]);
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
    FOR(k, size) mean[k] = wrap(centre[k] + mean[k], periods[k]);
}

// The state's moments, and the continuous component's quantiles.
long summarise(const Series *series, long points, double *rows, double *moments, double *quantiles) {
    static const double levels[] = {LEVELS};
    FOR(t, series->steps) {
        const Grid *grid = grid_at(rows, points, t);
        average(row_of(series, t), grid, true, moments + t * 2 * STATES);
        double below = 0, here = 0;
        long j = -1;
        FOR(k, (long)(sizeof levels / sizeof *levels)) {
            while (j < points - 1 && below + here < levels[k]) {
                below += here, here = 0, j++;
                FOR(regime, REGIMES) here += grid->weight[regime * points + j];
            }
            *quantiles++ = value_at(grid, j - 0.5 + (levels[k] - below) / here);
        }
    }
    return 0;
}

long observe(const Series *series, long points, double *rows, double *moments) {
    FOR(t, series->steps)
        average(row_of(series, t), grid_at(rows, points, t), false, moments + t * 2 * OBSERVED);
    return 0;
}

// Like `advance` and then `observe`, but roughly, on so few points that it costs little.
long expect(const Series *series, long points, const Grid *first, double *rows, double *moments) {
    enum { FEW = 32 };
    SCRATCH Parts parts;
    union {
        Grid grid;
        double room[sizeof(Grid) / sizeof(double) + REGIMES * FEW];
    } few = {.grid = {.count = FEW, .logarithmic = LOGARITHMIC}};
    Grid *to = &few.grid;
    FOR(t, series->steps) {
        const Grid *from = t ? grid_at(rows, points, t - 1) : first;
        const Row row = row_of(series, t);
        cover_prediction(row, from, to);
        spread(row, from, to, parts);
        double total = 0;
        FOR(j, REGIMES * FEW) total += whole(parts, j);
        FOR(j, REGIMES * FEW) to->weight[j] = whole(parts, j) / total;
        double *mean = moments + t * 2 * OBSERVED;
        average(row, to, false, mean);
        // If the points missed part of the belief, as between narrow modes, nothing is claimed.
        if (!(fabs(total - 1) < 0.1)) FOR(k, OBSERVED) mean[k] = 0, mean[OBSERVED + k] = INFINITY;
    }
    return 0;
}
