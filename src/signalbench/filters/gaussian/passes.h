// What is built on the step of a filter that carries one Gaussian: the live filter; or if FILTERING
// is 1 the pass over a series, and if it is 0 those that follow. That shortens the first wait.
// Its State has the Gaussian `x`, and the `inflation` that is to follow it.
//
// A track's number 0 is about x_0, and number t + 1 about row t. Each pass covers the rows from
// `begin` up to `end`, and resumes where the last call stopped. It returns 0, FULL if the track has
// no room, or the row (from 1) where a moment is not finite.
#pragma once

#ifndef FILTERING

static inline void describe(State *s, double *out) { describe_gaussian(&s->x, out); }

#include "live.h"

#else

#include "track.h"

#if FILTERING

int64_t state_bytes(void) { return sizeof(State); }

// `expected` takes the observations' one-step means, and then their variances. What `adapt` adds
// to each number of the track goes in `added`, which is needed only if no inflation is given.
int64_t filter(const Series *series, const double *settings, double (*added)[N], State *saved,
               int64_t *to, double *log_densities, double (*expected)[M], int64_t begin,
               int64_t end) {
    const Track out = track_in(to);
    if (!begin && init(saved, series->p, settings)) return 1;
    if (!begin) store(out, 0, &saved->x, -1, false);
#if PADDED || defined(ITERATED)
    State *s = saved;
#else
    State local = *saved, *s = &local;  // which can stay in registers
#endif
    for (int64_t t = begin; t < end; t++) {
        const Row row = row_of(series, t);
        const double *y = series->y + t * M;
#ifdef SETTLES
        const bool shared = stays_settled(s, row, y);
#else
        const bool shared = false;
#endif
        double *variance = expected[series->steps + t];
        if (step(s, row, y, log_densities + t, expected[t], variance) == NOT_FINITE) return t + 1;
        if (!store(out, t + 1, &s->x, out.slots[t], shared)) return FULL;
        // Memory that is never written is never taken.
        if (CURVED && added) EACH(i) {
            if (RARELY(s->inflation.added[i] > 0)) added[t + 1][i] = s->inflation.added[i];
        }
    }
#if !PADDED && !defined(ITERATED)
    *saved = local;
#endif
    return 0;
}

// Each row's variances, and its covariance unless that is NULL.
int64_t describe_track(UNUSED const Series *series, int64_t *from, double (*variances)[N],
                       double (*covariances)[N * N], int64_t begin, int64_t end) {
    const Track in = track_in(from);
    SCRATCH Factor x;
    double diagonal[STRIDE] = {0};
    for (int64_t t = begin; t < end; t++) {
        if (t == begin || in.slots[t + 1] != in.slots[t]) {
            read_spread(in, t + 1, &x);
            variances_of(&x, diagonal);
            if (covariances) covariance_of(&x, covariances[t]);
        } else if (covariances) {
            memcpy(covariances[t], covariances[t - 1], sizeof covariances[t]);
        }
        memcpy(variances[t], diagonal, sizeof variances[t]);
    }
    return 0;
}

#else

// The inflation that the filter carried into row t. Only an update is followed by one.
INLINE Inflation inflation_at(const Series *series, const double *settings, double (*added)[N],
                              int64_t t) {
    Inflation inflation = {1, {0}};
    if (settings[0] > 1 && t && !is_blank(series->y + (t - 1) * M))
        inflation.factor = settings[0] * settings[0];
    if (CURVED && added) EACH(i) inflation.added[i] = added[t][i];
    return inflation;
}

// Whether the transitions into two rows take the same covariance along the same line.
INLINE bool same_move(const Series *series, Track in, int64_t t, int64_t other) {
    return INVARIANT && series->dt[t] == series->dt[other] && in.slots[t] == in.slots[other];
}

// The transition into row t, for use on x. It fits near number t of the track `about`, if any.
INLINE void move_into(const Series *series, int64_t t, int64_t *about, const Inflation *inflation,
                      Gaussian *x, bool mean_only, Linear *z) {
    const Gaussian *near = x;
#ifdef ITERATED
    SCRATCH Gaussian smoothed;
    if (about) read_gaussian(track_in(about), t, &smoothed), near = &smoothed;
    draw_line(TRANSITION, row_of(series, t), near, x, z), (void)mean_only;
#else
    approximate(TRANSITION, row_of(series, t), near, mean_only, z), (void)about;
#endif
    inflate(inflation, &x->spread, z);
}

// Predict each row from the row before it, so that it has seen one row less.
int64_t advance(const Series *series, const double *settings, double (*added)[N], int64_t *from,
                int64_t *to, int64_t begin, int64_t end) {
    const Track in = track_in(from), out = track_in(to);
    SCRATCH Gaussian x;
    SCRATCH Linear z;
    if (!begin) read_gaussian(in, 0, &x), store(out, 0, &x, -1, false);
    for (int64_t t = begin; t < end; t++) {
        const bool settled = t && same_move(series, in, t, t - 1);
        const Inflation inflation = inflation_at(series, settings, added, t);
        load_row(N, in.means[t], x.mean);
        if (!settled || t == begin) read_spread(in, t, &x.spread);
        move_into(series, t, NULL, &inflation, &x, settled, &z);
        predict(&x, &z, inflation.factor, settled);
        if (!is_finite(&x)) return t + 1;
        if (!store(out, t + 1, &x, out.slots[t], settled)) return FULL;
    }
    return 0;
}

int64_t observe(const Series *series, int64_t *from, double (*expected)[M], int64_t begin,
                int64_t end) {
    const Track in = track_in(from);
    SCRATCH Gaussian x;
    SCRATCH Linear z;
    for (int64_t t = begin; t < end; t++) {
        const bool settled = INVARIANT && !ROBUST && t && series->dt[t] == series->dt[t - 1] &&
                             in.slots[t + 1] == in.slots[t];
        double *variance = expected[series->steps + t];
        load_row(N, in.means[t + 1], x.mean);
        if (settled) memcpy(variance, variance - M, sizeof expected[t]);
        else read_spread(in, t + 1, &x.spread);
#ifdef ITERATED
        draw_line(OBSERVATION, row_of(series, t), &x, &x, &z);
#else
        approximate(OBSERVATION, row_of(series, t), &x, settled, &z);
#endif
        forecast(row_of(series, t), &x, &z, settled, expected[t], variance);
        FOR(i, M) if (!isfinite(z.mean[i])) return t + 1;
    }
    return 0;
}

// The backward pass, which turns the numbers from `end` - 1 down to `begin` into smoothed ones.
// `settled` is kept between calls, and starts at 0.
int64_t smooth(const Series *series, const double *settings, double (*added)[N], int64_t *from,
               int64_t *about, int64_t *to, int64_t *settled, int64_t begin, int64_t end) {
    const Track in = track_in(from), out = track_in(to);
    SCRATCH Gaussian x, later;
    SCRATCH Linear z;
    SCRATCH Backward b;
    if (!PADDED) b = (Backward){0}, x = (Gaussian){0};
    read_gaussian(end == series->steps ? in : out, end, &later);
    if (end == series->steps) store(out, end, &later, -1, false);
    bool rests = *settled;
    for (int64_t t = end - 1; t >= begin; t--) {
        const bool alike = t + 1 < series->steps && same_move(series, in, t, t + 1);
        const bool known = alike && t + 1 < end, shared = rests && alike;
        const Inflation inflation = inflation_at(series, settings, added, t);
        load_row(N, in.means[t], x.mean);
        if (!known) {
            read_spread(in, t, &x.spread);
            move_into(series, t, about, &inflation, &x, false, &z);
            prepare_backward(&x.spread, &z, inflation.factor, &later.spread, &b);
        }
        // Even if that was just done, so that no digit depends on where a call ends.
        if (alike) approximate(TRANSITION, row_of(series, t), &x, true, &z);
        shift_back(&b, z.mean, later.mean, x.mean);
        EACH(i) later.mean[i] = x.mean[i];
        if (!shared) {
            spread_back(&b, &later.spread, &x.spread);
            rests = alike && same_spread(&x.spread, &later.spread);
            later.spread = x.spread;
        }
        if (t && !is_finite(&later)) return t;
        if (!store(out, t, &later, out.slots[t + 1], shared)) return FULL;
    }
    *settled = rests;
    return 0;
}

// Turn standard normals, as (steps, count, N), into joint draws of the states, last row first.
int64_t paths(const Series *series, const double *settings, double (*added)[N], int64_t *from,
              int64_t *about, int64_t *smoothed, int64_t count, double (*drawn)[N], int64_t begin,
              int64_t end) {
    SCRATCH Gaussian x;
    SCRATCH Factor later;
    SCRATCH Linear z;
    SCRATCH Backward b;
    if (!PADDED) b = (Backward){0}, z = (Linear){0};
    for (int64_t t = end - 1; t >= begin; t--) {
        const bool last = t + 1 == series->steps;
        read_gaussian(track_in(from), t + 1, &x);
        if (!last) {
            const Inflation inflation = inflation_at(series, settings, added, t + 1);
            read_spread(track_in(smoothed), t + 2, &later);
            move_into(series, t + 1, about, &inflation, &x, false, &z);
            prepare_backward(&x.spread, &z, inflation.factor, &later, &b);
        }
        for (int64_t k = t * count; k < (t + 1) * count; k++) {
            draw_from(x.mean, &x.spread, drawn[k]);
            if (!last) shift_back(&b, z.mean, drawn[k + count], drawn[k]);
            else EACH(i) drawn[k][i] = wrap(TRANSITION, i, drawn[k][i]);
        }
    }
    return 0;
}

#ifdef ITERATED
// Filter on lines that fit near a smoothed track. `outliers` is kept between calls.
int64_t refilter(const Series *series, const double *settings, double (*added)[N], int64_t *about,
                 int64_t *to, Outliers *outliers, int64_t begin, int64_t end) {
    const Track out = track_in(to);
    SCRATCH Gaussian x, near;
    SCRATCH Linear z;
    if (begin) read_gaussian(out, begin, &x);
    else begin_at(row_of(series, 0), settings, &x), store(out, 0, &x, -1, false);
    for (int64_t t = begin; t < end; t++) {
        const Inflation inflation = inflation_at(series, settings, added, t);
        move_into(series, t, about, &inflation, &x, false, &z);
        predict(&x, &z, inflation.factor, false);
        const Row row = row_of(series, t);
        const double *y = series->y + t * M;
        const int fold = fold_of(row, &x, y);
        if (fold >= 0) {
            update_across(fold, row, &x, y, outliers);
        } else if (!is_blank(y)) {
            read_gaussian(track_in(about), t + 1, &near);
            if (!update_about(row, &near, &x, y, outliers)) return t + 1;
        }
        if (!is_finite(&x)) return t + 1;
        if (!store(out, t + 1, &x, out.slots[t], false)) return FULL;
    }
    return 0;
}
#endif

#endif
#endif
