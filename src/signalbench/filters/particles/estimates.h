/* Filtered, predicted and smoothed beliefs. To filter or predict, the cloud must be keeping its
 * `weight`. Each `scratch` is (3 + 3 STATES + 3 OBSERVED, width) to predict, and
 * (3 + STATES, width) to filter. */
#pragma once

#include "paths.h"
#include "probes.h"
#include "quantiles.h"

/* Summarise the cloud as row t of `out`, and of `covariances` unless that is NULL. */
static void summarise_cloud(const Cloud *c, int64_t t, double *scratch, const Summary *out,
                            double *covariances) {
    const Sample sample = sample_of(c);
    const int64_t width = c->width;
    const double *mean = out->mean + t * STATES;
    double *x[STATES];
    EACH_STATE(j) {
        x[j] = states_at(c, c->now.row) + j * width;
        if (STATE_PERIOD[j]) /* a copy is unwrapped, not the particles */
            x[j] = memcpy(scratch + (3 + j) * width, x[j], width * sizeof(double));
        summarise(&sample, x[j], NULL, x[j], STATE_PERIOD[j], 1, scratch, out, t * STATES + j);
    }
    if (!covariances) return;
    double *covariance = covariances + t * STATES * STATES;
    EACH_STATE(j) {
        covariance[j * STATES + j] = out->variance[t * STATES + j];
        for (int k = 0; k < j; k++) {
            vdouble sum = vsplat(0);
            for (int64_t i = 0; i < width; i += DOUBLE_LANES)
                sum += weighted(&sample, i, (vload(x[j] + i) - mean[j]) * (vload(x[k] + i) - mean[k]));
            covariance[j * STATES + k] = vsum(sum) / sample.total;
            covariance[k * STATES + j] = covariance[j * STATES + k];
        }
    }
}

void filter(Filter *f, Watcher *watcher, int64_t until, double *scratch, const Summary *out,
            double *covariances) {
    for (int64_t t = f->cloud.now.row; t < until; t++) {
        next_row(f, watcher);
        summarise_cloud(&f->cloud, t, scratch, out, covariances);
    }
}

/* Mirrors `Lookahead` in kernel.py. Each horizon has a stream of its own, so that its
 * predictions are the same whichever others are asked for. */
typedef struct {
    int64_t horizon;
    Summary states, observations;
    uint64_t stream[STREAM_WORDS];
} Lookahead;

/* A copy of the cloud on its way to a later row. */
typedef struct {
    Sample sample;
    const double *x;
    double *scratch, *states, *observed; /* the last two hold means, variances and draws */
    uint64_t *stream;
} Forecast;

INLINE Forecast forecast_of(const Cloud *c, double *scratch, uint64_t *stream) {
    double *states = scratch + 3 * c->width, *observed = states + 3 * STATES * c->width;
    return (Forecast){sample_of(c), states_at(c, c->now.row), scratch, states, observed, stream};
}

INLINE void carry_on(Forecast *f, Row row) {
    foresee_state(row, f->stream, f->sample.width, f->x, f->states);
    f->x = f->states + 2 * STATES * f->sample.width;
}

static void summarise_described(const Forecast *f, double *described, int64_t size,
                                const double *periods, const Summary *out, int64_t t) {
    const int64_t width = f->sample.width, part = size * width;
    for (int64_t j = 0; j < size; j++, described += width)
        summarise(&f->sample, described, described + part, described + 2 * part, periods[j], 1,
                  f->scratch, out, t * size + j);
}

/* Observe the copy at the row that it has come to, and summarise that as row t. */
static void conclude(Forecast *f, Row row, const Lookahead *ahead, int64_t t) {
    foresee_observation(row, f->stream, f->sample.width, f->x, f->observed);
    summarise_described(f, f->observed, OBSERVED, OBSERVATION_PERIOD, &ahead->observations, t);
    summarise_described(f, f->states, STATES, STATE_PERIOD, &ahead->states, t);
}

/* Predict at `count` horizons. The first rows are all predicted from x_0. */
void predict(Filter *f, Watcher *watcher, int64_t until, int64_t count, Lookahead *aheads,
             double *scratch) {
    const Series *s = &f->series;
    for (int64_t now = f->cloud.now.row; now < until; now++) {
        for (Lookahead *ahead = aheads; ahead < aheads + count; ahead++) {
            const int64_t target = now + ahead->horizon - 1;
            if (now && target >= s->steps) continue;
            Forecast forecast = forecast_of(&f->cloud, scratch, ahead->stream);
            for (int64_t t = now; t <= target && t < s->steps; t++) {
                carry_on(&forecast, row_of(s, t));
                if (!now || t == target) conclude(&forecast, row_of(s, t), ahead, t);
            }
        }
        next_row(f, watcher);
    }
}

/* Summarise the stretch of paths that `retrace` wrote to `x`, for rows `first` to `until`.
 * `scratch` is (4, paths' width). */
void summarise_paths(const Paths *p, int64_t first, int64_t until, double *x, double *scratch,
                     const Summary *out) {
    double *weight = scratch + 3 * p->width;
    for (int64_t i = 0; i < p->width; i++) weight[i] = i < p->count;
    const Sample sample = {p->width, weight, p->count, 0};
    for (int64_t at = first * STATES; at < until * STATES; at++, x += p->width) {
        summarise(&sample, x, NULL, x, STATE_PERIOD[at % STATES], 0, scratch, out, at);
        if (p->count > 1) out->variance[at] *= p->count / (p->count - 1.);
    }
}
