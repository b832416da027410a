// A filter that takes one row at a time. The live filter and the exported one are both this.
//
// The includer defines STATES, OBSERVED, OBSERVED_PERIODS, a struct `State` with no pointers, and
//   int init(State *, const double *p, const double *settings)
//   int step(State *, Row, const double *y, double *log_density, double *mean, double *variance)
//   void describe(State *, double *out)
// The first two return a Status. `step` also writes the forecast that it had of y. `describe`
// writes the state's mean, then its variance, and then whatever else the filter knows.
#pragma once

#include <string.h>

#include "row.h"
#include "watch.h"

#ifndef BURST_ALLOWED
#define BURST_ALLOWED 0
#endif
#ifndef UNSAVED_BYTES
#define UNSAVED_BYTES 0  // the end of the State, which need not be put back after a failed step
#endif

// All but the state are mirrored in filters/stepping.py.
typedef struct {
    double rows, log_likelihood;
    double warning, warned_at;  // the first Status that `step` gave, and its row
    double mean[OBSERVED], variance[OBSERVED];
    Watch watches[OBSERVED];
    State state;
} Live;

static inline int live_init(Live *live, const double *p, const double *settings) {
    memset(live, 0, sizeof *live);
    return init(&live->state, p, settings);
}

// After NOT_FINITE it is spoilt, and the caller puts back a copy.
static inline int live_step(Live *live, const double *p, const double *y, const double *inputs,
                            double dt) {
    static const double periods[OBSERVED] = {OBSERVED_PERIODS};
    const Row row = {p, inputs, ++live->rows, dt};
    double log_density = 0;
    int status = step(&live->state, row, y, &log_density, live->mean, live->variance);
    if (status == NOT_FINITE) return status;
    live->log_likelihood += log_density;
    if (status && !live->warning) live->warning = status, live->warned_at = row.index;
    for (int i = 0; i < OBSERVED; i++) {
        const bool lost = watch(live->watches + i, row.index, 0, BURST_ALLOWED, y[i], live->mean[i],
                                live->variance[i], periods[i]);
        if (lost && !status) status = LOST;
    }
    return status;
}

#ifndef PLAIN_C

// Python passes this alone, since each argument costs it more than a small filter's step.
typedef struct {
    Live *live, *spare;
    int64_t bytes;
    const double *p, *row;  // the row is dt, y and the inputs
    double *described;
} Call;

int64_t live_bytes(void) { return sizeof(Live); }

int64_t live_start(const Call *call, const double *settings) {
    return live_init(call->live, call->p, settings);
}

int64_t live_update(const Call *call) {
    const double *row = call->row;
    memcpy(call->spare, call->live, call->bytes - UNSAVED_BYTES);
    const int status = live_step(call->live, call->p, row + 1, row + 1 + OBSERVED, row[0]);
    if (status == NOT_FINITE) memcpy(call->live, call->spare, call->bytes - UNSAVED_BYTES);
    return status;
}

int64_t live_describe(const Call *call) {
    describe(&call->live->state, call->described);
    return OK;
}

#endif
