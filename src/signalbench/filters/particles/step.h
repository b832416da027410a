/* The particle filter's step: resample if need be, then propose and weight.
 *
 * A proposal is defined before this header, by
 *
 *     steers(f, reading)         whether it departs from the model's own distribution at this row;
 *     proposal_for(f, reading)   what all particles share there, as a `Proposal`;
 *     propose(proposal, x, z, stream, out)
 *                                which draws `out` from the parents `x` and standard normals `z`,
 *                                and returns what to take off their log-weights.
 *
 * The reading is NULL for x_0. */
#pragma once

#include "filter.h"

/* Take in new log-weights, whose largest is `peak`. If no particle has any weight, the likelihood
 * is zero, and the cloud starts afresh. */
static void reweigh(Cloud *c, double peak) {
    if (!isfinite(peak)) {
        c->now.log_normaliser = -INFINITY;
        level_weights(c);
    }
    weigh(c, isfinite(peak) ? peak : 0);
}

/* Draw x_0. The caller has seeded the stream and set `log_normaliser`. */
static void draw_first(Filter *f) {
    Cloud *c = &f->cloud;
    const int64_t width = c->width;
    const int steered = steers(f, NULL);
    const Row before = {f->series.p, NULL, 1, 1};
    KNOW(known, draw_initial, before, NULL);
    const Proposal proposal = steered ? proposal_for(f, NULL) : (Proposal){0};
    FOR_PARTICLES(width, c->now.stream, INITIAL_NOISES, {
        vdouble x[STATES], given[STATES + VARYING] = {0}, log_weight = vsplat(0);
        load_varying(f, i, given);
        if (steered) log_weight -= propose(&proposal, given, z, c->now.stream, x);
        else draw_initial(known, given, z, c->now.stream, x);
        EACH_STATE(j) vstore(c->x + j * width + i, x[j]);
        vstore(c->log_weight + i, vmax(log_weight, vsplat(-INFINITY)));
    })
    c->now.row = 0;
    double peak = -INFINITY;
    for (int64_t i = 0; i < c->count; i++) peak = c->log_weight[i] > peak ? c->log_weight[i] : peak;
    for (int64_t i = c->count; i < width; i++) c->log_weight[i] = -INFINITY;
    reweigh(c, peak);
}

/* What `move` needs for each vector of particles. */
typedef struct {
    const double *from, *seeing; /* the latter is NULL if nothing is seen */
    const int32_t *ancestors;
    double *to, *log_weight;
    int64_t width, level; /* below `level`, the log-weights are zero and were not stored */
    int resampled;
} Move;

INLINE void load_parents(const Filter *f, const Move *m, int64_t i, vdouble *x) {
    EACH_STATE(j) {
        const double *from = m->from + j * m->width;
        x[j] = m->resampled ? vgather(from, m->ancestors + i) : vload(from + i);
        FETCH_AHEAD(from + i), FETCH_AHEAD(m->to + j * m->width + i);
    }
    FETCH_AHEAD(m->log_weight + i);
    load_varying(f, i, x);
}

/* Store the moved particles, and add to their log-weights the observation's log density less the
 * proposal's `correction`. Returns those log-weights. */
INLINE vdouble weight(const Filter *f, const Move *m, int64_t i, vdouble *moved, vdouble correction) {
    vdouble total = (i < m->level ? vsplat(0) : vload(m->log_weight + i)) - correction, density;
    load_varying(f, i, moved);
    EACH_STATE(j) vstore(m->to + j * m->width + i, moved[j]);
    if (m->seeing) {
        observation_density(m->seeing, moved, NULL, NULL, &density);
        total += density;
    }
    EACH_STATE(j) total += 0 * moved[j];    /* NaN if the state has no finite value */
    total = vmax(total, vsplat(-INFINITY)); /* NaN has no weight */
    vstore(m->log_weight + i, total);
    return total;
}

/* Propose and weight every particle, in one pass. Returns the largest log-weight. */
INLINE double move(Filter *f, const Reading *r, int resampled, int steered) {
    Cloud *c = &f->cloud;
    const int64_t t = c->now.row, width = c->width;
    KNOW(moving, draw_state, r->row, NULL);
    KNOW(seeing, observation_density, r->row, r->y);
    /* After resampling all log-weights are zero, and only those beside the padding are stored. */
    const int64_t level = resampled ? width - 16 : 0;
    for (int64_t i = level; resampled && i < c->count; i++) c->log_weight[i] = 0;
    const Move m = {states_at(c, t), r->seen ? seeing : NULL, c->ancestors, states_at(c, t + 1),
                    c->log_weight, width, level, resampled};
    vdouble peak = vsplat(-INFINITY), correction = vsplat(0);
    const Proposal proposal = steered ? proposal_for(f, r) : (Proposal){0};
    FOR_BLOCKS(width, c->now.stream, TRANSITION_NOISES, draw_state_parts, STATES + VARYING, STATES,
               load_parents(f, &m, i, in),
               if (steered) correction = propose(&proposal, in, z, c->now.stream, (vdouble *)results);
               else draw_state(moving, (vdouble *)block, (vdouble *)normals, c->now.stream,
                               (vdouble *)results),
               peak = vmax(weight(f, &m, place, out, correction), peak))
    return vlargest(peak);
}

INLINE int resample_if_needed(Cloud *c) {
    const int needed = c->now.ess < c->resample_below * c->count;
    if (needed) resample(c);
    return needed;
}

/* Filter one row, whose ancestors have been chosen if `resampled`. Returns whether any particle
 * explains it. */
static int assimilate(Filter *f, const Reading *r, int resampled) {
    const double peak = steers(f, r) ? move(f, r, resampled, 1) : move(f, r, resampled, 0);
    f->cloud.now.row++;
    reweigh(&f->cloud, peak);
    return isfinite(peak);
}
