// Tell from one sensor's readings alone whether a filter has lost the signal.
//
// It is lost over a stretch of rows when two things hold of its one-step predictions.
// 1. They keep missing by far more than the filter itself allows for. No single outlier does that.
// 2. They are much worse than a rule that knows no model. A filter whose model is somewhat wrong,
//    or whose variances are on the wrong scale, is overconfident but still follows the readings.
#pragma once

#include <math.h>
#include <stdbool.h>

#include "functions.h"

#define MISS 2.5  // standard deviations; a Gaussian lies further out in 1.2% of rows
// A stretch is suspect once it has 8 misses more than a fifth of its rows. In Page's (1954)
// cumulative sum, each row counts for -1 and a miss for MISS_WORTH more.
#define MISS_WORTH 5
#define SUSPECT (7 * MISS_WORTH + 1)

// Sums over a stretch, which begins with a miss. Values are measured from its first reading.
typedef struct {
    double start, origin, rise, peak, rows;
    double errors, changes, claimed, readings, readings_squared, predicted, predicted_squared;
} Stretch;

// Starts as zeros. Its size, and the first two fields, are mirrored in filters/divergence.py.
typedef struct {
    double lost_from, lost_until;  // the earliest such stretch, in rows from 1
    double lost, has_previous, previous;
    Stretch stretch;
} Watch;

// Worse than repeating the previous reading; or sure of a wrong constant, which on a series that
// jumps about can be nearer than that.
static inline bool is_beaten(const Stretch *s, bool angle) {
    if (!(s->errors <= 2 * s->changes)) return true;
    const double spread = s->readings_squared - s->readings * s->readings / s->rows;
    const double moved = s->predicted_squared - s->predicted * s->predicted / s->rows;
    return !angle && moved < 0.01 * spread && s->errors > fmax(1.25 * spread, 100 * s->claimed);
}

// Take in a reading and its prediction. Returns whether the filter is lost now.
// A stretch is recorded only if it lasts beyond the `unscored` rows. A robust filter is allowed a
// `burst` of further misses, since it passes over outliers on purpose.
static inline bool watch(Watch *w, double row, double unscored, double burst, double y, double mean,
                         double variance, double period) {
    Stretch *s = &w->stretch;
    if (!isnan(y)) {
        const double error = wrap_angle(y - mean, period);
        const double change = w->has_previous ? wrap_angle(y - w->previous, period) : 0;
        const bool miss = !(error * error <= MISS * MISS * variance);
        w->previous = y, w->has_previous = 1;
        s->rise += miss * MISS_WORTH - 1;
        if (miss && (s->rise <= 0 || !s->start))
            *s = (Stretch){.start = row, .origin = y}, w->lost = 0;
        if (s->rise <= -MISS_WORTH) return false;  // the next miss will begin another
        y -= s->origin, mean -= s->origin;
        s->rows++, s->errors += error * error, s->changes += change * change;
        s->claimed += variance;
        s->readings += y, s->readings_squared += y * y;
        s->predicted += mean, s->predicted_squared += mean * mean;
        if (s->rise > s->peak) {
            s->peak = s->rise;
            w->lost = s->peak >= SUSPECT + (MISS_WORTH - 1) * burst && is_beaten(s, period != 0);
            if (row > unscored && (!w->lost_until || w->lost_from == s->start))
                w->lost_from = s->start, w->lost_until = w->lost ? row : 0;
        }
    }
    return w->lost && s->peak - s->rise < SUSPECT;
}
