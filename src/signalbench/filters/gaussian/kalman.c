// The Kalman filter's step, on a model that is linearised afresh at every row.
//
// If the model is INVARIANT the covariance settles, after which only the means are computed.
#include "model.h"

#define SETTLES (INVARIANT && !ROBUST)
#define PATIENCE 8  // like rows in a row, before it is worth asking whether it has settled

typedef struct {
    Gaussian x;
    Inflation inflation;
    Inflater inflater;
    Outliers outliers[M];
    double dt, variance[M];  // of the last row
    int64_t missing[M], streak, settled;
#if SETTLES
    Update update;  // written only on settling, and read only once that is recorded
#define UNSAVED_BYTES sizeof(Update)
#endif
} State;

RARE int init(State *s, const double *p, const double *settings) {
    memset(s, 0, sizeof *s);
    s->inflation.factor = 1, s->inflater.given = settings[0];
    return begin_at((Row){p, NULL, 1, 1}, settings, &s->x);
}

INLINE bool is_like_the_last(const State *s, Row row, const double *y) {
    bool alike = row.dt == s->dt;
    FOR(i, M) alike &= (isnan(y[i]) != 0) == s->missing[i];
    return alike;
}

// Whether the next row leaves the covariance as it is.
INLINE bool stays_settled(const State *s, Row row, const double *y) {
    return SETTLES && s->settled && is_like_the_last(s, row, y);
}

// The forecast of y is made only if there is room for it.
INLINE int step(State *s, Row row, const double *y, double *log_density, double *mean,
                double *variance) {
    Gaussian *x = &s->x;
    SCRATCH Linear z;
    const bool settled = stays_settled(s, row, y);
#if SETTLES
    SCRATCH Factor before;
    if (!settled) {
        const bool alike = is_like_the_last(s, row, y) && s->inflation.factor == 1;
        FOR(i, M) s->missing[i] = isnan(y[i]) != 0;
        s->dt = row.dt, s->streak = alike * (s->streak + 1);
        if (!PADDED || s->streak >= PATIENCE) before = x->spread;
    }
#endif
    approximate(TRANSITION, row, x, settled, &z);
    predict_inflated(&s->inflater, &s->inflation, x, &z, settled);
    approximate(OBSERVATION, row, x, settled, &z);
#if SETTLES
    if (mean) forecast(row, x, &z, settled, mean, s->variance);
    if (mean) FOR(i, M) variance[i] = s->variance[i];
    if (settled) {
        *log_density = apply_update(y, z.mean, &s->update, x->mean);
    } else {
        SCRATCH Update fresh;
        if (!PADDED) fresh = (Update){0};
        prepare_update(y, &x->spread, &z, &fresh);
        s->settled = s->streak >= PATIENCE && same_spread(&x->spread, &before);
        if (s->settled) s->update = fresh;
        *log_density = apply_update(y, z.mean, &fresh, x->mean);
    }
#else
    if (mean) forecast(row, x, &z, false, mean, variance);
    *log_density = update(row, x, &z, y, s->outliers);
#endif
    if (!settled) adapt(&s->inflater, row, is_blank(y), x, &s->inflation);
    return status_of(x, *log_density);
}

#include "passes.h"
