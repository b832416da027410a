/* Step a filter through the rows, and record on the way what shows whether it can be trusted. */
#pragma once

#include "summary.h"

#define PROBES 16   /* particles behind the rough prediction of each row */
#define SLIGHT 0.01 /* a ratio of variances */

/* Mirrors `record_type` in kernel.py. */
typedef struct {
    double log_density, ess;
    double survivors;    /* weights above a millionth of the largest; counted if the ESS is low */
    double impoverished; /* 1 while resampling has left one value of a continuous component */
    double undefined;    /* 1 if a probe has moved to a state without a value */
    double rigid;        /* 1 if the noise is slight beside the spread of some component */
    double mean[OBSERVED], variance[OBSERVED]; /* roughly, given the earlier rows */
} Record;

/* Mirrors `_Monitor` in kernel.py. Its stream is its own, so the filter runs as it would alone. */
typedef struct {
    Record *records;
    long stuck; /* one more than the component that is impoverished, or 0 */
    uint64_t stream[STREAM_WORDS];
} Monitor;

#if LAPLACE || CONTROLLED
#define predict_roughly(f, monitor, resampled) /* a guided cloud has seen later rows */
#else

/* Define a function that applies a distribution to `width` states `x`, and writes its means,
 * variances and draws `to` an array of (3, size, width). The draws may overwrite `x`. */
#define DEFINE_DESCRIBE(name, formula, size_, noises)                                         \
    static void name(const Series *s, long t, uint64_t *stream, long width, const double *x,  \
                     double *to) {                                                            \
        KNOW(known, formula, row_of(s, t), NULL);                                             \
        FOR_BLOCKS(width, stream, noises, formula##_parts, STATES, 3 * size_,                 \
                   EACH_STATE(j) in[j] = vload(x + j * width + i),                            \
                   formula(known, (vdouble *)block, (vdouble *)normals, stream,               \
                           (vdouble *)results),                                               \
                   for (int j = 0; j < 3 * size_; j++) vstore(to + j * width + place, out[j]))\
    }
DEFINE_DESCRIBE(foresee_state, describe_state, STATES, TRANSITION_NOISES)
DEFINE_DESCRIBE(foresee_observation, describe_observation, OBSERVED, OBSERVATION_NOISES)

static const double OBSERVATION_PERIOD[] = {OBSERVATION_PERIODS};

static void predict_roughly(const Filter *f, Monitor *monitor, int resampled) {
    const Cloud *c = &f->cloud;
    const long t = c->now.row;
    double states[3][STATES][PROBES], observed[3][OBSERVED][PROBES], weight[PROBES];
    int32_t chosen[PROBES];
    if (resampled) for (int i = 0; i < PROBES; i++) chosen[i] = c->ancestors[i * c->count / PROBES];
    else spread_few(c, PROBES, chosen);
    EACH_STATE(j)
    for (int i = 0; i < PROBES; i++) states[2][j][i] = states_at(c, t)[j * c->width + chosen[i]];
    double *drawn = (double *)states + 2 * STATES * PROBES;
    foresee_state(&f->series, t, monitor->stream, PROBES, drawn, (double *)states);
    int undefined = 0;
    for (int i = 0; i < STATES * PROBES; i++) undefined |= drawn[i] != drawn[i];
    monitor->records[t].undefined = undefined;
    EACH_STATE(j) {
        vdouble noise = vsplat(0), spread = vsplat(0);
        for (int i = 0; i < PROBES; i += DOUBLE_LANES) {
            const vdouble d = vload(states[0][j] + i) - states[0][j][PROBES / 2];
            noise += vload(states[1][j] + i), spread += d * d;
        }
        if (vsum(noise - SLIGHT * spread) <= 0) monitor->records[t].rigid = 1;
    }
    foresee_observation(&f->series, t, monitor->stream, PROBES, drawn, (double *)observed);
    for (int j = 0; j < OBSERVED; j++) {
        Sample sample = {.width = PROBES, .weight = weight};
        for (int i = 0; i < PROBES; i++) weight[i] = fabs(observed[0][j][i]) < INFINITY;
        for (int i = 0; i < PROBES; i += DOUBLE_LANES) sample.total += vsum(vload(weight + i));
        while (!weight[sample.typical] && sample.typical < PROBES - 1) sample.typical++;
        summarise(&sample, observed[0][j], observed[1][j], NULL, OBSERVATION_PERIOD[j], NULL,
                  monitor->records[t].mean + j, OBSERVED);
    }
}

#endif

/* One more than the first component in which the particles differed, but the ancestors just chosen
 * all share one value; or 0. A whole number does not count: a count, a regime or a state that is
 * cut off at zero can be certain. */
static int impoverished(const Cloud *c) {
    EACH_STATE(j) {
        const double *x = states_at(c, c->now.row) + j * c->width, value = x[c->ancestors[0]];
        long i = c->count - 1;
        while (i && x[c->ancestors[i]] == value) i--;
        if (i || value == rint(value)) continue;
        for (; i < c->count; i++)
            if (fabs(x[i] - value) > 1e-9 * fabs(value)) return j + 1;
    }
    return 0;
}

static int is_constant(const double *x, long count) {
    for (long i = 1; i < count; i++)
        if (x[i] != x[0]) return 0;
    return 1;
}

/* Filter one row. Returns whether it began by resampling. `monitor` may be NULL. */
static int step(Filter *f, Monitor *monitor) {
    Cloud *c = &f->cloud;
    const int resampled = needs_resampling(c);
    if (resampled) resample(c);
    if (!monitor) return assimilate(f, resampled), resampled;
    Record *record = monitor->records + c->now.row;
    const double before = resampled ? 0 : log_mean_weight(c);
    record->rigid = 0;
    predict_roughly(f, monitor, resampled);
    if (!c->now.row) monitor->stuck = 0;
    if (resampled && !monitor->stuck) monitor->stuck = impoverished(c);
    const int explained = assimilate(f, resampled);
    const double *x = states_at(c, c->now.row);
    if (monitor->stuck && !is_constant(x + (monitor->stuck - 1) * c->width, c->count))
        monitor->stuck = 0;
    record->impoverished = monitor->stuck > 0;
    record->log_density = explained ? log_mean_weight(c) - before : -INFINITY;
    record->ess = explained ? c->now.ess : 0;
    record->survivors = 0;
    for (long i = 0; record->ess < 3 && i < c->count; i++)
        record->survivors += c->log_weight[i] > c->now.peak - 6 * M_LN10;
    return resampled;
}

void advance(Filter *f, Monitor *monitor, long until) {
    while (f->cloud.now.row < until) step(f, monitor);
}
