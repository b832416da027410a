/* A particle filter that has seen no later row, in the form that runs live and is exported. */
#pragma once

#include "probes.h"

#ifdef PLAIN_C
#define SCRATCH_ROWS 1
#else
#include "estimates.h"
#define SCRATCH_ROWS (3 + 3 * STATES + 3 * OBSERVED)
#endif

#define PADDED_COUNT(count) (((count) + 15) / 16 * 16)
#define NUMBERS(count) ((2 * STATES + 2 + SCRATCH_ROWS) * PADDED_COUNT(count)) /* as in live.py */

/* Unless the number of PARTICLES is fixed, the two arrays come after it. */
typedef struct {
    int64_t count;
    double resample_below;
    Position now;
    Monitor monitor;
    uint64_t ahead[STREAM_WORDS];  /* for predictions, where the pass over a series has it */
    double collapses, stuck_rows, typical_density;
#ifdef PARTICLES
    double numbers[NUMBERS(PARTICLES)];
    int32_t ancestors[PADDED_COUNT(PARTICLES) + 2];
#endif
} State;

INLINE Filter filter_in(State *s, const double *p) {
#ifdef PARTICLES
    double *x = s->numbers;
    int32_t *ancestors = s->ancestors;
#else
    double *x = (double *)(s + 1);
    int32_t *ancestors = (int32_t *)(x + NUMBERS(s->count));
#endif
    const int64_t width = PADDED_COUNT(s->count);
    double *log_weight = x + 2 * STATES * width;
    const Cloud cloud = {s->count, width, STATES, s->resample_below, x, log_weight, log_weight + width,
                         ancestors, s->now};
    return (Filter){.series = {.p = p}, .cloud = cloud};
}

INLINE double *scratch_of(const Cloud *c) { return c->weight + c->width; }

/* The settings are the count, `resample_below`, and each word of the three streams in two halves. */
static int init(State *s, const double *p, const double *settings) {
    uint64_t *streams[3] = {s->now.stream, s->monitor.stream, s->ahead};
    s->count = (int64_t)settings[0], s->resample_below = settings[1], settings += 2;
    for (int i = 0; i < 3 * STREAM_WORDS; i++, settings += 2)
        streams[i / STREAM_WORDS][i % STREAM_WORDS] = (uint64_t)settings[0] << 32 | (uint64_t)settings[1];
    Filter f = filter_in(s, p);
    draw_first(&f);
    s->now = f.cloud.now;
    return OK;
}

/* As diagnostics.py judges a whole series, but from running sums. */
static int judge(State *s, const Record *r) {
    if (!r->ess) return IMPOSSIBLE;
    const double rows = (double)s->now.row;
    const int collapsed = r->ess < 1.05 || (r->ess < 3 && r->survivors <= 10);
    const int missed = rows > 1 && r->log_density < s->typical_density - WORST_MISS(rows);
    s->typical_density += (r->log_density - s->typical_density) / rows;
    s->collapses += collapsed, s->stuck_rows = r->impoverished * (s->stuck_rows + 1);
    if (r->undefined || s->stuck_rows >= STATES) return COLLAPSED;
    return collapsed && (missed || s->collapses > MOST_COLLAPSES(rows)) ? COLLAPSED : OK;
}

static int step(State *s, Row row, const double *y, double *log_density, double *mean,
                double *variance) {
    Filter f = filter_in(s, row.p);
#ifndef PLAIN_C
    Forecast spent = forecast_of(&f.cloud, scratch_of(&f.cloud), s->ahead);
    carry_on(&spent, row);
    foresee_observation(row, s->ahead, f.cloud.width, spent.x, spent.observed);
#endif
    const Reading r = reading(row, y);
    Record record;
    filter_row(&f, &r, &s->monitor, &record);
    s->now = f.cloud.now, *log_density = record.log_density;
    for (int i = 0; i < OBSERVED; i++) { /* a sensor that cannot be predicted claims nothing */
        mean[i] = PREDICTS ? record.mean[i] : 0;
        variance[i] = PREDICTS ? record.variance[i] : INFINITY;
    }
    return judge(s, &record);
}

static void describe(State *s, double *out) {
    const Cloud c = filter_in(s, NULL).cloud;
    const Sample sample = sample_of(&c);
    EACH_STATE(j) {
        double *copy = memcpy(scratch_of(&c), states_at(&c, c.now.row) + j * c.width, c.width * sizeof(double));
        find_moments(&sample, copy, NULL, STATE_PERIOD[j], out + j, out + STATES + j);
    }
}

#include "live.h"

#ifndef PLAIN_C

int64_t live_summary(Live *live, const Summary *out, double *covariance) {
    const Cloud c = filter_in(&live->state, NULL).cloud;
    summarise_cloud(&c, 0, scratch_of(&c), out, covariance);
    return OK;
}

/* Predict the last of some `coming` rows. */
int64_t live_forecast(const Series *coming, Live *live, Lookahead *ahead) {
    const Cloud c = filter_in(&live->state, NULL).cloud;
    memcpy(ahead->stream, live->state.ahead, sizeof ahead->stream);
    Forecast forecast = forecast_of(&c, scratch_of(&c), ahead->stream);
    for (int64_t t = 0; t < coming->steps; t++) {
        Row row = row_of(coming, t);
        row.index += live->rows;
        carry_on(&forecast, row);
        if (t == coming->steps - 1) conclude(&forecast, row, ahead, 0);
    }
    return OK;
}

#endif
