// Inflation: a wider covariance after each update, to allow for what a line leaves out.
//
// A chaotic model with little process noise needs it, and little else does. Its mark is that the
// updates keep taking away variance that no noise has added. Each component has a tally of that
// share, over the later part of the rows so far. Where errors grow as a power of time the tally
// stays near half that power; where they grow exponentially it rises without end. Only then does a
// component get back half of the share that each update takes, much as in Whitaker and Hamill's
// (2012) relaxation to the prior spread. So it cannot run away: no variance exceeds what it was
// before the update, and a state that is constant or unobserved is left alone.
#pragma once

#include "steps.h"

#define CHAOTIC 4       // a tally
#define NOISE_WORTH 10  // noise reaches every direction, so a little of it does as much

// What is done to a belief before it is carried to the next row. With D = diag(added), its
// covariance P becomes factor P + D P D.
typedef struct {
    double factor, added[N];
} Inflation;

typedef struct {
    double given;  // a factor on the standard deviations, or 0 to adapt
    double tally[N], noise[N], before[STRIDE];
} Inflater;

// D P D joins the noise of the transition z. The factor is left to `predict`.
INLINE void inflate(const Inflation *inflation, Factor *x, Linear *z) {
    bool any = false;
    if (CURVED) EACH(i) any |= inflation->added[i] != 0;
    if (!RARELY(any)) return;
    SCRATCH Matrix scaled, images;
    EACH(i) {
        clear_row(N, scaled[i]);
        EACH(j) scaled[i][j] = z->slope[i][j] * inflation->added[j];
    }
    project(N, x, scaled, images);
    add_covariance(N, z->noise, x->weight, images);
}

INLINE bool adapts(const Inflater *own) { return CURVED && own->given == 0; }

// `predict`, with a note of what `adapt` needs.
INLINE void predict_inflated(Inflater *own, const Inflation *inflation, Gaussian *x, Linear *z,
                             bool mean_only) {
    if (adapts(own)) EACH(i) own->noise[i] = z->noise[i][i];
    inflate(inflation, &x->spread, z);
    predict(x, z, inflation->factor, mean_only);
    if (adapts(own)) variances_of(&x->spread, own->before);
}

// The inflation that follows a row, which left the belief x.
INLINE void adapt(Inflater *own, Row row, bool blank, Factor *x, Inflation *next) {
    next->factor = blank || own->given == 0 ? 1 : own->given * own->given;
    if (!adapts(own)) return;
    double after[STRIDE], taken[N], noise = 0;
    variances_of(x, after);
    EACH(i) {
        const double inverse = 1 / (own->before[i] + 1e-300), share = own->noise[i] * inverse;
        taken[i] = (own->before[i] - after[i]) * inverse;
        noise = share > noise ? share : noise;
    }
    const double memory = row.index / (row.index + 2);
    EACH(i) {
        const double excess = taken[i] - NOISE_WORTH * noise;
        const double returned = own->tally[i] > CHAOTIC && excess > 0 && !blank ? excess / 2 : 0;
        own->tally[i] = memory * own->tally[i] + excess - returned;
        next->added[i] = RARELY(returned > 0) ? sqrt(returned) : 0;
    }
}
