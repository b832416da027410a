// The forward-backward recursions on a finite Markov chain (Rabiner 1989). Sizes are not known
// until it runs. `matrices` holds one transition matrix if `stride` is 0, or else one for each row.
#include <math.h>

#define FOR(i, n) for (long i = 0; i < (n); i++)

static void step(long states, const double *restrict before, const double *restrict matrix,
                 double *restrict after) {
    FOR(j, states) after[j] = 0;
    FOR(i, states) if (before[i] > 0) FOR(j, states) after[j] += before[i] * matrix[i * states + j];
}

// `filtered` begins with the row before the first. `fits` are log p(y_t | state).
void filter(long steps, long states, const double *matrices, long stride, const double *fits,
            double *filtered, double *predicted, double *log_densities) {
    FOR(t, steps) {
        const double *fit = fits + t * states;
        double *prior = predicted + t * states, *posterior = filtered + (t + 1) * states;
        step(states, posterior - states, matrices + t * stride, prior);
        double top = -INFINITY, total = 0, mass = 0;
        FOR(j, states) if (prior[j] > 0 && fit[j] > top) top = fit[j];
        FOR(j, states) {
            // A row that no state can explain is passed over.
            const double share = top == -INFINITY ? 1 : prior[j] > 0 ? exp(fit[j] - top) : 0;
            total += posterior[j] = prior[j] * share;
            mass += prior[j];
        }
        FOR(j, states) posterior[j] /= total;
        log_densities[t] = top + log(total / mass);
    }
}

// Predict each of `rows` one step on.
void advance(long steps, long states, const double *matrices, long stride, const double *rows,
             double *ahead) {
    FOR(t, steps) step(states, rows + t * states, matrices + t * stride, ahead + t * states);
}

// `rows` holds the filtered row before each, and ends in a smoothed one. They become smoothed.
void smooth(long steps, long states, const double *matrices, long stride, const double *predicted,
            double *rows) {
    double ratio[states];
    for (long t = steps - 1; t >= 0; t--) {
        const double *matrix = matrices + t * stride, *prior = predicted + t * states;
        double *now = rows + t * states, total = 0;
        FOR(j, states) ratio[j] = prior[j] > 0 ? now[states + j] / fmax(prior[j], 1e-305) : 0;
        FOR(i, states) {
            double sum = 0;
            if (now[i] > 0) FOR(j, states) sum += matrix[i * states + j] * ratio[j];
            total += now[i] *= sum;
        }
        FOR(i, states) now[i] /= total;
    }
}
