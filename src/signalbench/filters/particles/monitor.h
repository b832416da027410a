/* Filter a row, and record on the way what shows whether the filter can be trusted. */
#pragma once

#include "step.h"

#define LOG_MILLION 13.815510557964274

/* Mirrors `record_type` in kernel.py. */
typedef struct {
    double log_density, ess;
    double survivors;    /* weights above a millionth of the largest; counted if the ESS is low */
    double impoverished; /* 1 while resampling has left one value of a continuous component */
    double undefined;    /* 1 if a probe has moved to a state without a value */
    double rigid;        /* 1 if the noise is slight beside the spread of some component */
    double mean[OBSERVED], variance[OBSERVED]; /* roughly, given the earlier rows */
} Record;

/* Its stream is its own, so the filter runs as it would alone. */
typedef struct {
    int64_t stuck; /* one more than the component that is impoverished, or 0 */
    uint64_t stream[STREAM_WORDS];
} Monitor;

/* Fill in the record's `undefined`, `rigid`, `mean` and `variance`, before the particles move. */
static void predict_roughly(const Filter *f, Row row, uint64_t *stream, int resampled, Record *record);

/* One more than the first component in which the particles differed, but the ancestors just chosen
 * all share one value; or 0. A whole number does not count: a count, a regime or a state that is
 * cut off at zero can be certain. */
static int impoverished(const Cloud *c) {
    EACH_STATE(j) {
        const double *x = states_at(c, c->now.row) + j * c->width, value = x[c->ancestors[0]];
        int64_t i = c->count - 1;
        while (i && x[c->ancestors[i]] == value) i--;
        if (i || value == rint(value)) continue;
        for (; i < c->count; i++)
            if (fabs(x[i] - value) > 1e-9 * fabs(value)) return j + 1;
    }
    return 0;
}

static int is_constant(const double *x, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        if (x[i] != x[0]) return 0;
    return 1;
}

/* Returns whether it began by resampling. Without a `record`, the monitor is not used. */
static int filter_row(Filter *f, const Reading *r, Monitor *monitor, Record *record) {
    Cloud *c = &f->cloud;
    const int resampled = resample_if_needed(c);
    if (!record) return assimilate(f, r, resampled), resampled;
    const double before = resampled ? 0 : log_mean_weight(c);
    record->rigid = 0;
    predict_roughly(f, r->row, monitor->stream, resampled, record);
    if (!c->now.row) monitor->stuck = 0;
    if (resampled && !monitor->stuck) monitor->stuck = impoverished(c);
    const int explained = assimilate(f, r, resampled);
    const double *x = states_at(c, c->now.row);
    if (monitor->stuck && !is_constant(x + (monitor->stuck - 1) * c->width, c->count))
        monitor->stuck = 0;
    record->impoverished = monitor->stuck > 0;
    record->log_density = explained ? log_mean_weight(c) - before : -INFINITY;
    record->ess = explained ? c->now.ess : 0;
    record->survivors = 0;
    for (int64_t i = 0; record->ess < 3 && i < c->count; i++)
        record->survivors += c->log_weight[i] > c->now.peak - LOG_MILLION;
    return resampled;
}
