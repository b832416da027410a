/* The particle filter of one model, whose arithmetic printing.py supplies as "generated.h".
 *
 * Every entry point advances a filter to the row `until`. Callers take a few rows at a time, so
 * that they can be interrupted, and may save and restore a filter between calls. */
#include "cloud.h"
#include "row.h"
#include "summary.h"

/* `k` is what all particles share, `x` the state given, and `z` noise or the next state. */
#define VECTOR_FORMULA(name, shared) \
    enum { name##_shared = shared }; \
    INLINE void name(UNUSED const double *k, UNUSED const vdouble *x, UNUSED const vdouble *z, \
                     vdouble *out)
/* Declare and fill `known` for a formula. */
#define KNOW(known, name, row, y) \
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

#if TWISTED
#include "twist.h"
#define IF_TWISTED(...) __VA_ARGS__
#else
typedef void Guide;
#define IF_TWISTED(...)
#endif

/* Mirrors `_Filter` in particles.py. */
typedef struct {
    Series series;
    Guide *guide;   /* NULL for the bootstrap filter */
    double *health; /* NULL, or (steps, 2): the ESS, and how many weights exceed 1e-6 of the top */
    Cloud cloud;
} Filter;

/* Run `body` on each vector of particles `i`, with `noises` fresh standard normal vectors in z. */
#define FOR_PARTICLES(c, stream, noises, ...)                                   \
    for (long first = 0; first < width; first += TILE) {                        \
        float noise[NORMALS_ROOM(TILE * noises)] __attribute__((aligned(64)));  \
        const long size = tile_size(c, first);                                  \
        fill_normals(stream, noise, size * noises);                             \
        for (long at = 0, i = first; at < size; at += DOUBLE_LANES, i += DOUBLE_LANES) { \
            vdouble z[noises];                                                  \
            for (int j = 0; j < noises; j++) z[j] = vwiden(noise + j * size + at); \
            __VA_ARGS__                                                         \
        }                                                                       \
    }

/* Draw x_0. The caller has seeded the stream and set `banked`. */
void begin(Filter *f) {
    Cloud *c = &f->cloud;
    const long width = c->width;
    KNOW(known, draw_initial, row_of(&f->series, 0), NULL);
    IF_TWISTED(const Twist twist = f->guide ? twist_of(&f->series, f->guide, 0) : (Twist){0};)
    FOR_PARTICLES(c, c->now.stream, INITIAL_NOISES, {
        vdouble x[STATES], none[STATES] = {0};
        draw_initial(known, none, z, x);
        IF_TWISTED(if (f->guide) draw_twisted(&twist, none, z, x);)
        EACH_STATE(j) vstore(c->x + j * width + i, x[j]);
    })
    c->now.row = 0;
    level_weights(c);
    for (long i = c->count; i < width; i++) c->log_weight[i] = -INFINITY;
    weigh(c, 0);
}

/* Move every particle and add to its log-weight, in one pass. Returns the largest log-weight. */
INLINE double move(Filter *f, int resampled, UNUSED int twisted) {
    Cloud *c = &f->cloud;
    const long t = c->now.row, width = c->width;
    const double *from = states_at(c, t);
    const int32_t *ancestors = c->ancestors;
    double *to = states_at(c, t + 1), *log_weight = c->log_weight, y[2 * OBSERVED];
    const int seen = read_row(&f->series, t, y);
    KNOW(moving, draw_state, row_of(&f->series, t), NULL);
    KNOW(seeing, observation_density, row_of(&f->series, t), y);
    IF_TWISTED(const Twist twist = twisted ? twist_of(&f->series, f->guide, t + 1) : (Twist){0};)
    /* After resampling all log-weights are zero, and only those beside the padding are stored. */
    const long level = resampled ? width - 16 : 0;
    for (long i = level; resampled && i < c->count; i++) log_weight[i] = 0;
    vdouble peak = vsplat(-INFINITY);
    FOR_PARTICLES(c, c->now.stream, TRANSITION_NOISES, {
        vdouble x[STATES], moved[STATES], density;
        vdouble total = i < level ? vsplat(0) : vload(log_weight + i);
        EACH_STATE(j)
        x[j] = resampled ? vgather(from + j * width, ancestors + i) : vload(from + j * width + i);
        IF_TWISTED(if (twisted) total -= draw_twisted(&twist, x, z, moved); else)
        draw_state(moving, x, z, moved);
        EACH_STATE(j) vstore(to + j * width + i, moved[j]);
        if (seen) {
            observation_density(seeing, moved, NULL, &density);
            total += density;
        }
        EACH_STATE(j) total += 0 * moved[j]; /* NaN if the state has no finite value */
        total = vmax(total, vsplat(-INFINITY)); /* NaN has no weight */
        vstore(log_weight + i, total);
        peak = vmax(total, peak);
    })
    return vlargest(peak);
}

static void record_health(const Cloud *c, double *out) {
    long alive = 0;
    for (long i = 0; i < c->count; i++) alive += c->log_weight[i] > c->now.peak - 6 * M_LN10;
    out[0] = c->now.ess, out[1] = alive;
}

/* Filter one row. Returns whether it began by resampling. */
static int step(Filter *f) {
    Cloud *c = &f->cloud;
    const int resampled = c->now.ess < c->resample_below * c->count;
    if (resampled) resample(c);
    const double peak = TWISTED && f->guide ? move(f, resampled, 1) : move(f, resampled, 0);
    const long t = c->now.row++;
    if (isfinite(peak)) {
        weigh(c, peak);
        if (f->health) record_health(c, f->health + 2 * t);
    } else { /* no particle explains the row: the likelihood is zero, and the cloud starts afresh */
        c->now.banked = -INFINITY;
        level_weights(c);
        weigh(c, 0);
        if (f->health) memset(f->health + 2 * t, 0, 2 * sizeof(double));
    }
    return resampled;
}

void advance(Filter *f, long until) {
    while (f->cloud.now.row < until) step(f);
}

double log_likelihood_so_far(const Filter *f) { return log_likelihood(&f->cloud); }

/* `scratch` is (3, width). */
static Sample sample_of(const Cloud *c, double *scratch) {
    Sample s = {c->width, scratch, scratch + c->width, scratch + 2 * c->width};
    vdouble sum = vsplat(0);
    for (long i = 0; i < c->width; i += DOUBLE_LANES) {
        vdouble w = vexp(vload(c->log_weight + i) - c->now.peak);
        vstore(s.weight + i, w);
        sum += w;
    }
    const double scale = 1 / vsum(sum);
    for (long i = 0; i < c->width; i++) s.weight[i] *= scale;
    return s;
}

/* Write each row's filtered mean, variance and band to `out`, which is (4, steps, STATES). */
void filter(Filter *f, long until, double *scratch, double *out) {
    Cloud *c = &f->cloud;
    for (long t = c->now.row; t < until; t++) {
        step(f);
        const Sample sample = sample_of(c, scratch);
        EACH_STATE(j) {
            const double *x = states_at(c, t + 1) + j * c->width;
            summarise(&sample, x, NULL, x, out + t * STATES + j, f->series.steps * STATES);
        }
    }
}

/* Define a function that applies a formula's law to the states `x`, writes its means, variances
 * and draws to `laws`, (3, size, width), and summarises row t in `out` unless that is NULL. */
#define DEFINE_DESCRIBE(name, formula, size_, noises)                                          \
    static void name(const Filter *f, long t, uint64_t *stream, const Sample *sample,          \
                     const double *x, double *laws, double *out) {                             \
        const long width = f->cloud.width, part = size_ * width;                               \
        KNOW(known, formula, row_of(&f->series, t), NULL);                                     \
        FOR_PARTICLES(&f->cloud, stream, noises, {                                             \
            vdouble given[STATES], law[3 * size_];                                             \
            EACH_STATE(j) given[j] = vload(x + j * width + i);                                 \
            formula(known, given, z, law);                                                     \
            for (int j = 0; j < 3 * size_; j++) vstore(laws + j * width + i, law[j]);          \
        })                                                                                     \
        for (int j = 0; out && j < size_; j++, laws += width)                                  \
            summarise(sample, laws, laws + part, laws + 2 * part, out + t * size_ + j,         \
                      f->series.steps * size_);                                                \
    }
DEFINE_DESCRIBE(foresee_state, describe_state, STATES, TRANSITION_NOISES)
DEFINE_DESCRIBE(foresee_observation, describe_observation, OBSERVED, OBSERVATION_NOISES)

/* Before each row, carry a copy of the cloud `horizon` rows on, with noise from another stream.
 * `scratch` is (3 + 3 STATES + 3 OBSERVED, width); the outputs are like that of `filter`. */
void predict(Filter *f, long until, long horizon, uint64_t *stream, double *scratch, double *states,
             double *observations) {
    Cloud *c = &f->cloud;
    double *laws = scratch + 3 * c->width, *drawn = laws + 2 * STATES * c->width;
    for (long now = c->now.row; now < until; now++) {
        const long target = now + horizon - 1;
        if (now && target >= f->series.steps) {
            step(f);
            continue;
        }
        const Sample sample = sample_of(c, scratch);
        for (long t = now; t <= target && t < f->series.steps; t++) {
            const int wanted = t == target || !now; /* the first rows are all predicted from x_0 */
            const double *x = t == now ? states_at(c, now) : drawn;
            foresee_state(f, t, stream, &sample, x, laws, wanted ? states : NULL);
            if (wanted)
                foresee_observation(f, t, stream, &sample, drawn, drawn + STATES * c->width,
                                    observations);
        }
        step(f);
    }
}

#include "paths.h"
