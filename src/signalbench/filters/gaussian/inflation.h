// Inflation: a wider covariance after each update, to allow for what a line leaves out.
//
// A chaotic model with little process noise needs it, and little else does. Its mark is that the
// updates keep taking away variance that no noise has added. Each component has a tally of that
// share, over the later part of the rows so far. Where errors grow as a power of time the tally
// stays near half that power; where they grow exponentially it rises without end. Only then does a
// component get back part of what each update takes, much as in Whitaker and Hamill's (2012)
// relaxation to the prior spread; and more of it while the updates move the mean further than they
// should. So it cannot run away: no variance exceeds what it was before the update, and a state
// that is constant or unobserved is left alone.
#pragma once

#include "steps.h"

#define CHAOTIC 4       // a tally
#define NOISE_WORTH 10  // noise reaches every direction, so a little of it does as much
// Of the logarithm of a variance. Sigma points allow for much of a bend themselves.
#define RETURNED (UNSCENTED ? 0.1 : 0.3)
#define MOST_RETURNED 0.9
#define RECENT 20  // rows

// What is done to a belief before it is carried to the next row. With D = diag(added), its
// covariance P becomes factor P + D P D.
typedef struct {
    double factor, added[N];
} Inflation;

typedef struct {
    double given;  // a factor on the standard deviations, or 0 to adapt
    double tally[N], noise[N], before[STRIDE], predicted[N];
    double shifted, taken;  // fading sums of the updates' squared shifts, and of what they claimed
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
    if (!adapts(own)) return;
    variances_of(&x->spread, own->before);
    EACH(i) own->predicted[i] = x->mean[i];
}

// The inflation that follows a row, which left the belief x.
INLINE void adapt(Inflater *own, Row row, bool blank, Gaussian *x, Inflation *next) {
    next->factor = blank || own->given == 0 ? 1 : own->given * own->given;
    if (!adapts(own)) return;
    double after[STRIDE], taken[N], noise = 0;
    variances_of(&x->spread, after);
    own->shifted *= 1 - 1. / RECENT, own->taken *= 1 - 1. / RECENT;
    EACH(i) {
        const double inverse = 1 / (own->before[i] + 1e-300), share = own->noise[i] * inverse;
        taken[i] = (own->before[i] - after[i]) * inverse;
        const double shift = wrap(TRANSITION, i, x->mean[i] - own->predicted[i]);
        own->shifted += shift * shift * inverse, own->taken += taken[i];
        noise = share > noise ? share : noise;
    }
    const double memory = row.index / (row.index + 2);
    EACH(i) {
        const double excess = taken[i] - NOISE_WORTH * noise;
        double returned = 0;
        next->added[i] = 0;
        if (RARELY(own->tally[i] > CHAOTIC) && excess > 0 && !blank) {
            returned = fmin(RETURNED + fmax(own->shifted / own->taken - 1, 0), MOST_RETURNED);
            next->added[i] = sqrt(pow(fmax(1 - excess, SINGULAR), -returned) - 1);
        }
        own->tally[i] = memory * own->tally[i] + (1 - returned) * excess;
    }
}
