/* The particle filter of one model, whose arithmetic header.py supplies as "generated.h".
 *
 * Every entry point advances a filter to the row `until`. Callers take a few rows at a time, so
 * that they can be interrupted, and may save and restore a filter between calls. */
#include "cloud.h"
#include "row.h"

/* `k` is what all particles share, `x` the state given, and `z` noise or the next state. Exact
 * samplers take their random numbers from `stream`. Each component is `parts` vectors in a row. */
#define VECTOR_FORMULA(name, shared, parts)                                                    \
    enum { name##_shared = shared, name##_parts = parts };                                     \
    INLINE void name(UNUSED const double *k, UNUSED const vdouble *x, UNUSED const vdouble *z, \
                     UNUSED uint64_t *stream, vdouble *out)
/* Declare and fill `known` for a formula. */
#define KNOW(known, name, row, y)      \
    double known[name##_shared] = {0}; \
    name##_known(row, NULL, y, known)

#include "generated.h"

#define EACH_STATE(i) for (int i = 0; i < STATES; i++)

/* Fill `y` with row t's values and then a flag for each that is seen. Returns whether any is. */
INLINE int read_row(const Series *s, long t, double *y) {
    int any = 0;
    for (int i = 0; i < OBSERVED; i++) {
        y[i] = s->y[t * OBSERVED + i];
        any |= (int)(y[OBSERVED + i] = !isnan(y[i]));
    }
    return any;
}

/* A guide steers the particles with what later rows say. Either header defines `Guide`, `Twist`,
 * `twist_of` and `draw_twisted`, which returns what to take off the particle's log-weight. */
#if LAPLACE
#include "laplace.h"
#elif CONTROLLED
#include "controlled.h"
#endif
#if LAPLACE || CONTROLLED
#define IF_GUIDED(...) __VA_ARGS__
long guide_row_size(void) { return sizeof(Guide) / sizeof(double); }
#else
#define IF_GUIDED(...)
#endif

/* Mirrors `_Filter` in kernel.py. */
typedef struct {
    Series series;
    struct Guide *guide;   /* NULL for the bootstrap filter */
    const double *varying; /* (VARYING, width): the parameters that differ between particles */
    Cloud cloud;
} Filter;

/* Run `body` on each vector of particles `i`, with `noises` fresh standard normal vectors in z. */
#define FOR_PARTICLES(width, stream, noises, ...)                                        \
    for (long first = 0; first < width; first += TILE) {                                 \
        float noise[NORMALS_ROOM(TILE * noises)] __attribute__((aligned(64)));           \
        const long size = tile_size(width, first);                                       \
        fill_normals(stream, noise, size * noises);                                      \
        for (long at = 0, i = first; at < size; at += DOUBLE_LANES, i += DOUBLE_LANES) { \
            vdouble z[noises];                                                           \
            for (int j = 0; j < noises; j++) z[j] = vwiden(noise + j * size + at);       \
            __VA_ARGS__                                                                  \
        }                                                                                \
    }

/* The same for a formula that takes blocks of `parts` vectors. `load` fills `in` for vector i. Once a
 * block is full, `apply` turns the arrays `block` and `normals` into `results`, and `store` is run
 * with each vector's `out` and `place`. The last block may be only partly filled. */
#define FOR_BLOCKS(width, stream, noises, parts, inputs, outputs, load, apply, store)           \
    vdouble block[inputs][parts] = {0}, normals[noises][parts] = {0};                           \
    FOR_PARTICLES(width, stream, noises, {                                                      \
        const int last = i / DOUBLE_LANES % parts;                                              \
        vdouble in[inputs], results[outputs][parts], out[outputs + VARYING];                    \
        load;                                                                                   \
        for (int j = 0; j < inputs; j++) block[j][last] = in[j];                                \
        for (int j = 0; j < noises; j++) normals[j][last] = z[j];                               \
        if (last < parts - 1 && i + DOUBLE_LANES < width) continue;                             \
        apply;                                                                                  \
        const long first_in_block = i - last * DOUBLE_LANES;                                    \
        for (int part = 0; part <= last; part++) {                                              \
            const long place = first_in_block + part * DOUBLE_LANES;                            \
            for (int j = 0; j < outputs; j++) out[j] = results[j][part];                        \
            store;                                                                              \
        }                                                                                       \
    })

/* Formulas find the parameters that vary after the state. */
INLINE void load_varying(UNUSED const Filter *f, UNUSED long i, UNUSED vdouble *x) {
    for (int j = 0; j < VARYING; j++) x[STATES + j] = vload(f->varying + j * f->cloud.width + i);
}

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
void begin(Filter *f) {
    Cloud *c = &f->cloud;
    const long width = c->width;
    KNOW(known, draw_initial, row_of(&f->series, 0), NULL);
    IF_GUIDED(const Twist twist = f->guide ? twist_of(&f->series, f->guide, 0) : (Twist){0};)
    FOR_PARTICLES(width, c->now.stream, INITIAL_NOISES, {
        vdouble x[STATES], given[STATES + VARYING] = {0}, log_weight = vsplat(0);
        load_varying(f, i, given);
        IF_GUIDED(if (f->guide) log_weight -= draw_twisted(&twist, given, z, c->now.stream, x);
                  else)
        draw_initial(known, given, z, c->now.stream, x);
        EACH_STATE(j) vstore(c->x + j * width + i, x[j]);
        vstore(c->log_weight + i, vmax(log_weight, vsplat(-INFINITY)));
    })
    c->now.row = 0;
    double peak = -INFINITY;
    for (long i = 0; i < c->count; i++) peak = c->log_weight[i] > peak ? c->log_weight[i] : peak;
    for (long i = c->count; i < width; i++) c->log_weight[i] = -INFINITY;
    reweigh(c, peak);
}

/* What `move` needs for each vector of particles. */
typedef struct {
    const double *from, *seeing; /* the latter is NULL if nothing is seen */
    const int32_t *ancestors;
    double *to, *log_weight;
    long width, level; /* below `level`, the log-weights are zero and were not stored */
    int resampled;
} Move;

INLINE void load_parents(const Filter *f, const Move *m, long i, vdouble *x) {
    EACH_STATE(j) {
        const double *from = m->from + j * m->width;
        x[j] = m->resampled ? vgather(from, m->ancestors + i) : vload(from + i);
    }
    load_varying(f, i, x);
}

/* Store the moved particles and their log-weights, less `twist`. Returns those log-weights. */
INLINE vdouble store_moved(const Filter *f, const Move *m, long i, vdouble *moved, vdouble twist) {
    vdouble total = (i < m->level ? vsplat(0) : vload(m->log_weight + i)) - twist, density;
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

/* Move every particle and add to its log-weight, in one pass. Returns the largest log-weight. */
INLINE double move(Filter *f, int resampled, UNUSED int guided) {
    Cloud *c = &f->cloud;
    const long t = c->now.row, width = c->width;
    double y[2 * OBSERVED];
    const int seen = read_row(&f->series, t, y);
    KNOW(moving, draw_state, row_of(&f->series, t), NULL);
    KNOW(seeing, observation_density, row_of(&f->series, t), y);
    /* After resampling all log-weights are zero, and only those beside the padding are stored. */
    const long level = resampled ? width - 16 : 0;
    for (long i = level; resampled && i < c->count; i++) c->log_weight[i] = 0;
    const Move m = {states_at(c, t), seen ? seeing : NULL, c->ancestors, states_at(c, t + 1),
                    c->log_weight, width, level, resampled};
    vdouble peak = vsplat(-INFINITY), twisted = vsplat(0);
    IF_GUIDED(_Static_assert(draw_state_parts == 1, "no twist fits a transition of counts");)
    IF_GUIDED(const Twist twist = guided ? twist_of(&f->series, f->guide, t + 1) : (Twist){0};)
    FOR_BLOCKS(width, c->now.stream, TRANSITION_NOISES, draw_state_parts, STATES + VARYING, STATES,
               load_parents(f, &m, i, in),
               IF_GUIDED(if (guided) twisted = draw_twisted(&twist, in, z, c->now.stream,
                                                            (vdouble *)results);
                         else) draw_state(moving, (vdouble *)block, (vdouble *)normals,
                                          c->now.stream, (vdouble *)results),
               peak = vmax(store_moved(f, &m, place, out, twisted), peak))
    return vlargest(peak);
}

INLINE int needs_resampling(const Cloud *c) { return c->now.ess < c->resample_below * c->count; }

/* Filter one row, whose ancestors have been chosen if `resampled`. Returns whether any particle
 * explains it. */
static int assimilate(Filter *f, int resampled) {
    const int guided = (LAPLACE || CONTROLLED) && f->guide;
    const double peak = guided ? move(f, resampled, 1) : move(f, resampled, 0);
    f->cloud.now.row++;
    reweigh(&f->cloud, peak);
    return isfinite(peak);
}

double log_likelihood_so_far(const Filter *f) { return log_likelihood(&f->cloud); }

#if VARYING

/* Filter one row and resample at once, so that the caller can give each particle its ancestor's
 * parameters. Returns the row's log density. */
double step_and_resample(Filter *f) {
    Cloud *c = &f->cloud;
    c->now.log_normaliser = 0;
    assimilate(f, c->now.row > 0);
    resample(c);
    return c->now.log_normaliser;
}

#else

#include "monitor.h"
#include "paths.h"
#if !(LAPLACE || CONTROLLED)
#include "estimates.h"
#endif

#endif
