// The gradient of a finite chain's log-likelihood, by Fisher's identity: it is the expected gradient
// of the log density of the states and the observations together, given all rows. So one backward
// pass serves any number of parameters.
#include "row.h"

#include "generated.h"

#include "panel.h"

#define K REGIMES
#define EVERY(i, n) for (int i = 0; i < (n); i++)

static const int varying[] = {VARYING};
enum { VARIED = sizeof varying / sizeof *varying };

// The moves between states that can happen, each with the expected number of times that it does.
typedef struct {
    int count;
    struct {
        int from, to;
        double probability, times;
    } each[K * K];
} Moves;

static void find_moves(Row row, const double (*states)[STATES], Moves *moves) {
    moves->count = 0;
    EVERY(i, K) EVERY(j, K) {
        double log_density;
        transition(row, states[i], states[j], &log_density);
        if (!(log_density > -INFINITY)) continue;
        moves->each[moves->count].from = i, moves->each[moves->count].to = j;
        moves->each[moves->count].probability = exp(log_density);
        moves->each[moves->count++].times = 0;
    }
}

// Row t's observation, followed by 1 for each component that is seen.
INLINE void read_row(const Series *series, int64_t t, double *value) {
    EVERY(i, OBSERVED) {
        value[i] = series->y[t * OBSERVED + i];
        value[OBSERVED + i] = !isnan(value[i]);
    }
}

// The tape has, for x_0 and each row, the filtered probabilities and then how much likelier each
// state makes the row than the prediction did.
static double score(const Series *given, const double *table, double *tape_, double weight,
                    double *slopes) {
    double p[PARAMETERS]; // a copy that nothing can overwrite, so its formulas leave the loops
    memcpy(p, given->p, sizeof p);
    Series series = *given;
    series.p = p;
    const double (*states)[STATES] = (const double (*)[STATES])table;
    double (*tape)[2][K] = (double (*)[2][K])tape_;
    double now[K], value[2 * OBSERVED], total = 0, product = 1;
    Moves moves;
    moves.count = 0;
    EVERY(j, K) {
        initial(row_of(&series, 0), NULL, states[j], &now[j]);
        now[j] = now[j] > -INFINITY ? exp(now[j]) : 0;
    }
    if (slopes) memcpy(tape[0][0], now, sizeof now);
    for (int64_t t = 0; t < series.steps; t++) {
        const Row row = row_of(&series, t);
        double prior[K] = {0}, fit[K], top = -INFINITY, mass = 0, sum = 0;
        if (!t || !HOMOGENEOUS) find_moves(row, states, &moves);
        EVERY(k, moves.count)
            prior[moves.each[k].to] += now[moves.each[k].from] * moves.each[k].probability;
        read_row(&series, t, value);
        EVERY(j, K) {
            observation(row, states[j], value, &fit[j]);
            if (!(prior[j] > 0 && fit[j] == fit[j])) fit[j] = -INFINITY;
            top = fit[j] > top ? fit[j] : top, mass += prior[j];
        }
        if (!(fabs(mass - 1) < 1e-6 && top > -INFINITY)) return -INFINITY;
        EVERY(j, K) sum += prior[j] * (fit[j] = fit[j] == top ? 1 : exp(fit[j] - top));
        EVERY(j, K) now[j] = prior[j] * (fit[j] /= sum);
        total += top;
        if (product < 1e-100 || sum < 1e-100) total += log(product), product = 1;
        product *= sum;
        if (slopes) memcpy(tape[t + 1][0], now, sizeof now), memcpy(tape[t + 1][1], fit, sizeof fit);
    }
    total += log(product);
    if (!slopes) return total;

    double later[K], own[VARIED], sums[VARIED] = {0}; // `later` is smoothed over filtered
    EVERY(j, K) later[j] = 1;
    for (int64_t t = series.steps - 1; t >= 0; t--) {
        const Row row = row_of(&series, t);
        double earlier[K] = {0};
        read_row(&series, t, value);
        EVERY(j, K) {
            const double smoothed = tape[t + 1][0][j] * later[j];
            later[j] *= tape[t + 1][1][j];
            observation_slopes(row, states[j], value, own);
            if (smoothed > 0) EVERY(i, VARIED) sums[i] += smoothed * own[i];
        }
        if (!HOMOGENEOUS) find_moves(row, states, &moves);
        EVERY(k, moves.count) {
            const int from = moves.each[k].from, to = moves.each[k].to;
            const double onward = moves.each[k].probability * later[to];
            earlier[from] += onward, moves.each[k].times += tape[t][0][from] * onward;
            if ((t && HOMOGENEOUS) || !(moves.each[k].times > 0)) continue;
            transition_slopes(row, states[from], states[to], own);
            EVERY(i, VARIED) sums[i] += moves.each[k].times * own[i];
        }
        memcpy(later, earlier, sizeof later);
    }
    EVERY(j, K) if (tape[0][0][j] * later[j] > 0) {
        initial_slopes(row_of(&series, 0), NULL, states[j], own);
        EVERY(i, VARIED) sums[i] += tape[0][0][j] * later[j] * own[i];
    }
    EVERY(i, VARIED) slopes[varying[i]] += weight * sums[i];
    return total;
}
