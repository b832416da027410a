/* A weighted cloud of particles, and what it takes whatever the model: weights and resampling.
 *
 * States, log-weights and sums are in double precision; noise and single weights are not.
 * Arrays are padded to `width`, a multiple of 16, with particles of weight zero. */
#pragma once

#include <string.h>

#include "row.h"
#include "samplers.h"

#ifdef PLAIN_C
#define ALIGNED
#define UNROLLED
#define FETCH_AHEAD(place) (void)(place)
#else
#define ALIGNED __attribute__((aligned(64)))
#define UNROLLED _Pragma("GCC unroll 16")
/* A large cloud outgrows the cache, so what a later tile needs is asked for early. */
#define FETCH_AHEAD(place) __builtin_prefetch((const void *)((uintptr_t)(place) + 4096))
typedef int32_t vindex __attribute__((vector_size(VECTOR_BYTES / 2))); /* one for each double */
#endif

#define TILE 256 /* particles handled between two refills of a buffer on the stack */

/* Mirrors `_Position` in kernel.py. */
typedef struct {
    int64_t row;              /* how many rows have been filtered */
    double log_normaliser; /* the log-likelihood up to the last resampling */
    double peak;           /* the largest log-weight */
    double ess;
    uint64_t stream[STREAM_WORDS];
} Position;

/* Mirrors `_Cloud` in kernel.py. */
typedef struct {
    int64_t count, width, states;
    double resample_below;
    double *x;          /* (2, states, width): rows of even and of odd number take turns */
    double *log_weight; /* summed since the last resampling */
    double *weight;     /* NULL, or where to keep exp(log_weight - peak) */
    int32_t *ancestors; /* width + 2, for the marks of particles past the last offspring */
    Position now;
} Cloud;

INLINE int64_t tile_size(int64_t width, int64_t first) {
    return (width - first < TILE ? width - first : TILE) & -16; /* tells the compiler so */
}

INLINE double *states_at(const Cloud *c, int64_t row) { return c->x + row % 2 * c->states * c->width; }

/* The running sum of exp(log_weight - peak). To spare the cache, it lies where the next row's
 * states will go, so it lasts only until the particles move. */
INLINE double *cumulative_of(const Cloud *c) { return states_at(c, c->now.row + 1); }

INLINE double total_weight(const Cloud *c) { return cumulative_of(c)[c->count - 1]; }

/* The log-likelihood of the rows since the last resampling. */
INLINE double log_mean_weight(const Cloud *c) {
    return c->now.peak + log(total_weight(c) / c->count);
}

INLINE double log_likelihood(const Cloud *c) { return c->now.log_normaliser + log_mean_weight(c); }

INLINE void level_weights(Cloud *c) { memset(c->log_weight, 0, c->count * sizeof(double)); }

/* Bring the running sum and `ess` up to date with the log-weights, whose largest is `peak`. */
static UNUSED void weigh(Cloud *c, double peak) {
    const double *log_weight = c->log_weight;
    double *cumulative = cumulative_of(c);
    vdouble before = vsplat(0);
    double squares = 0;
    for (int64_t first = 0; first < c->width; first += TILE) {
        int64_t size = tile_size(c->width, first);
        ALIGNED float weight[TILE];
        for (int64_t i = 0; i < size; i++) weight[i] = (float)(log_weight[first + i] - peak);
        vfloat tile_squares = vsplatf(0);
        for (int64_t i = 0; i < size; i += FLOAT_LANES) {
            vfloat w = vexpf(vloadf(weight + i));
            vstoref(weight + i, w);
            tile_squares += w * w;
        }
        for (int64_t i = 0; i < size; i += DOUBLE_LANES) {
            vdouble running = vrunning_sum(vwiden(weight + i));
            vstore(cumulative + first + i, before + running);
            before += vlast(running);
        }
        for (int64_t i = 0; c->weight && i < size; i += DOUBLE_LANES)
            vstore(c->weight + first + i, vwiden(weight + i));
        squares += vsumf(tile_squares);
    }
    c->now.peak = peak;
    c->now.ess = LANE(before, 0) * LANE(before, 0) / squares;
}

/* Spread `slots` evenly over the weights, and write the particle that each falls on to `out`.
 * There is no branch. Each particle marks the slot at which its share begins, where the next
 * overwrites it if it has none; a running maximum fills the slots between. `offset` is from 0 to
 * 1, and `out` has room for two more than the slots padded to a multiple of 16. */
static UNUSED void spread_slots(const double *cumulative, int64_t count, int64_t slots, double offset,
                         int32_t *out) {
    const double scale = slots / cumulative[count - 1];
    const int64_t padded = (slots + 15) & -16;
    memset(out, 0, padded * sizeof *out);
    for (int64_t first = 0; first < count; first += TILE) {
        ALIGNED int32_t ends[TILE];
        const int64_t marked = count - 1 - first;
        const int64_t size = (marked < TILE ? marked + 16 : TILE) & -16;
        for (int64_t i = 0; i < size; i++) ends[i] = (int32_t)(cumulative[first + i] * scale + offset);
#pragma GCC unroll 8
        for (int64_t i = 0; i < (marked < size ? marked : size); i++)
            out[ends[i]] = (int32_t)(first + i + 1);
    }
    vint before = {0};
    for (int64_t i = 0; i < padded; i += FLOAT_LANES) {
        vint marks;
        memcpy(&marks, out + i, sizeof marks);
        marks = vrunning_max(marks);
        vint filled = vmaxi(marks, before);
        memcpy(out + i, &filled, sizeof filled);
        before = vmaxi(before, vlasti(marks));
    }
}

/* Systematic resampling. The log-weights are left for the next move to overwrite. */
static UNUSED void resample(Cloud *c) {
    Random random = open_stream(c->now.stream);
    const double offset = LANE(random_uniform(&random), 0);
    close_stream(c->now.stream, &random);
    spread_slots(cumulative_of(c), c->count, c->count, offset, c->ancestors);
    c->now.log_normaliser = log_likelihood(c);
}

/* What `spread_slots` gives, for slots so few that bisection is quicker. */
INLINE void spread_few(const Cloud *c, int slots, int32_t *out) {
    const double *cumulative = cumulative_of(c), gap = total_weight(c) / slots;
    memset(out, 0, slots * sizeof *out);
    for (int32_t span = (int32_t)c->count, half; (half = span / 2); span -= half)
        UNROLLED for (int k = 0; k < slots; k++)
            out[k] += half & -(cumulative[out[k] + half - 1] < (k + 0.5) * gap);
}
