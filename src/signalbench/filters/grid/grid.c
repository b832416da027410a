// The forward-backward recursions on a one-dimensional state. Each row has its own evenly spaced
// grid, moved and resized to where that row's belief lies, so a drifting state is followed.
// The transition is Gaussian in the grid's coordinate: the state, or if LOGARITHMIC its logarithm.
#include <string.h>

#include "row.h"

#include "generated.h"

#define FOR(i, n) for (long i = 0; i < (n); i++)
#define MOST_POINTS 4096  // mirrored in grid.py
#define TAIL 30.0         // a grid reaches to where the log density has fallen by this much
#define FAINT 1e-10       // a weight below this share of the largest is near the end of that reach
#define NEGLIGIBLE 1e-16
#define SQRT_TWO_PI 2.5066282746310005024

// `count` is a multiple of the vector width, except for x_0. The weights add up to 1.
typedef struct {
    double count, low, step, logarithmic, weight[];
} Grid;

// How far to doubt a row. Each is a share of its probability, and near 0 if all is well.
typedef struct {
    double coarse;  // by which neighbouring points disagree, here or in the row before
    double faint;   // that comes from the far tail of the belief before
} Doubt;

typedef struct {
    double mean, variance, lower, upper;
} Summary;

INLINE Grid *grid_at(double *rows, long points, long t) {
    return (Grid *)(rows + t * (points + sizeof(Grid) / sizeof(double)));
}

INLINE double state_at(const Grid *grid, double i) {
    double coordinate = grid->low + i * grid->step;
    return grid->logarithmic ? exp(coordinate) : coordinate;
}

static double largest(const double *values, long count) {
    double most = -INFINITY;
    FOR(i, count) most = values[i] > most ? values[i] : most;
    return most;
}

// The transition from point i of `from`, in units of the points of `to`.
typedef struct {
    vdouble first;  // the distance from the mean to the first points, in standard deviations
    double stride, height;
} Bell;

INLINE Bell bell(Row row, const Grid *from, long i, const Grid *to) {
    double x = state_at(from, i), law[2];
    transition(row, &x, NULL, law);
    double precision = 1 / sqrt(law[1]);
    Bell b = {.stride = to->step * precision, .height = to->step * precision / SQRT_TWO_PI};
    FOR(k, DOUBLE_LANES) b.first[k] = (to->low - law[0]) * precision + k * b.stride;
    return b;
}

INLINE vdouble bell_at(Bell b, long j) {
    vdouble z = b.first + (double)j * b.stride;
    return b.height * vexp(-0.5 * z * z);
}

// The predicted probability of each point of `to`, split by where it comes from.
enum { EVEN, ODD, FROM_FAINT, PARTS };

INLINE double whole(double parts[PARTS][MOST_POINTS], long j) {
    return parts[EVEN][j] + parts[ODD][j] + parts[FROM_FAINT][j];
}

static void spread(Row row, const Grid *from, const Grid *to, double parts[PARTS][MOST_POINTS]) {
    const long points = to->count;
    const double most = largest(from->weight, from->count);
    FOR(k, PARTS) memset(parts[k], 0, points * sizeof(double));
    FOR(i, (long)from->count) {
        double weight = from->weight[i];
        if (weight < NEGLIGIBLE * most) continue;
        double *part = parts[weight < FAINT * most ? FROM_FAINT : i % 2];
        Bell b = bell(row, from, i, to);
        b.height *= weight;
        for (long j = 0; j < points; j += DOUBLE_LANES)
            vstore(part + j, vload(part + j) + bell_at(b, j));
    }
}

static void cover(Grid *grid, double low, double high) {
    grid->low = low, grid->step = (high - low) / (grid->count - 1);
}

static void cover_prediction(Row row, const Grid *from, Grid *to) {
    double low = INFINITY, high = -INFINITY, most = largest(from->weight, from->count);
    FOR(i, (long)from->count) {
        double x = state_at(from, i), law[2], left = TAIL + log(from->weight[i] / most);
        if (!(left > 0)) continue;
        transition(row, &x, NULL, law);
        double reach = sqrt(law[1]) * (1.5 + sqrt(2 * left));
        low = fmin(low, law[0] - reach), high = fmax(high, law[0] + reach);
    }
    cover(to, low, high);
}

// Widen a grid that cuts the belief off, or narrow one that is mostly empty. False if it fits.
static int refit(Grid *grid, const double *height, double top) {
    const long last = grid->count - 1;
    long from = last, to = 0;
    FOR(j, last + 1) {
        double peak = height[j];
        // A narrow mode may hide between points. A parabola would rise by at most bend / 8.
        if (j > 0 && j < last && peak > height[j - 1] && peak >= height[j + 1]) {
            double bend = 2 * peak - height[j + 1] - height[j - 1];
            if (isfinite(bend)) peak += bend;
        }
        if (peak > top - TAIL) from = j < from ? j : from, to = j;
    }
    double low = from - 1, high = to + 1;
    int cut = 0;
    if (height[0] > top - TAIL + 3) low -= last / 3, cut = 1;
    if (height[last] > top - TAIL + 3) high += last / 3, cut = 1;
    if (!cut && high - low > last / 2) return 0;
    cover(grid, grid->low + low * grid->step, grid->low + high * grid->step);
    return 1;
}

// The belief one row after `from`, given that row's `y` unless it is NULL. Returns log p(y), or
// NaN if no grid can be found.
static double settle(Row row, const Grid *from, const double *y, Grid *to, long points,
                     Doubt *doubt) {
    double parts[PARTS][MOST_POINTS], height[MOST_POINTS], value[2 * OBSERVED], top;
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
        FOR(j, points) {
            double x = state_at(to, j), fit = 0;
            if (seen) log_density(row, &x, value, &fit);
            // Where the observation's law does not exist, as at a negative rate, y is impossible.
            if (isnan(fit)) fit = -INFINITY;
            height[j] = log(whole(parts, j)) + fit;
        }
        if (!isfinite(top = largest(height, points))) return NAN;
        // y has dragged the belief to where the prediction underflows.
        FOR(j, points) if (height[j] == top && whole(parts, j) < 1e-200) return NAN;
    } while (refit(to, height, top));
    double total = 0, rough = 0;
    FOR(j, points) total += to->weight[j] = exp(height[j] - top);
    FOR(j, points - 2) rough += fabs(to->weight[j] - 2 * to->weight[j + 1] + to->weight[j + 2]);
    *doubt = (Doubt){0, 0};
    FOR(j, points) {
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
    double parts[PARTS][MOST_POINTS], ratio[MOST_POINTS];
    for (long t = (end < series->steps ? end : end - 1) - 1; t >= begin; t--) {
        Grid *now = grid_at(rows, points, t), *next = grid_at(rows, points, t + 1);
        Row row = row_of(series, t + 1);
        spread(row, now, next, parts);
        FOR(j, points) {
            double prior = whole(parts, j);
            ratio[j] = prior > 1e-300 ? next->weight[j] / prior : 0;
        }
        double most = largest(now->weight, points), total = 0, faint = 0;
        FOR(i, points) {
            double weight = now->weight[i];
            vdouble sum = {0};
            if (weight >= NEGLIGIBLE * most) {
                Bell b = bell(row, now, i, next);
                for (long j = 0; j < points; j += DOUBLE_LANES)
                    sum += bell_at(b, j) * vload(ratio + j);
            }
            total += now->weight[i] *= vsum(sum);
            if (weight < FAINT * most) faint += now->weight[i];
        }
        if (!(total > 0)) return t + 1;
        FOR(i, points) now->weight[i] /= total;
        doubts[t].faint = fmax(doubts[t].faint, faint / total);
    }
    return 0;
}

static double quantile(const Grid *grid, double level) {
    long j = 0;
    while (j < grid->count - 1 && level > grid->weight[j]) level -= grid->weight[j++];
    return state_at(grid, j - 0.5 + level / grid->weight[j]);
}

long summarise(const Series *series, long points, double *rows, Summary *summaries) {
    FOR(t, series->steps) {
        const Grid *grid = grid_at(rows, points, t);
        double mean = 0, variance = 0;
        FOR(j, points) mean += grid->weight[j] * state_at(grid, j);
        FOR(j, points) variance += grid->weight[j] * pow(state_at(grid, j) - mean, 2);
        summaries[t] = (Summary){mean, variance, quantile(grid, 0.025), quantile(grid, 0.975)};
    }
    return 0;
}

// `moments` starts at zero, and holds each row's means and then its variances.
long observe(const Series *series, long points, double *rows, double *moments) {
    FOR(t, series->steps) {
        const Grid *grid = grid_at(rows, points, t);
        double *mean = moments + t * 2 * OBSERVED, *variance = mean + OBSERVED, law[2 * OBSERVED];
        FOR(pass, 2) FOR(j, points) {
            double x = state_at(grid, j), weight = grid->weight[j];
            if (weight == 0) continue;
            observation(row_of(series, t), &x, NULL, law);
            FOR(k, OBSERVED) {
                if (pass == 0) mean[k] += weight * law[k];
                else variance[k] += weight * (law[OBSERVED + k] + pow(law[k] - mean[k], 2));
            }
        }
    }
    return 0;
}
