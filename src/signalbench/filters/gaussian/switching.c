// The switching Kalman filter: a Gaussian for each recent history of regimes.
//
// At each row the model takes one of a few branches, each with its own formulas. A node is a value
// of the regimes together with the last few branches, and an edge leads from it along each branch.
// Every edge is a Kalman step, and those that meet are merged into one Gaussian: the generalised
// pseudo-Bayesian filter (Bar-Shalom et al. 2001), which with no history is Kim's (1994).
//
// histories.py prints EDGE_LIST as {from, branch, to}, in the order of `to`; FIRST_NODES, where
// each branch of x_0 leads; and NODE_REGIMES. `chance` and `first_chance` are a branch's probability.
#define BRANCH(row) ((row).u + INPUTS)
#include "model.h"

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
} State;

// The moments of a mixture, as its parts come (West 1979). The covariance is times the total.
typedef struct {
    double total, mean[STRIDE];
    Matrix covariance;
} Mixture;

INLINE void rescale(Mixture *m, double factor) {
    m->total *= factor;
    EACH(i) FOR_LANES(k, 0, N) AT(m->covariance[i], k) *= factor;
}

ROUTINE void mix_in(Mixture *m, double weight, Gaussian *x) {
    if (!(weight > 0)) return;
    double weights[N], gap[STRIDE] = {0};
    if (m->total == 0) EACH(i) m->mean[i] = x->mean[i];
    EACH(i) weights[i] = weight * x->spread.weight[i];
    EACH(i) gap[i] = wrap(TRANSITION, i, x->mean[i] - m->mean[i]);
    const double share = weight / (m->total + weight);
    add_covariance(N, m->covariance, weights, x->spread.direction);
    EACH(i) add_scaled(0, N, m->covariance[i], m->total * share * gap[i], gap, false);
    EACH(i) m->mean[i] = wrap(TRANSITION, i, m->mean[i] + share * gap[i]);
    m->total += weight;
}

// Returns the total weight, and leaves the mixture empty.
ROUTINE double merge(Mixture *m, Gaussian *x) {
    const double total = m->total;
    if (total > 0) rescale(m, 1 / total);
    load_row(N, m->mean, x->mean);
    factorise(N, &x->spread, m->covariance, 0);
    memset(m, 0, sizeof *m);
    return total;
}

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

// The forecast of the readings, as each edge's joins it.
typedef struct {
    double total, mean[M], variance[M], below[M];
} Forecast;

INLINE void foresee(Forecast *f, double weight, const double *mean, const double *variance) {
    const double share = weight / (f->total + weight);
    FOR(i, M) {
        const double gap = wrap(OBSERVATION, i, mean[i] - f->mean[i]);
        f->mean[i] = wrap(OBSERVATION, i, f->mean[i] + share * gap);
        f->variance[i] += weight * variance[i] + f->total * share * gap * gap;
    }
    f->total += weight;
}

// Take in a row, and return its log density. If `shares` is given, it takes the probability of each
// edge given its end; and then f->below is the probability of a lower reading.
RARE double branch_and_merge(State *s, Row given, const double *y, Forecast *f, double *shares) {
    SCRATCH State old;
    SCRATCH Mixture m;
    SCRATCH Gaussian x;
    SCRATCH Linear z;
    double tops[NODES], top = -INFINITY, total = 0, room[INPUTS + 1];
    old = *s;
    memset(f, 0, sizeof *f), memset(&m, 0, sizeof m);
    for (int j = 0, e = 0; j < NODES; j++) {
        Node *node = s->nodes + j;
        const int first = e;
        tops[j] = -INFINITY;  // the log density by which the weights in `m` are divided
        for (; e < EDGES && edges[e].to == j; e++) {
            const Node *from = old.nodes + edges[e].from;
            const Row row = along(given, edges[e].branch, room);
            double weight, mean[M], variance[M];
            Outliers outliers[M];
            if (shares) shares[e] = 0;
            if (from->weight < NEGLIGIBLE) continue;
            chance(row, from->x.mean, BRANCH(row), &weight);
            if ((weight *= from->weight) < NEGLIGIBLE) continue;
            x = from->x;
            approximate(TRANSITION, row, &x, false, &z);
            predict(&x, &z, 1, false);
            approximate(OBSERVATION, row, &x, false, &z);
            forecast(row, &x, &z, false, mean, variance);
            foresee(f, weight, mean, variance);
            if (shares) FOR(i, M) {
                const double error = wrap(OBSERVATION, i, y[i] - mean[i]);
                f->below[i] += weight * erfc(-error / sqrt(2 * variance[i])) / 2;
            }
            if (ROBUST) memcpy(outliers, from->outliers, sizeof outliers);
            const double log_density = update(row, &x, &z, y, outliers);
            if (status_of(&x, log_density + weight) == NOT_FINITE) return NAN;
            if (log_density == -INFINITY) continue;
            if (log_density > tops[j]) {
                const double factor = m.total > 0 ? exp(tops[j] - log_density) : 0;
                rescale(&m, factor), tops[j] = log_density;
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
    if (top == -INFINITY) return *s = old, top;
    for (int j = 0; j < NODES; j++) total += s->nodes[j].weight *= exp(tops[j] - top);
    for (int j = 0; j < NODES; j++) s->nodes[j].weight /= total;
    return is_blank(y) ? 0 : top + log(total);
}

// A row that every branch rules out is passed over.
RARE int take_in(State *s, Row row, const double *y, double *log_density, Forecast *f, double *shares) {
    *log_density = branch_and_merge(s, row, y, f, shares);
    if (*log_density > -INFINITY) return OK;
    double blank[M];
    FOR(i, M) blank[i] = NAN;
    return isnan(*log_density) || branch_and_merge(s, row, blank, f, shares) ? NOT_FINITE : IMPOSSIBLE;
}

INLINE int step(State *s, Row row, const double *y, double *log_density, double *mean,
                double *variance) {
    Forecast f;
    const int status = take_in(s, row, y, log_density, &f, NULL);
    FOR(i, M) mean[i] = f.mean[i], variance[i] = f.variance[i] / f.total;
    return status;
}

#define DESCRIBED (N * (2 + N) + REGIMES)

// As `describe_gaussian`, and then each regime's probability.
RARE void describe(State *s, double *out) {
    SCRATCH Mixture m;
    SCRATCH Gaussian x;
    double *probabilities = out + N * (2 + N);
    memset(&m, 0, sizeof m), memset(probabilities, 0, REGIMES * sizeof(double));
    for (int j = 0; j < NODES; j++) {
        mix_in(&m, s->nodes[j].weight, &s->nodes[j].x);
        probabilities[node_regimes[j]] += s->nodes[j].weight;
    }
    merge(&m, &x);
    describe_gaussian(&x, out);
}

#ifdef FILTERING
#include "switching_passes.h"
#else
#include "live.h"
#endif
