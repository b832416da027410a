/* A weighted cloud of particles, and what it takes whatever the model: weights and resampling.
 *
 * States, log-weights and sums are in double precision; noise and single weights are not.
 * Arrays are padded to `width`, a multiple of 16, with particles of weight zero. */
#pragma once

#include <string.h>

#include "lanes.h"
#include "random.h"

#define TILE 256 /* particles handled between two refills of a buffer on the stack */

/* Mirrors `_Progress` in particles.py. */
typedef struct {
    long row;      /* how many rows have been filtered */
    double banked; /* the log-likelihood up to the last resampling */
    double peak;   /* the largest log-weight */
    double ess;
    uint64_t stream[STREAM_WORDS];
} Progress;

/* Mirrors `_Cloud` in particles.py. */
typedef struct {
    long count, width, states;
    double resample_below;
    double *x;          /* (2, states, width): rows of even and of odd number take turns */
    double *log_weight; /* summed since the last resampling */
    int32_t *ancestors; /* width + 2, for the marks of particles past the last offspring */
    Progress now;
} Cloud;

INLINE long tile_size(const Cloud *c, long first) {
    return (c->width - first < TILE ? c->width - first : TILE) & -16; /* tells the compiler so */
}

INLINE double *states_at(const Cloud *c, long row) { return c->x + row % 2 * c->states * c->width; }

/* The running sum of exp(log_weight - peak). To spare the cache, it lies where the next row's
 * states will go, so it lasts only until the particles move. */
INLINE double *cumulative_of(const Cloud *c) { return states_at(c, c->now.row + 1); }

INLINE double total_weight(const Cloud *c) { return cumulative_of(c)[c->count - 1]; }

INLINE double log_likelihood(const Cloud *c) {
    return c->now.banked + c->now.peak + log(total_weight(c) / c->count);
}

INLINE void level_weights(Cloud *c) { memset(c->log_weight, 0, c->count * sizeof(double)); }

/* Bring the running sum and `ess` up to date with the log-weights, whose largest is `peak`. */
static void weigh(Cloud *c, double peak) {
    const double *log_weight = c->log_weight;
    double *cumulative = cumulative_of(c);
    vdouble before = vsplat(0);
    double squares = 0;
    for (long first = 0; first < c->width; first += TILE) {
        long size = tile_size(c, first);
        float weight[TILE] __attribute__((aligned(64)));
        for (long i = 0; i < size; i++) weight[i] = (float)(log_weight[first + i] - peak);
        vfloat tile_squares = vsplatf(0);
        for (long i = 0; i < size; i += FLOAT_LANES) {
            vfloat w = vexpf(vloadf(weight + i));
            vstoref(weight + i, w);
            tile_squares += w * w;
        }
        for (long i = 0; i < size; i += DOUBLE_LANES) {
            vdouble running = vrunning_sum(vwiden(weight + i));
            vstore(cumulative + first + i, before + running);
            before += vlast(running);
        }
        squares += vsumf(tile_squares);
    }
    c->now.peak = peak;
    c->now.ess = before[0] * before[0] / squares;
}

/* Systematic resampling without a branch. Each particle marks the slot at which its offspring
 * begin, where the next overwrites it if it has none; a running maximum fills the slots between.
 * The log-weights are left for the next move to overwrite. */
static void resample(Cloud *c) {
    Random random = open_stream(c->now.stream);
    const double offset = random_uniform(&random)[0], scale = c->count / total_weight(c);
    close_stream(c->now.stream, &random);
    const double *cumulative = cumulative_of(c);
    int32_t *ancestors = c->ancestors;
    const long count = c->count, width = c->width;

    memset(ancestors, 0, width * sizeof *ancestors);
    for (long first = 0; first < count; first += TILE) {
        int32_t ends[TILE] __attribute__((aligned(64)));
        const long size = tile_size(c, first), marked = count - 1 - first;
        for (long i = 0; i < size; i++) ends[i] = (int32_t)(cumulative[first + i] * scale + offset);
#pragma GCC unroll 8
        for (long i = 0; i < (marked < size ? marked : size); i++)
            ancestors[ends[i]] = (int32_t)(first + i + 1);
    }
    vint before = {0};
    for (long i = 0; i < width; i += FLOAT_LANES) {
        vint marks;
        memcpy(&marks, ancestors + i, sizeof marks);
        marks = vrunning_max(marks);
        vint filled = vmaxi(marks, before);
        memcpy(ancestors + i, &filled, sizeof filled);
        before = vmaxi(before, vlasti(marks));
    }
    c->now.banked = log_likelihood(c);
}
