/* The loop of observer.py, for several sequences side by side. The caller owns all memory. */
#include <math.h>
#include <stdint.h>

/* Mirrors the one in polynomials.py. */
typedef struct {
    int64_t sites, variables, terms, degree, outputs;
    const int64_t *places;
    const double *centre, *scale, *low, *high;
    const int64_t *factors;
    const double *weights;
} Polynomial;

enum { OPENING, DYNAMICS, SENSOR, GAIN };

/* `table` has room for 2 variables + 2 numbers at each site. Sites are innermost, to vectorise. */
static void evaluate(const Polynomial *p, const double *row, double *restrict table,
                     double *restrict out) {
    int64_t sites = p->sites;
    double *term = table + (2 * p->variables + 1) * sites;
    for (int64_t v = 0; v < p->variables; v++)
        for (int64_t s = 0; s < sites; s++) {
            double value = (row[p->places[s * p->variables + v]] - p->centre[v]) / p->scale[v];
            double held = value < p->low[v] ? p->low[v] : value;
            table[(1 + v) * sites + s] = value;
            table[(1 + p->variables + v) * sites + s] = held > p->high[v] ? p->high[v] : held;
        }
    for (int64_t i = 0; i < sites * p->outputs; i++) out[i] = 0;
    for (int64_t k = 0; k < p->terms; k++) {
        const int64_t *factors = p->factors + k * p->degree;
        const double *weights = p->weights + k * p->outputs;
        if (sites == 1) {
            double product = 1;
            for (int64_t d = 0; d < p->degree && factors[d]; d++) product *= table[factors[d]];
            for (int64_t j = 0; j < p->outputs; j++) out[j] += product * weights[j];
            continue;
        }
        for (int64_t s = 0; s < sites; s++) term[s] = 1;
        for (int64_t d = 0; d < p->degree && factors[d]; d++)
            for (int64_t s = 0; s < sites; s++) term[s] *= table[factors[d] * sites + s];
        if (p->outputs == 1) /* apart, to vectorise */
            for (int64_t s = 0; s < sites; s++) out[s] += term[s] * weights[0];
        else
            for (int64_t j = 0; j < p->outputs; j++)
                for (int64_t s = 0; s < sites; s++) out[s * p->outputs + j] += term[s] * weights[j];
    }
}

/* `rows` is (steps, count, n + m + inputs). It comes with the readings and inputs, and leaves with
 * the predicted states and the innovations beside those inputs. `x` is (count, n), the last
 * estimates, NaN before the first reading. `bounds` is (3, n + m): the start, lows and highs. */
void observe(const Polynomial *maps, const double *bounds, int64_t steps, int64_t count, int64_t n,
             int64_t m, int64_t inputs, double *rows, double *x, double *estimates, double *table) {
    const double *start = bounds, *low = start + n + m, *high = low + n + m;
    double change[n + m];
    for (int64_t at = 0; at < steps * count; at++) {
        double *row = rows + at * (n + m + inputs), *y = row + n, *last = x + at % count * n;
        int begun = !isnan(last[0]), seen = 0;
        for (int64_t i = 0; i < n; i++) row[i] = begun ? last[i] : start[i];
        if (begun) {
            evaluate(maps + DYNAMICS, row, table, change);
            for (int64_t i = 0; i < n; i++) row[i] += change[i];
            evaluate(maps + SENSOR, row, table, change);
        }
        for (int64_t j = 0; j < m; j++) {
            seen |= !isnan(y[j]);
            y[j] = isnan(y[j]) ? 0 : y[j] - (begun ? change[j] : start[n + j]);
        }
        evaluate(maps + (begun ? GAIN : OPENING), row, table, change);
        for (int64_t i = 0; i < n; i++) {
            estimates[at * n + i] = fmin(fmax(row[i] + change[i], low[i]), high[i]);
            if (begun || seen) last[i] = estimates[at * n + i];
        }
        for (int64_t j = 0; !begun && j < m; j++) y[j] = 0;
    }
}
