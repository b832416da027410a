// Draw a series from the model whose formulas simulation.py supplies as "generated.h".
#include "row.h"

#include "generated.h"

// Rows `first` to `last` - 1, each from its own row of `noise`. Before row 0 come the normals of
// x_0. Returns 0, or the row (from 1) at which a value was not finite.
int64_t simulate(const Series *series, int64_t first, int64_t last, const double *noise,
                 uint64_t *restrict stream, double *restrict start, double *restrict states,
                 double *restrict observations) {
    if (!first) {
        Row before = row_of(series, 0);
        before.index = 0, before.dt = 1;
        draw_initial(before, NULL, noise, stream, start);
        noise += INITIAL_NOISES;
    }
    double x[STATES];
    for (int i = 0; i < STATES; i++) x[i] = first ? states[(first - 1) * STATES + i] : start[i];
    for (int64_t t = first; t < last; t++, noise += TRANSITION_NOISES + OBSERVATION_NOISES) {
        double *y = observations + t * OBSERVED, zero = 0;
        draw_transition(row_of(series, t), x, noise, stream, x);
        draw_observation(row_of(series, t), x, noise + TRANSITION_NOISES, stream, y);
        for (int i = 0; i < STATES; i++) zero += 0 * (states[t * STATES + i] = x[i]);
        for (int i = 0; i < OBSERVED; i++) zero += 0 * y[i];
        if (zero != 0) return t + 1;
    }
    return 0;
}
