/* Filtered and predicted beliefs. Each output is (4, steps, size): the mean, the variance and the
 * ends of the band. The cloud must be keeping its `weight`. */
#pragma once

#include "monitor.h"

static const double STATE_PERIOD[] = {STATE_PERIODS};

INLINE Sample sample_of(const Cloud *c, double *scratch) {
    return (Sample){c->width, c->weight, total_weight(c), particle_at(c, 0.5), scratch};
}

/* `scratch` is (4 + STATES, width). `covariances`, unless NULL, is (steps, STATES, STATES). */
void filter(Filter *f, Monitor *monitor, long until, long banded, double *scratch, double *out,
            double *covariances) {
    Cloud *c = &f->cloud;
    const long width = c->width, stride = f->series.steps * STATES;
    for (long t = c->now.row; t < until; t++) {
        step(f, monitor);
        const Sample sample = sample_of(c, scratch);
        double *x[STATES], *mean = out + t * STATES;
        EACH_STATE(j) {
            x[j] = states_at(c, t + 1) + j * width;
            if (STATE_PERIOD[j]) /* a copy is unwrapped, not the particles */
                x[j] = memcpy(scratch + (4 + j) * width, x[j], width * sizeof(double));
            summarise(&sample, x[j], NULL, banded ? x[j] : NULL, STATE_PERIOD[j], mean + j, stride);
        }
        if (!covariances) continue;
        double *covariance = covariances + t * STATES * STATES;
        EACH_STATE(j) {
            covariance[j * STATES + j] = mean[stride + j];
            for (int k = 0; k < j; k++)
                covariance[j * STATES + k] = covariance[k * STATES + j] = WEIGHTED_MEAN(
                    &sample, (vload(x[j] + i) - mean[j]) * (vload(x[k] + i) - mean[k]));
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
                                const double *periods, double *out, long steps) {
    const long part = size * sample->width;
    for (long j = 0; j < size; j++, described += sample->width)
        summarise(sample, described, described + part, described + 2 * part, periods[j], out + j,
                  steps * size);
}

/* Carry a copy of the cloud on to the row that it predicts. */
static void look_ahead(const Filter *f, const Sample *sample, Lookahead *ahead) {
    const Series *s = &f->series;
    const long now = f->cloud.now.row, target = now + ahead->horizon - 1, width = sample->width;
    if (now && target >= s->steps) return;
    double *states = sample->scratch + 4 * width, *drawn = states + 2 * STATES * width;
    double *observed = drawn + STATES * width;
    for (long t = now; t <= target && t < s->steps; t++) {
        const double *x = t == now ? states_at(&f->cloud, now) : drawn;
        foresee_state(s, t, ahead->stream, width, x, states);
        if (now && t < target) continue; /* the first rows are all predicted from x_0 */
        foresee_observation(s, t, ahead->stream, width, drawn, observed);
        summarise_described(sample, observed, OBSERVED, OBSERVATION_PERIOD,
                            ahead->observations + t * OBSERVED, s->steps);
        summarise_described(sample, states, STATES, STATE_PERIOD, ahead->states + t * STATES,
                            s->steps);
    }
}

/* Predict at `count` horizons. `scratch` is (4 + 3 STATES + 3 OBSERVED, width). */
void predict(Filter *f, Monitor *monitor, long until, long count, Lookahead *aheads,
             double *scratch) {
    while (f->cloud.now.row < until) {
        const Sample sample = sample_of(&f->cloud, scratch);
        for (long k = 0; k < count; k++) look_ahead(f, &sample, aheads + k);
        step(f, monitor);
    }
}
