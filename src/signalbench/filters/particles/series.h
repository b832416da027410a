/* Take a filter through a whole series.
 *
 * Every entry point advances it to the row `until`. Callers take a few rows at a time, so that they
 * can be interrupted, and may save and restore a filter between calls. */
#pragma once

#include "monitor.h"

/* Mirrors `_Watcher` in kernel.py. */
typedef struct {
    Record *records; /* one for each row */
    Monitor monitor;
} Watcher;

/* Returns whether it began by resampling. The watcher may be NULL. */
static int next_row(Filter *f, Watcher *w) {
    const int64_t t = f->cloud.now.row;
    const Reading r = reading_at(&f->series, t);
    return filter_row(f, &r, w ? &w->monitor : NULL, w ? w->records + t : NULL);
}

void begin(Filter *f) { draw_first(f); }

void advance(Filter *f, Watcher *watcher, int64_t until) {
    while (f->cloud.now.row < until) next_row(f, watcher);
}

void log_likelihood_so_far(const Filter *f, double *result) { *result = log_likelihood(&f->cloud); }
