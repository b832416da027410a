/* Filtered, predicted and smoothed beliefs. Each output is (4, steps, size): the mean, the variance and the
 * ends of the band. To filter or predict, the cloud must be keeping its `weight`. */
#pragma once

#include "paths.h"

static const double STATE_PERIOD[] = {STATE_PERIODS};

INLINE Sample sample_of(const Cloud *c, double *scratch) {
    int32_t middle;
    spread_few(c, 1, &middle);
    return (Sample){c->width, c->weight, total_weight(c), middle, scratch, TAIL};
}

/* `scratch` is (2 + STATES, width). `covariances`, unless NULL, is (steps, STATES, STATES). */
void filter(Filter *f, Monitor *monitor, long until, long banded, double *scratch, double *out,
            double *covariances) {
    Cloud *c = &f->cloud;
    const long width = c->width, stride = f->series.steps * STATES;
    double guesses[STATES][2] = {{0}};
    for (long t = c->now.row; t < until; t++) {
        step(f, monitor);
        const Sample sample = sample_of(c, scratch);
        double *x[STATES], *mean = out + t * STATES;
        EACH_STATE(j) {
            x[j] = states_at(c, t + 1) + j * width;
            if (STATE_PERIOD[j]) /* a copy is unwrapped, not the particles */
                x[j] = memcpy(scratch + (2 + j) * width, x[j], width * sizeof(double));
            summarise(&sample, x[j], NULL, banded ? x[j] : NULL, STATE_PERIOD[j], guesses[j],
                      mean + j, stride);
        }
        if (!covariances) continue;
        double *covariance = covariances + t * STATES * STATES;
        EACH_STATE(j) {
            covariance[j * STATES + j] = mean[stride + j];
            for (int k = 0; k < j; k++) {
                covariance[j * STATES + k] = WEIGHTED_MEAN(
                    &sample, (vload(x[j] + i) - mean[j]) * (vload(x[k] + i) - mean[k]));
                covariance[k * STATES + j] = covariance[j * STATES + k];
            }
        }
    }
}

/* Mirrors `_Lookahead` in kernel.py. Each horizon has a stream of its own, so that its
 * predictions are the same whichever others are asked for. */
typedef struct {
    long horizon;
    double *states, *observations;
    uint64_t stream[STREAM_WORDS];
} Lookahead;

static void summarise_described(const Sample *sample, double *described, long size,
                                const double *periods, double (*guesses)[2], double *out,
                                long steps) {
    const long part = size * sample->width;
    for (long j = 0; j < size; j++, described += sample->width)
        summarise(sample, described, described + part, described + 2 * part, periods[j], guesses[j],
                  out + j, steps * size);
}

/* Carry a copy of the cloud on to the row that it predicts. */
static void look_ahead(const Filter *f, const Sample *sample, Lookahead *ahead,
                       double (*guesses)[2]) {
    const Series *s = &f->series;
    const long now = f->cloud.now.row, target = now + ahead->horizon - 1, width = sample->width;
    if (now && target >= s->steps) return;
    double *states = sample->scratch + 2 * width, *drawn = states + 2 * STATES * width;
    double *observed = drawn + STATES * width;
    for (long t = now; t <= target && t < s->steps; t++) {
        const double *x = t == now ? states_at(&f->cloud, now) : drawn;
        foresee_state(s, t, ahead->stream, width, x, states);
        if (now && t < target) continue; /* the first rows are all predicted from x_0 */
        foresee_observation(s, t, ahead->stream, width, drawn, observed);
        summarise_described(sample, observed, OBSERVED, OBSERVATION_PERIOD, guesses + STATES,
                            ahead->observations + t * OBSERVED, s->steps);
        summarise_described(sample, states, STATES, STATE_PERIOD, guesses,
                            ahead->states + t * STATES, s->steps);
    }
}

/* Predict at `count` horizons. `scratch` is (2 + 3 STATES + 3 OBSERVED, width). */
void predict(Filter *f, Monitor *monitor, long until, long count, Lookahead *aheads,
             double *scratch) {
    double guesses[STATES + OBSERVED][2] = {{0}};
    while (f->cloud.now.row < until) {
        const Sample sample = sample_of(&f->cloud, scratch);
        for (long k = 0; k < count; k++) look_ahead(f, &sample, aheads + k, guesses);
        step(f, monitor);
    }
}

/* Summarise the stretch of paths that `retrace` wrote to `x`, for rows `first` to `until`.
 * `scratch` is (3, paths' width). */
void summarise_paths(const Series *s, const Paths *p, long first, long until, double *x,
                     double *scratch, double *out) {
    double *weight = scratch + 2 * p->width, guesses[STATES][2] = {{0}};
    for (long i = 0; i < p->width; i++) weight[i] = i < p->count;
    const double tail = (ceil(TAIL * p->count) - 0.5) / p->count; /* never a tie */
    const Sample sample = {p->width, weight, p->count, 0, scratch, tail};
    const long stride = s->steps * STATES;
    for (long t = first; t < until; t++) EACH_STATE(j) {
        double *mean = out + t * STATES + j;
        summarise(&sample, x, NULL, x, STATE_PERIOD[j], guesses[j], mean, stride);
        if (p->count > 1) mean[stride] *= p->count / (p->count - 1.);
        x += p->width;
    }
}
