// The switching Kalman filter: a Gaussian for each recent history of regimes.
//
// At each row the model takes one of a few branches, each with its own formulas. A node is a value
// of the regimes together with the last few branches, and an edge leads from it along each branch.
// Every edge is a Kalman step, and those that meet are merged into one Gaussian: the generalised
// pseudo-Bayesian filter (Bar-Shalom et al. 2001), which with no history is Kim's (1994).
// Histories differ in length: a long run of one branch is kept, and one with many switches is not.
//
// histories.py prints EDGE_LIST as {from, branch, to}, in the order of `to`; FIRST_NODES, where
// each branch of x_0 leads; and NODE_REGIMES. `chance` and `first_chance` are a branch's
// probability, which is STEADY if it depends on nothing but the regimes and the parameters.
#define BRANCH(row) ((row).u + INPUTS)
#include "model.h"

#include "mixture.h"

#define NEGLIGIBLE 1e-250  // a node's probability

static const struct { int from, branch, to; } edges[EDGES] = {EDGE_LIST};
static const int node_regimes[NODES] = {NODE_REGIMES};

typedef struct {
    double weight;
    Gaussian x;
    Outliers outliers[M];
} Node;

typedef struct {
    Node nodes[NODES];
    double chances[EDGES];
    struct { double weight, mean[M], variance[M]; } forecasts[EDGES];  // of the last row
} State;

// The row, with its inputs copied to `room` and followed by the branch.
INLINE Row along(Row row, int branch, double *room) {
    FOR(i, INPUTS) room[i] = row.u ? row.u[i] : 0;
    room[INPUTS] = branch, row.u = room;
    return row;
}

RARE int init(State *s, const double *p, UNUSED const double *settings) {
    static const int first_nodes[STARTS] = {FIRST_NODES};
    static const double no_start[2] = {1, 0};
    SCRATCH Mixture m;
    SCRATCH Gaussian x;
    memset(s, 0, sizeof *s), memset(&m, 0, sizeof m);
    for (int j = 0; j < NODES; j++) {
        for (int k = 0; k < STARTS; k++) {
            double room[INPUTS + 1], weight;
            const Row row = along((Row){p, NULL, 1, 1}, k, room);
            if (first_nodes[k] != j) continue;
            first_chance(row, NULL, BRANCH(row), &weight);
            if (isnan(weight) || begin_at(row, no_start, &x)) return NOT_FINITE;
            mix_in(&m, weight, &x);
        }
        s->nodes[j].weight = merge(&m, &s->nodes[j].x);
    }
    return OK;
}

// Take in a row, and return its log density. If `shares` is given, it takes the probability of each
// edge given its end.
RARE double branch_and_merge(State *s, Row given, const double *y, double *shares) {
    SCRATCH Node old[NODES];
    SCRATCH Mixture m;
    SCRATCH Gaussian x;
    SCRATCH Linear z;
    double tops[NODES], top = -INFINITY, total = 0, room[INPUTS + 1];
    memcpy(old, s->nodes, sizeof old), memset(&m, 0, sizeof m);
    for (int j = 0, e = 0; j < NODES; j++) {
        Node *node = s->nodes + j;
        const int first = e;
        tops[j] = -INFINITY;  // the log density by which the weights in `m` are divided
        for (; e < EDGES && edges[e].to == j; e++) {
            const Node *from = old + edges[e].from;
            const Row row = along(given, edges[e].branch, room);
            Outliers outliers[M];
            s->forecasts[e].weight = 0;
            if (shares) shares[e] = 0;
            if (from->weight < NEGLIGIBLE) continue;
            if (!STEADY || s->chances[e] == 0)
                chance(row, from->x.mean, BRANCH(row), s->chances + e);
            double weight = from->weight * s->chances[e];
            if (weight < NEGLIGIBLE) continue;
            x = from->x;
            approximate(TRANSITION, row, &x, false, &z);
            predict(&x, &z, 1, false);
            approximate(OBSERVATION, row, &x, false, &z);
            forecast(row, &x, &z, false, s->forecasts[e].mean, s->forecasts[e].variance);
            s->forecasts[e].weight = weight;
            if (ROBUST) memcpy(outliers, from->outliers, sizeof outliers);
            const double log_density = update(row, &x, &z, y, outliers);
            if (status_of(&x, log_density + weight) == NOT_FINITE) return NAN;
            if (log_density == -INFINITY) continue;
            if (log_density > tops[j]) {
                const double factor = m.total > 0 ? exp(tops[j] - log_density) : 0;
                m.total *= factor, tops[j] = log_density;
                if (shares) for (int k = first; k < e; k++) shares[k] *= factor;
            } else {
                weight *= exp(log_density - tops[j]);
            }
            if (ROBUST && weight > m.total) memcpy(node->outliers, outliers, sizeof outliers);
            if (shares) shares[e] = weight;
            mix_in(&m, weight, &x);
        }
        node->weight = merge(&m, &node->x);
        if (shares && node->weight > 0) for (int k = first; k < e; k++) shares[k] /= node->weight;
        top = fmax(top, tops[j]);
    }
    if (top == -INFINITY) return memcpy(s->nodes, old, sizeof old), top;
    for (int j = 0; j < NODES; j++) total += s->nodes[j].weight *= exp(tops[j] - top);
    for (int j = 0; j < NODES; j++) s->nodes[j].weight /= total;
    return is_blank(y) ? 0 : top + log(total);
}

// A row that every branch rules out is passed over.
RARE int take_in(State *s, Row row, const double *y, double *log_density, double *shares) {
    *log_density = branch_and_merge(s, row, y, shares);
    if (*log_density > -INFINITY) return OK;
    double blank[M];
    FOR(i, M) blank[i] = NAN;
    return isnan(*log_density) || branch_and_merge(s, row, blank, shares) ? NOT_FINITE : IMPOSSIBLE;
}

INLINE int step(State *s, Row row, const double *y, double *log_density, double *mean,
                double *variance) {
    const int status = take_in(s, row, y, log_density, NULL);
    const double *origin = NULL;  // from which the forecasts are measured
    FOR(i, M) mean[i] = variance[i] = 0;
    for (int e = 0; e < EDGES; e++) {
        const double weight = s->forecasts[e].weight;
        if (weight == 0) continue;
        if (!origin) origin = s->forecasts[e].mean;
        FOR(i, M) {
            const double gap = wrap(OBSERVATION, i, s->forecasts[e].mean[i] - origin[i]);
            mean[i] += weight * gap;
            variance[i] += weight * (s->forecasts[e].variance[i] + gap * gap);
        }
    }
    if (origin) FOR(i, M) {
        variance[i] = fmax(variance[i] - mean[i] * mean[i], 0);
        mean[i] = wrap(OBSERVATION, i, origin[i] + mean[i]);
    }
    return status;
}

#define DESCRIBED (N * (2 + N) + REGIMES)

// As `describe_gaussian`, and then each regime's probability.
RARE void describe(State *s, double *out) {
    SCRATCH Mixture m;
    double *probabilities = out + N * (2 + N);
    memset(&m, 0, sizeof m), memset(probabilities, 0, REGIMES * sizeof(double));
    for (int j = 0; j < NODES; j++) {
        mix_in(&m, s->nodes[j].weight, &s->nodes[j].x);
        probabilities[node_regimes[j]] += s->nodes[j].weight;
    }
    describe_gaussian(&m.x, out);
}

#ifndef PLAIN_C
#include "inversion.h"

// The probability that sensor i reads less than this, by the last forecast; and its density there.
RARE double probability_below(const State *s, int i, double value, double *density) {
    double below = *density = 0;
    for (int e = 0; e < EDGES; e++) {
        const double weight = s->forecasts[e].weight;
        if (weight == 0) continue;
        const double sd = sqrt(s->forecasts[e].variance[i]) + 1e-300;
        const double z = wrap(OBSERVATION, i, value - s->forecasts[e].mean[i]) / sd;
        below += weight * erfc(-z * M_SQRT1_2) / 2, *density += weight * exp(-z * z / 2) / sd;
    }
    return *density /= sqrt(TWO_PI), below;
}

typedef struct {
    const State *state;
    int number;
} Sensor;

static double sensor_below(const void *context, double value, double *density) {
    const Sensor *sensor = context;
    return probability_below(sensor->state, sensor->number, value, density);
}

// That forecast's quantiles, within the bounds of Cantelli's inequality.
RARE void forecast_quantiles(const State *s, const double *mean, const double *variance,
                             double (*quantiles)[LEVELS]) {
    static const double levels[LEVELS] = {LEVEL_LIST};
    for (int i = 0; i < M; i++) for (int k = 0; k < LEVELS; k++) {
        const double odds = levels[k] / (1 - levels[k]), sd = sqrt(variance[i]);
        const double low = mean[i] - sd / sqrt(odds), high = mean[i] + sd * sqrt(odds);
        const double first = k ? quantiles[i][k - 1] : (low + 2 * high) / 3;
        quantiles[i][k] = quantile_of(sensor_below, &(Sensor){s, i}, levels[k], low, high, first, 1e-7);
    }
}
#endif

#ifdef FILTERING
#include "switching_passes.h"
#else
#include "live.h"
#ifndef PLAIN_C
int64_t live_quantiles(Live *live, double (*quantiles)[LEVELS]) {
    return forecast_quantiles(&live->state, live->mean, live->variance, quantiles), OK;
}
#endif
#endif
