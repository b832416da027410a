// The exact filter of a model whose state takes REGIMES values, which are listed in LABELS.
//
// Unless the transition VARIES between rows, its matrix follows the parameters in `row.p`.
#include <string.h>

#include "recursions.h"

#include "generated.h"

typedef struct {
    double probability[REGIMES];
} State;

typedef State Points;

static const double labels[REGIMES * STATES] = {LABELS};

INLINE int64_t count_of(UNUSED const Points *points) { return REGIMES; }

INLINE const double *weights_of(const Points *points) { return points->probability; }

INLINE void state_at(UNUSED const Points *points, int64_t i, double *x) {
    FOR(k, STATES) x[k] = labels[i * STATES + k];
}

#include "points.h"

INLINE double move_probability(Row row, int64_t from, int64_t to) {
    double log_probability;
    transition_density(row, labels + from * STATES, labels + to * STATES, &log_probability);
    return exp(log_probability);
}

INLINE const double *moves_from(Row row, int64_t i, double *room) {
    if (!VARIES) return row.p + PARAMETERS + i * REGIMES;
    FOR(j, REGIMES) room[j] = move_probability(row, i, j);
    return room;
}

// Returns whether the probabilities still sum to 1. A state with no valid transition is harmless
// only for as long as it cannot be reached.
INLINE bool predict(Row row, const State *before, State *prior) {
    double room[REGIMES], total = 0;
    memset(prior, 0, sizeof *prior);
    FOR(i, REGIMES) {
        const double probability = before->probability[i];
        if (probability > 0) spread(REGIMES, probability, moves_from(row, i, room), prior->probability);
    }
    FOR(j, REGIMES) total += prior->probability[j];
    return fabs(total - 1) < 1e-6;
}

INLINE double update(Row row, const State *prior, const double *y, State *posterior) {
    double value[2 * OBSERVED], fits[REGIMES];
    FOR(k, OBSERVED) value[OBSERVED + k] = !isnan(y[k]), value[k] = isnan(y[k]) ? 1 : y[k];
    FOR(j, REGIMES) observation_density(row, labels + j * STATES, value, fits + j);
    return weigh(REGIMES, prior->probability, fits, posterior->probability);
}

static int init(State *state, const double *p, UNUSED const double *settings) {
    FOR(j, REGIMES) {
        initial_density((Row){p, NULL, 1, 1}, NULL, labels + j * STATES, state->probability + j);
        state->probability[j] = exp(state->probability[j]);
    }
    return OK;
}

// The forecast of y is made only if there is room for it.
INLINE int step_from(const State *before, State *prior, State *after, Row row, const double *y,
                     double *log_density, double *mean, double *variance) {
    if (!predict(row, before, prior)) return NOT_FINITE;
    if (mean) average(row, prior, false, mean, variance);
    *log_density = update(row, prior, y, after);
    return *log_density > -INFINITY ? OK : IMPOSSIBLE;
}

static int step(State *state, Row row, const double *y, double *log_density, double *mean,
                double *variance) {
    State prior;
    return step_from(state, &prior, state, row, y, log_density, mean, variance);
}

static void describe(State *state, double *out) {
    average((Row){0}, state, true, out, out + STATES);
    memcpy(out + 2 * STATES, state, sizeof *state);
}

#include "live.h"

// The rest take a series, whose `rows` begin with that of x_0.

int64_t fill_matrix(const Series *series, double *matrix) {
    FOR(i, REGIMES) FOR(j, REGIMES) *matrix++ = move_probability(row_of(series, 0), i, j);
    return OK;
}

// Returns 0, or the row (from 1) at which the probabilities do not sum to 1.
int64_t filter(const Series *series, State *rows, State *predicted, double *log_densities,
               int64_t begin, int64_t end) {
    if (!begin) init(rows, series->p, NULL);
    for (int64_t t = begin; t < end; t++)
        if (step_from(rows + t, predicted + t, rows + t + 1, row_of(series, t),
                      series->y + t * OBSERVED, log_densities + t, NULL, NULL) == NOT_FINITE)
            return t + 1;
    return 0;
}

// Replace each row by the prediction from the row before it, so that it has seen one row less.
int64_t advance(const Series *series, State *rows, int64_t begin, int64_t end) {
    for (int64_t t = end - 1; t >= begin; t--) predict(row_of(series, t), rows + t, rows + t + 1);
    return 0;
}

// Reweight each filtered row by the smoothed row after it.
int64_t smooth(const Series *series, State *rows, const State *predicted, int64_t begin, int64_t end) {
    double ratios[REGIMES], room[REGIMES];
    for (int64_t t = end - 1; t >= begin; t--) {
        double *now = rows[t].probability;
        find_ratios(REGIMES, rows[t + 1].probability, predicted[t].probability, ratios);
        FOR(i, REGIMES)
            if (now[i] > 0) now[i] *= dot(REGIMES, moves_from(row_of(series, t), i, room), ratios);
        normalise(REGIMES, now);
    }
    return 0;
}

// The observation's moments, given each row's probabilities; here there is no row of x_0.
int64_t observe(const Series *series, const State *rows, double *mean, double *variance,
                int64_t begin, int64_t end) {
    for (int64_t t = begin; t < end; t++)
        average(row_of(series, t), rows + t, false, mean + t * OBSERVED, variance + t * OBSERVED);
    return 0;
}

typedef struct {
    Row row;
    const double *before;
} Move;

static void column(const void *context, int64_t j, double *weights) {
    const Move *m = context;
    FOR(i, REGIMES) {
        weights[i] = m->before[i];
        if (weights[i] > 0)
            weights[i] *= VARIES ? move_probability(m->row, i, j) : moves_from(m->row, i, NULL)[j];
    }
}

// `paths` is (steps, count). Its last row holds regimes, and the others uniform levels.
int64_t retrace(const Series *series, const State *rows, int64_t count, double *paths,
                double *scratch, int64_t *links, int64_t begin, int64_t end) {
    for (int64_t t = end - 1; t >= begin && t > 0; t--) {
        const Move move = {row_of(series, t), rows[t].probability};
        step_back(REGIMES, count, paths + t * count, paths + (t - 1) * count, column, &move, scratch, links);
    }
    return 0;
}
